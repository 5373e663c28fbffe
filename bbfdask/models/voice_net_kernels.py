"""The 3 x 3 convolutions of `voice_net`. With so few channels, a matrix product would mostly be copying."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from bbfdask.jit import kernel
from bbfdask.llvm import F32, I64, broadcast, call, intrinsic, unpack

# A tile's sums stay in registers: so many bands, of so many channels.
TILE_BANDS, TILE_CHANNELS = 5, 16


@intrinsic
def _tile(
    _: Any, inputs: Any, band_step: Any, frame_step: Any, run: Any, weights: Any, outputs: Any, out_step: Any
) -> Any:
    """Write one tile's rectified sums. Each band reads a `run` of values in each of three frames.

    `weights` has a row of TILE_CHANNELS for each of those values, and then the bias. Nothing is bounds-checked.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        inputs, band_step, frame_step, run, weights, outputs, out_step = unpack(context, builder, signature, args)
        vector = ir.VectorType(F32, TILE_CHANNELS)
        rows = builder.bitcast(weights, vector.as_pointer())
        bias = builder.load(builder.gep(rows, [builder.mul(run, I64(3))]), align=4)
        sums = [cgutils.alloca_once_value(builder, bias) for _ in range(TILE_BANDS)]
        with cgutils.for_range(builder, I64(3)) as frame, cgutils.for_range(builder, run) as value:
            row = builder.load(builder.gep(rows, [builder.add(builder.mul(frame.index, run), value.index)]), align=4)
            first = builder.gep(inputs, [builder.add(builder.mul(frame.index, frame_step), value.index)])
            for band, total in enumerate(sums):
                heard = builder.load(builder.gep(first, [builder.mul(band_step, I64(band))]))
                terms = broadcast(builder, heard, TILE_CHANNELS), row, builder.load(total)
                builder.store(call(builder, f"llvm.fmuladd.v{TILE_CHANNELS}f32", vector, *terms), total)
        for band, total in enumerate(map(builder.load, sums)):
            target = builder.bitcast(builder.gep(outputs, [builder.mul(out_step, I64(band))]), vector.as_pointer())
            rectified = builder.select(builder.fcmp_ordered(">", total, vector(None)), total, vector(None))
            builder.store(rectified, target, align=4)

    return types.void(inputs, band_step, frame_step, run, weights, outputs, out_step), generate


@kernel
def convolved(planes: np.ndarray, weights: np.ndarray, stride: int) -> np.ndarray:
    """Return the rectified convolution of `planes` (n_frames, n_bands, n_channels), with zeros around them.

    `weights` is (n_groups, 9 n_channels + 1, TILE_CHANNELS): for each group of output channels, a row for each input
    by frame, band and channel, and then the bias.
    """
    (n_frames, n_bands, n_channels), n_outputs = planes.shape, len(weights) * TILE_CHANNELS
    out_frames, out_bands = (n_frames - 1) // stride + 1, (n_bands - 1) // stride + 1
    tiled_bands = -(-out_bands // TILE_BANDS) * TILE_BANDS
    frame_step = (stride * tiled_bands + 2) * n_channels
    padded, rows = np.zeros((n_frames + 2) * frame_step, np.float32), planes.reshape(n_frames, -1)
    for frame in range(n_frames):
        target, row = padded[(frame + 1) * frame_step + n_channels :], rows[frame]
        for i in range(len(row)):
            target[i] = row[i]
    outputs = np.empty(out_frames * tiled_bands * n_outputs, np.float32)
    for frame in range(out_frames):
        for group in range(len(weights)):
            for band in range(0, tiled_bands, TILE_BANDS):
                heard = padded[stride * (frame * frame_step + band * n_channels) :]
                own = outputs[(frame * tiled_bands + band) * n_outputs + group * TILE_CHANNELS :]
                _tile(heard, stride * n_channels, frame_step, 3 * n_channels, weights[group], own, n_outputs)
    return outputs.reshape(out_frames, tiled_bands, n_outputs)[:, :out_bands]
