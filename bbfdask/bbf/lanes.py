"""Vector loops that Numba does not find by itself, written in generic LLVM vectors so that any CPU runs them.

Every range is a multiple of LANES and every array is one-dimensional and contiguous. Nothing is bounds-checked.
An intrinsic's outer function is given the types of its arguments, and its `generate` writes the instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bbfdask.bbf.layout import LANES
from bbfdask.llvm import F32, I8, I16, I32, I64, broadcast, call, intrinsic, unpack


def _vector(element: Any, n: int = LANES) -> Any:
    return ir.VectorType(element, n)


def _broadcast(builder: Any, value: Any, n: int = LANES) -> Any:
    return broadcast(builder, value, n)


def _address(builder: Any, data: Any, index: Any, element: Any, n: int = LANES) -> Any:
    """Return the address of ``data[index]`` as a pointer to a vector."""
    return builder.bitcast(builder.gep(data, [index]), _vector(element, n).as_pointer())


def _load(builder: Any, data: Any, index: Any, element: Any, n: int = LANES) -> Any:
    return builder.load(_address(builder, data, index, element, n), align=1)


def _shuffle(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    """Return the vector of the given `lanes` of `first` and `second`, numbered as if the two were joined."""
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def _every_other(builder: Any, vector: Any, half: Any, which: int) -> Any:
    """Return the low (0) or high (1) half of every lane. One shuffle is faster than a shift and a truncation."""
    halves = builder.bitcast(vector, ir.VectorType(half, 2 * LANES))
    return _shuffle(builder, halves, halves, range(which, 2 * LANES, 2))


def _add_across(builder: Any, vectors: list[Any]) -> Any:
    """Return each vector's sum of bytes, in one vector of int32. Neighbours are folded together to share the work."""
    words = ir.VectorType(I16, LANES // 2)
    n, width = len(vectors), words.count
    vectors = [builder.bitcast(vector, words) for vector in vectors]
    vectors = [builder.add(builder.and_(v, words([255] * width)), builder.lshr(v, words([8] * width))) for v in vectors]
    for _ in range(width.bit_length() - 1):
        twos = zip(vectors[::2], [*vectors[1::2], words(None)], strict=False)
        vectors = [builder.add(*(_shuffle(builder, a, b, range(odd, 2 * width, 2)) for odd in (0, 1))) for a, b in twos]
    return builder.zext(_shuffle(builder, vectors[0], vectors[0], range(n)), ir.VectorType(I32, n))


def _difference(builder: Any, data: Any, first: Any, second: Any, index: Any) -> Any:
    """Return ``data[first + i] - data[second + i]`` for the LANES values of i from `index`."""
    return builder.fsub(*(_load(builder, data, builder.add(row, index), F32) for row in (first, second)))


@intrinsic
def encode(_: Any, values: Any, first: Any, second: Any, n: Any, floor: Any, codes: Any) -> Any:
    """Write an int8 code for each ``values[first + i] - values[second + i]``, i < n, that never reverses order.

    The code is the float's sign, exponent and top three mantissa bits, counted from `floor` and clipped to 127.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, first, second, n, floor, codes = unpack(context, builder, signature, args)
        words, floors = _vector(I16), _broadcast(builder, builder.trunc(floor, I16))
        with cgutils.for_range_slice(builder, I64(0), n, I64(LANES)) as (i, _):
            high = _every_other(builder, _difference(builder, values, first, second, i), I16, 1)
            size = builder.lshr(builder.and_(high, _broadcast(builder, I16(0x7FFF))), _broadcast(builder, I16(4)))
            size = call(builder, f"llvm.usub.sat.v{LANES}i16", words, size, floors)
            size = call(builder, f"llvm.umin.v{LANES}i16", words, size, _broadcast(builder, I16(127)))
            size, zero = _every_other(builder, size, I8, 0), _vector(I8)(None)
            negative = builder.icmp_signed("<", _every_other(builder, high, I8, 1), zero)
            code = builder.select(negative, builder.sub(zero, size), size)
            builder.store(code, _address(builder, codes, i, I8), align=1)

    return types.void(values, first, second, n, floor, codes), generate


def make_counter(n_cuts: int) -> Any:
    """Make an intrinsic that weighs the codes below each of `n_cuts` cuts (at most 32) in one pass.

    ``count(codes, weights, start, stop, cuts, at, sums, to)`` adds to ``sums[to + c]`` the weights of the codes in
    [start, stop) that lie below ``cuts[at + c]``. Weights are uint8, and no lane's may add up to more than 255.
    """

    @intrinsic
    def count(_: Any, codes: Any, weights: Any, start: Any, stop: Any, cuts: Any, at: Any, sums: Any, to: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            codes, weights, start, stop, cuts, at, sums, to = unpack(context, builder, signature, args)
            cuts, sums = builder.gep(cuts, [at]), builder.gep(sums, [to])
            limits = [_broadcast(builder, builder.load(builder.gep(cuts, [I64(c)]))) for c in range(n_cuts)]
            totals = [cgutils.alloca_once_value(builder, _vector(I8)(None)) for _ in limits]
            with cgutils.for_range_slice(builder, start, stop, I64(LANES)) as (i, _):
                code, weight = _load(builder, codes, i, I8), _load(builder, weights, i, I8)
                for limit, total in zip(limits, totals, strict=True):
                    old = builder.load(total)
                    below = builder.icmp_signed("<", code, limit)
                    builder.store(builder.select(below, builder.add(old, weight), old), total)
            found = _add_across(builder, [builder.load(total) for total in totals])
            target = builder.bitcast(sums, found.type.as_pointer())
            builder.store(builder.add(builder.load(target, align=1), found), target, align=1)

        return types.void(codes, weights, start, stop, cuts, at, sums, to), generate

    return count


def make_bounder(n_cuts: int) -> Any:
    """Make an intrinsic that bounds the errors in the intervals that `n_cuts` cuts leave.

    ``bound(sums, bounds)`` takes the background's and then the speaker's weight below each of n_cuts + 2 edges, the
    two ends included. It writes the errors that no threshold in an interval can beat, in either order of the pair, and
    returns the least of them and the fewest errors at a cut.
    """

    @intrinsic
    def bound(_: Any, sums: Any, bounds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            sums, bounds = unpack(context, builder, signature, args)
            side = n_cuts + 2
            totals = [builder.load(builder.gep(sums, [I64(end)])) for end in (side - 1, 2 * side - 1)]

            def errors(low: int, high: int, n: int) -> tuple[Any, Any]:
                orders = []
                for missed, fired in ((1, 0), (0, 1)):
                    misses = _load(builder, sums, I64(missed * side + low), I32, n)
                    quiet = _load(builder, sums, I64(fired * side + high), I32, n)
                    orders.append(builder.add(misses, builder.sub(_broadcast(builder, totals[fired], n), quiet)))
                each = call(builder, f"llvm.smin.v{n}i32", _vector(I32, n), *orders)
                return each, call(builder, f"llvm.vector.reduce.smin.v{n}i32", I32, each)

            each, least = errors(0, 1, n_cuts + 1)
            builder.store(each, _address(builder, bounds, I64(0), I32, n_cuts + 1), align=1)
            return context.make_tuple(builder, signature.return_type, [least, errors(1, 1, n_cuts)[1]])

        return types.UniTuple(types.int32, 2)(sums, bounds), generate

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
