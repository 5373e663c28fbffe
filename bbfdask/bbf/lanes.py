"""Vector loops that Numba does not find by itself, written in generic LLVM vectors so that any CPU runs them.

Every range is a multiple of LANES and every array is contiguous. Nothing is bounds-checked.
An intrinsic's outer function is given the types of its arguments, and its `generate` writes the instructions.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bbfdask.bbf.layout import LANES
from bbfdask.llvm import F32, I8, I16, I32, I64, broadcast, call, intrinsic, unpack

CUTS_AT_ONCE, RUN_COLUMNS = 4, 4
# AVX2 narrows lanes in this order, which is its own inverse. Keeping to it until the end saves two shuffles in three.
_AS_PACKED = [first + i for at in range(0, LANES, 16) for first in (at, at + 8, at + 4, at + 12) for i in range(4)]


def _vector(element: Any, n: int = LANES) -> Any:
    return ir.VectorType(element, n)


def _broadcast(builder: Any, value: Any, n: int = LANES) -> Any:
    return broadcast(builder, value, n)


def _address(builder: Any, data: Any, index: Any, element: Any, n: int = LANES) -> Any:
    """Return the address of ``data[index]`` as a pointer to a vector."""
    return builder.bitcast(builder.gep(data, [index]), _vector(element, n).as_pointer())


def _load(builder: Any, data: Any, index: Any, element: Any, n: int = LANES) -> Any:
    return builder.load(_address(builder, data, index, element, n), align=1)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Return the vector of the given `lanes` of `first` and `second`, numbered as if the two were joined."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def _saturated(builder: Any, vector: Any, narrow: Any) -> Any:
    """Return `vector` with lanes of the type `narrow`, and its values clipped to fit."""
    name, most = f"v{LANES}i{vector.type.element.width}", 2 ** (narrow.width - 1) - 1
    vector = call(builder, f"llvm.smin.{name}", vector.type, vector, vector.type([most] * LANES))
    vector = call(builder, f"llvm.smax.{name}", vector.type, vector, vector.type([-most - 1] * LANES))
    return builder.trunc(vector, _vector(narrow))


def _add_across(builder: Any, vectors: list[Any]) -> Any:
    """Return the sums of the bytes of four `vectors`, as a vector of int32.

    Only shifts and masks are used, which cost far less than shuffles: each sum takes 16 bits of one 64-bit lane.
    """
    longs = _vector(I64, LANES // 16)

    def each(value: int) -> Any:
        return longs([value] * longs.count)

    def folded(vector: Any, bits: int, mask: int) -> Any:
        return builder.add(builder.and_(vector, each(mask)), builder.and_(builder.lshr(vector, each(bits)), each(mask)))

    sums = []
    for vector in vectors:
        halves = (_shuffle(builder, vector, vector, range(at, at + LANES // 2)) for at in (0, LANES // 2))
        words = folded(builder.bitcast(builder.add(*halves), longs), 8, 0x00FF00FF00FF00FF)
        sums.append(folded(words, 16, 0x0000FFFF0000FFFF))
    twos = (builder.or_(first, builder.shl(second, each(16))) for first, second in (sums[:2], sums[2:]))
    low, high = (folded(two, 32, 0xFFFFFFFF) for two in twos)
    packed = call(
        builder, f"llvm.vector.reduce.add.v{longs.count}i64", I64, builder.or_(low, builder.shl(high, each(32)))
    )
    return builder.zext(builder.bitcast(packed, _vector(I16, 4)), _vector(I32, 4))


def _difference(builder: Any, data: Any, first: Any, second: Any, index: Any) -> Any:
    """Return ``data[first + i] - data[second + i]`` for the LANES values of i from `index`."""
    return builder.fsub(*(_load(builder, data, builder.add(row, index), F32) for row in (first, second)))


@intrinsic
def encode(_: Any, values: Any, first: Any, second: Any, n: Any, floor: Any, codes: Any) -> Any:
    """Write an int8 code for each ``values[first + i] - values[second + i]``, i < n, that never reverses order.

    The code is the float's exponent and top three mantissa bits, counted from `floor` and clipped to 127. That of a
    negative float has all its bits flipped, so no difference may be -0.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, first, second, n, floor, codes = unpack(context, builder, signature, args)
        words, floors = _vector(I16), _broadcast(builder, builder.trunc(floor, I16))
        with cgutils.for_range_slice(builder, I64(0), n, I64(LANES)) as (i, _):
            bits = builder.bitcast(_difference(builder, values, first, second, i), _vector(I32))
            top = builder.trunc(builder.ashr(bits, _broadcast(builder, I32(20))), words)
            top = _shuffle(builder, top, top, _AS_PACKED)
            size = builder.and_(top, _broadcast(builder, I16(0x7FF)))
            size = call(builder, f"llvm.usub.sat.v{LANES}i16", words, size, floors)
            code = builder.xor(size, builder.ashr(top, _broadcast(builder, I16(15))))
            code = _saturated(builder, code, I8)
            builder.store(_shuffle(builder, code, code, _AS_PACKED), _address(builder, codes, i, I8), align=1)

    return types.void(values, first, second, n, floor, codes), generate


def _weigh_below(builder: Any, codes: Any, weights: Any, start: Any, stop: Any, limits: list[Any]) -> Any:
    """Return the weight of the codes in [start, stop) below each of `limits`. With `weights` of None, each weighs 1."""
    totals = [cgutils.alloca_once_value(builder, _vector(I8)(None)) for _ in limits]
    with cgutils.for_range_slice(builder, start, stop, I64(LANES)) as (i, _):
        code = _load(builder, codes, i, I8)
        weight = _broadcast(builder, I8(1)) if weights is None else _load(builder, weights, i, I8)
        for limit, total in zip(limits, totals, strict=True):
            below = builder.sext(builder.icmp_signed("<", code, limit), _vector(I8))
            builder.store(builder.add(builder.load(total), builder.and_(below, weight)), total)
    return _add_across(builder, [builder.load(total) for total in totals])


@intrinsic
def count_below(_: Any, codes: Any, weights: Any, runs: Any, r: Any, cuts: Any, at: Any, sums: Any, to: Any) -> Any:
    """Add to ``sums[to + c]`` the weights of the codes of the run `r` that lie below ``cuts[at + c]``.

    It takes `CUTS_AT_ONCE` cuts, since the sums of more would not fit the registers. A row of `runs` starts with a
    start, a stop, and whether all weights in between are 1. They are uint8. Those of a lane and of the one half a
    vector further must not add up to more than 255.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        codes, weights, runs, r, cuts, at, sums, to = unpack(context, builder, signature, args)
        run, cuts = builder.gep(runs, [builder.mul(r, I64(RUN_COLUMNS))]), builder.gep(cuts, [at])
        start, stop, has_ones = (builder.load(builder.gep(run, [I64(column)])) for column in range(3))
        limits = [_broadcast(builder, builder.load(builder.gep(cuts, [I64(c)]))) for c in range(CUTS_AT_ONCE)]
        target = _address(builder, sums, to, I32, CUTS_AT_ONCE)
        with builder.if_else(builder.icmp_signed("!=", has_ones, I64(0))) as branches:
            for branch, own_weights in zip(branches, (None, weights), strict=True):
                with branch:
                    found = _weigh_below(builder, codes, own_weights, start, stop, limits)
                    builder.store(builder.add(builder.load(target, align=1), found), target, align=1)

    return types.void(codes, weights, runs, r, cuts, at, sums, to), generate


def make_bounder(n_cuts: int) -> Any:
    """Make an intrinsic that bounds the errors in the intervals that `n_cuts` cuts leave.

    ``bound(sums, bounds)`` takes the background's and then the speaker's weight below each of n_cuts + 2 edges, the
    two ends included. It writes the errors that no threshold in an interval can beat, in either order of the pair, and
    returns the least of them.
    """

    @intrinsic
    def bound(_: Any, sums: Any, bounds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sums, bounds = unpack(context, builder, signature, args)
            n, side = n_cuts + 1, n_cuts + 2
            totals = [builder.load(builder.gep(sums, [I64(end)])) for end in (side - 1, 2 * side - 1)]
            orders = []
            for missed, fired in ((1, 0), (0, 1)):
                misses = _load(builder, sums, I64(missed * side), I32, n)
                quiet = _load(builder, sums, I64(fired * side + 1), I32, n)
                orders.append(builder.add(misses, builder.sub(_broadcast(builder, totals[fired], n), quiet)))
            each = call(builder, f"llvm.smin.v{n}i32", _vector(I32, n), *orders)
            builder.store(each, _address(builder, bounds, I64(0), I32, n), align=1)
            return call(builder, f"llvm.vector.reduce.smin.v{n}i32", I32, each)

        return types.int32(sums, bounds), generate

    return bound


def make_nudger(n_cuts: int) -> Any:
    """Make an intrinsic that moves each of `n_cuts` cuts one code toward the place with its target weight below it.

    ``nudge(cuts, at, sums, targets)`` changes ``cuts[at:at + n_cuts]``; `sums` is as for `make_bounder`. The cuts
    stay sorted and within [-127, 127].
    """

    @intrinsic
    def nudge(_: Any, cuts: Any, at: Any, sums: Any, targets: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            cuts, at, sums, targets = unpack(context, builder, signature, args)
            below = builder.add(*(_load(builder, sums, I64(i), I32, n_cuts) for i in (1, n_cuts + 3)))
            target, old = _load(builder, targets, I64(0), I32, n_cuts), _load(builder, cuts, at, I8, n_cuts)
            ones = old.type([1] * n_cuts)
            # A cut may step onto its lower neighbour, but only up to one under the next: so two never cross.
            lower = _shuffle(builder, old.type([-127] * n_cuts), old, range(n_cuts - 1, 2 * n_cuts - 1))
            upper = _shuffle(builder, old, old.type([127] * n_cuts), range(1, n_cuts + 1))
            raised = call(builder, f"llvm.sadd.sat.v{n_cuts}i8", old.type, old, ones)
            up = builder.and_(builder.icmp_signed("<", below, target), builder.icmp_signed("<", raised, upper))
            down = builder.and_(builder.icmp_signed(">", below, target), builder.icmp_signed(">", old, lower))
            new = builder.select(up, raised, builder.select(down, builder.sub(old, ones), old))
            builder.store(new, _address(builder, cuts, at, I8, n_cuts), align=1)

        return types.void(cuts, at, sums, targets), generate

    return nudge


@intrinsic
def matches(_: Any, codes: Any, start: Any, code: Any) -> Any:
    """Return a uint64 whose bit i says whether ``codes[start + i] == code``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        codes, start, code = unpack(context, builder, signature, args)
        equal = builder.icmp_signed(
            "==", _load(builder, codes, start, I8), _broadcast(builder, builder.trunc(code, I8))
        )
        return builder.bitcast(equal, I64)

    return types.uint64(codes, start, code), generate


@intrinsic
def prefetch(_: Any, values: Any, index: Any) -> Any:
    """Start to bring ``values.flat[index]`` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, index = unpack(context, builder, signature, args)
        address = builder.bitcast(builder.gep(values, [index]), I8.as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))  # to read data, and soon

    return types.void(values, index), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of a uint64."""
    return types.int64(bits), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def count_fired(_: Any, values: Any, first: Any, second: Any, n: Any, threshold: Any) -> Any:
    """Return the number of i < n with ``values[first + i] - values[second + i] >= threshold``, in float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, first, second, n, threshold = unpack(context, builder, signature, args)
        limit, total = _broadcast(builder, threshold), cgutils.alloca_once_value(builder, I64(0))
        with cgutils.for_range_slice(builder, I64(0), n, I64(LANES)) as (i, _):
            fired = builder.fcmp_ordered(">=", _difference(builder, values, first, second, i), limit)
            builder.store(builder.add(builder.load(total), builder.ctpop(builder.bitcast(fired, I64))), total)
        return builder.load(total)

    return types.int64(values, first, second, n, types.float32), generate
