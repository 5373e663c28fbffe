"""The kernels of the exact search: bound each pair's error from 8-bit codes, and sort only what could still win.

For each pair of bins, `search` takes these steps, and leaves the pair as soon as it cannot beat the best so far:

1. `encode` turns each frame's difference into a *code* from -128 to 127, which keeps the differences' order.
2. Each class's weight is counted below a few codes, the *cuts*. That bounds the errors between each two cuts.
3. `_narrow` cuts the intervals that could still win, until they are single codes.
4. `_bound_inside` tightens the bound of each such code.
5. `_solve` sorts the differences of the codes that are left, and tries each as a threshold.

A drawn subset lies bin by bin in `values` (rows `stride` apart), each distinct frame once, with its multiplicity in
`weights`. `runs` holds (start, stop, has_ones, side) for stretches of one class whose weights fit 8-bit lane sums, or
are all 1. Side 0 is the background and side 1 the speaker; `n_background` and `n_speaker` are their total weights.
Tables are indexed by ``code + 128``, and by unsigned integers where Numba's check for a negative index would cost time.

An ordered pair's *rank* is ``errors * n_bins**2 + k1 * n_bins + k2``. The least rank wins, which settles ties.
"""

import numpy as np

from bbfdask.bbf.lanes import (
    CUTS_AT_ONCE,
    RUN_COLUMNS,
    count_below,
    encode,
    lowest_bit,
    make_bounder,
    make_nudger,
    matches,
    prefetch,
)
from bbfdask.bbf.layout import LANES
from bbfdask.jit import kernel

FIRST_CUTS = 12  # counted for every pair
LATER_CUTS = CUTS_AT_ONCE  # counted in each further pass over a pair
FINE_BINS = 64  # into which a single code is divided before anything is sorted
_LEAST_ONES = 16 * LANES  # fewer frames that were drawn once are not worth a run of their own
_MOST_WEIGHT = 127  # of a slot, so that two fit a byte
_LINE = 16  # floats in a cache line
_SIDE = 3  # the column of `runs`
NO_RANK = 2**62
_EMPTY, _SCATTER = -1, 0x9E3779B1  # the bits of a NaN, and the factor of Knuth's multiplicative hash
_bound_first, _nudge_first = make_bounder(FIRST_CUTS), make_nudger(FIRST_CUTS)


@kernel
def _add_runs(
    runs: np.ndarray, n_runs: int, weights: np.ndarray, start: int, stop: int, has_ones: bool, side: int
) -> int:
    """Cover the slots [start, stop) with the fewest runs whose lanes do not overflow. Return the new `n_runs`."""
    half = LANES // 2
    sums, own = np.zeros(half, np.int32), np.zeros(half, np.int32)
    for at in range(start, stop, LANES):
        is_new = at == start
        for lane in range(half):
            own[lane] = weights[at + lane] + weights[at + half + lane]
            sums[lane] += own[lane]
            is_new |= sums[lane] > 255
        if is_new:
            for lane in range(half):  # assigning a slice would take seconds to compile
                sums[lane] = own[lane]
            runs[n_runs, 0], runs[n_runs, 2], runs[n_runs, _SIDE] = at, has_ones, side
            n_runs += 1
        runs[n_runs - 1, 1] = at + LANES
    return n_runs


@kernel
def lay_out(is_speaker: np.ndarray, rows: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Place the drawn rows in lanes. Return each slot's row and weight (0 pads), and the runs."""
    most = len(rows) + counts.sum() // _MOST_WEIGHT + 2 * LANES + 1
    slots, weights = np.empty(most, np.int64), np.empty(most, np.uint8)
    runs, sides = np.empty((most // LANES, RUN_COLUMNS), np.int64), is_speaker[rows]
    n = n_runs = np.int64(0)  # a plain 0 would have the callee compiled twice
    for side in range(2):
        start = n
        for i in range(len(rows)):  # without a branch, which would often be mispredicted
            slots[n], weights[n] = rows[i], 1
            n += (sides[i] == side) & (counts[i] == 1)
        ones_stop = n - n % LANES if n - start >= _LEAST_ONES else start
        for i in range(len(rows)):
            for left in range(counts[i] * ((sides[i] == side) & (counts[i] > 1)), 0, -_MOST_WEIGHT):
                slots[n], weights[n] = rows[i], min(left, _MOST_WEIGHT)
                n += 1
        padded = n + -n % LANES
        slots[n:padded], weights[n:padded], n = rows[0], 0, padded
        for first, stop, has_ones in ((start, ones_stop, True), (ones_stop, n, False)):
            n_runs = _add_runs(runs, n_runs, weights, first, stop, has_ones, side)
    return slots[:n], weights[:n], runs[:n_runs]


@kernel
def gather(frames: np.ndarray, slots: np.ndarray, values: np.ndarray, stride: int) -> None:
    """Copy ``frames[slots]`` into `values`, bin by bin, with 0 for -0."""
    n_bins, flat, firsts = frames.shape[1], frames.ravel(), np.empty(_LINE, np.uint64)
    for start in range(0, len(slots), _LINE):
        for i in range(_LINE):
            firsts[i] = slots[start + i] * n_bins
            for k in range(0, n_bins, _LINE):
                prefetch(flat, slots[min(start + _LINE + i, len(slots) - 1)] * n_bins + k)
        for k in range(n_bins):
            for i in range(_LINE):
                values[np.uint64(k * stride + start + i)] = flat[firsts[i] + np.uint64(k)] + np.float32(0)


@kernel
def find_floors(sample: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return where each pair's codes start: nine octaves under the geometric mean of its differences in `sample`."""
    floors = np.zeros(len(pairs), np.int64)
    for p in range(len(pairs)):
        first, second = sample[pairs[p, 0]], sample[pairs[p, 1]]
        total = n = 0
        for i in range(len(first)):
            # A float's exponent and top three mantissa bits are its logarithm, in about eighths of an octave.
            size = int(np.float32(first[i] - second[i]).view(np.int32) & 0x7FFFFFFF) >> 20
            total += size
            n += size > 0
        floors[p] = max(total // max(n, 1) - 72, 0)
    return floors


@kernel
def _sorting_order(values: np.ndarray) -> np.ndarray:
    """Return an argsort of float32 `values`, by radix."""
    bits = values.view(np.int32).astype(np.int64)
    # A key holds an integer in the floats' order and, in its 31 lowest bits, the value's position.
    keys = ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) + 2**31) << 31 | np.arange(len(values))
    spare = np.empty_like(keys)
    for shift in range(31, 63, 8):
        places = np.zeros(257, np.uint64)
        for key in keys:
            places[np.uint64((key >> shift & 255) + 1)] += np.uint64(1)
        places = np.cumsum(places)
        for key in keys:
            digit = np.uint64(key >> shift & 255)
            spare[places[digit]] = key
            places[digit] += np.uint64(1)
        keys, spare = spare, keys
    return keys & 0x7FFFFFFF


@kernel
def _count_distinct(first: np.ndarray, second: np.ndarray, codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return how many distinct differences lie below each code. They are hashed into `table`, whose size is 2**k."""
    table[:] = _EMPTY
    by_code, last = np.zeros(257, np.int64), np.uint64(len(table) - 1)
    for i in range(len(codes)):  # the padding repeats a drawn frame, so it adds none
        bits = np.float32(first[i] - second[i] + np.float32(0)).view(np.int32)
        place = (np.uint64(np.uint32(bits)) * np.uint64(_SCATTER)) >> np.uint64(32) & last
        while table[place] != _EMPTY and table[place] != bits:
            place = (place + np.uint64(1)) & last
        by_code[np.uint64(codes[i] + 129)] += table[place] == _EMPTY
        table[place] = bits
    return np.cumsum(by_code)


@kernel
def _has_candidate(start: int, stop: int, n_distinct: int, n_thresholds: int) -> bool:
    """Say whether any of the distinct differences from number `start` to before `stop` is among the evenly spaced."""
    n_wanted = min(n_thresholds, n_distinct)
    following = -(-start * n_wanted // n_distinct)
    return following < n_wanted and following * n_distinct // n_wanted < stop


@kernel
def _keep_candidates(wanted: np.ndarray, distinct: np.ndarray, n_thresholds: int) -> bool:
    """Leave `wanted` only the codes that hold a threshold of the pair in either order. Say whether any is left."""
    n = distinct[256]
    for index in np.flatnonzero(wanted):
        start, stop = distinct[index], distinct[index + 1]
        wanted[index] = _has_candidate(start, stop, n, n_thresholds) or _has_candidate(
            n - stop, n - start, n, n_thresholds
        )
    return bool(wanted.any())


@kernel
def _sweep(
    differences: np.ndarray,
    gains: np.ndarray,
    restarts: np.ndarray,
    n_distinct: int,
    n_thresholds: int,
    sign: int,
) -> tuple[int, np.float32]:
    """Return the fewest errors of ``sign * difference >= threshold``, and the least threshold that gives them.

    `differences` ascend. Passing one adds its gain to the errors. A row of `restarts` that is not negative gives the
    errors there and the distinct differences passed, which lets the sweep jump over stretches that were left out.
    """
    n = len(differences)
    best, threshold = NO_RANK, np.float32(0)
    errors = n_passed = 0
    for step in range(n):
        i = step if sign > 0 else n - 1 - step
        if restarts[i, 0] >= 0:
            errors, n_passed = restarts[i, 0], restarts[i, 1]
        if step == 0 or differences[i] != differences[i - sign]:
            if errors < best and (not n_thresholds or _has_candidate(n_passed, n_passed + 1, n_distinct, n_thresholds)):
                best, threshold = errors, np.float32(sign) * differences[i] + np.float32(0)
            n_passed += 1
        errors += gains[i]
    return best, threshold


@kernel
def _solve(
    first: np.ndarray,
    second: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    wanted: np.ndarray,
    below: np.ndarray,
    distinct: np.ndarray,
    n_thresholds: int,
) -> tuple[int, np.float32, int, np.float32]:
    """Return the errors and the threshold of a pair in both its orders, among the thresholds whose code is `wanted`.

    `below` is as `_narrow` left it. With `n_thresholds`, `distinct` must be what `_count_distinct` gives.
    """
    found, gains, n_found = np.empty(len(weights), np.int64), np.empty(len(weights), np.int64), 0
    for index in np.flatnonzero(wanted):
        for r in range(len(runs)):
            for start in range(runs[r, 0], runs[r, 1], LANES):
                lanes = matches(codes, start, index - 128)
                while lanes:
                    found[n_found] = i = start + lowest_bit(lanes)
                    gains[i] = np.int64(weights[i]) * (2 * runs[r, _SIDE] - 1)
                    n_found += weights[i] > 0
                    lanes &= lanes - np.uint64(1)
    if n_found == 0:
        return NO_RANK, np.float32(0), NO_RANK, np.float32(0)
    found = found[:n_found]
    found = found[_sorting_order(first[found] - second[found])]
    n_background, n_speaker = below[0, 256], below[1, 256]
    # The two sweeps restart at each code's first and last difference.
    upward, downward, n_distinct = np.full((n_found, 2), -1), np.full((n_found, 2), -1), distinct[256]
    for i in range(n_found):
        code = codes[found[i]]
        low, high = code + 128, code + 129
        if i == 0 or code != codes[found[i - 1]]:
            upward[i, 0], upward[i, 1] = n_background + below[1, low] - below[0, low], distinct[low]
        if i == n_found - 1 or code != codes[found[i + 1]]:
            downward[i, 0], downward[i, 1] = n_speaker - below[1, high] + below[0, high], n_distinct - distinct[high]
    differences, gains = first[found] - second[found], gains[found]
    up = _sweep(differences, gains, upward, n_distinct, n_thresholds, 1)
    return up + _sweep(differences, gains, downward, n_distinct, n_thresholds, -1)


@kernel
def _narrow(
    codes: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    queue: np.ndarray,
    tail: int,
    below: np.ndarray,
    limit: int,
    all_thresholds: bool,
    cuts: np.ndarray,
    sums: np.ndarray,
    wanted: np.ndarray,
) -> tuple[bool, int]:
    """Split the intervals ``queue[:tail]`` down to the single codes whose bound is within `limit`, and mark those.

    Return whether there are any, and the limit, which falls to any fewer errors that a cut gives.
    ``below[side, code + 128]`` is the weight of one class below a code, filled in as cuts are counted.
    """
    n_background, n_speaker = below[0, 256], below[1, 256]
    head, found = 0, False
    while head < tail:
        n_split = min(tail - head, LATER_CUTS)  # one pass's cuts are shared among this many intervals
        each = LATER_CUTS // n_split
        step = 2**16 // (each + 1)  # the share of an interval between two cuts, in 16-bit fixed point
        for s in range(n_split):
            low, high = queue[head + s, 0], queue[head + s, 1]
            for c in range(each):
                cuts[s * each + c] = min(low + (((high - low) * (c + 1) * step + 2**15) >> 16), 255) - 128
        for c in range(2 * LATER_CUTS):
            sums[c] = 0
        for r in range(len(runs)):
            count_below(codes, weights, runs, r, cuts, 0, sums, runs[r, _SIDE] * LATER_CUTS)
        for c in range(n_split * each):
            background, speaker = sums[c], sums[LATER_CUTS + c]
            below[0, np.uint64(cuts[c] + 128)], below[1, np.uint64(cuts[c] + 128)] = background, speaker
            if all_thresholds and 0 < background + speaker < n_background + n_speaker:  # then these errors can be had
                limit = min(limit, n_background - background + speaker, n_speaker - speaker + background)
        for s in range(n_split):
            low = np.uint64(queue[head + s, 0])
            for c in range(each + 1):
                high = np.uint64(cuts[s * each + c] + 128 if c < each else queue[head + s, 1])
                bound = min(below[1, low] + n_background - below[0, high], below[0, low] + n_speaker - below[1, high])
                if bound <= limit and below[0, high] + below[1, high] > below[0, low] + below[1, low]:
                    if high - low == 1:
                        wanted[low] = found = True
                    else:
                        queue[tail, 0], queue[tail, 1] = low, high
                        tail += 1
                low = high
        head += n_split
    return found, limit


@kernel
def _bound_inside(
    first: np.ndarray,
    second: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    runs: np.ndarray,
    index: int,
    below: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Return a tighter bound for the thresholds of the code ``index - 128``, from a histogram of its differences."""
    keys, sides, sizes = scratch[0], scratch[1], scratch[2]
    n, least, most = np.uint64(0), 2**31, -(2**31)
    for r in range(len(runs)):
        for start in range(runs[r, 0], runs[r, 1], LANES):
            found = matches(codes, start, index - 128)
            while found:
                i = np.uint64(start + lowest_bit(found))
                found &= found - np.uint64(1)
                bits = int(np.float32(first[i] - second[i]).view(np.int32))
                keys[n] = key = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # integers in the floats' order
                sides[n], sizes[n], least, most = runs[r, _SIDE], weights[i], min(least, key), max(most, key)
                n += np.uint64(1)
    scale, fine = (FINE_BINS << 32) // (most - least + 1), scratch[3]
    for b in range(2 * FINE_BINS):
        fine[b] = 0
    for j in range(n):
        fine[np.uint64(2 * (((keys[j] - least) * scale) >> 32) + sides[j])] += sizes[j]
    background, speaker, bound = below[0, index], below[1, index], NO_RANK
    for b in range(FINE_BINS):
        upward = speaker + below[0, 256] - background - fine[2 * b]
        bound = min(bound, upward, background + below[1, 256] - speaker - fine[2 * b + 1])
        background, speaker = background + fine[2 * b], speaker + fine[2 * b + 1]
    return bound


@kernel
def search(
    values: np.ndarray,
    stride: int,
    n_bins: int,
    weights: np.ndarray,
    runs: np.ndarray,
    codes: np.ndarray,
    pairs: np.ndarray,
    floors: np.ndarray,
    first_cuts: np.ndarray,
    n_thresholds: int,
) -> tuple[int, np.float32]:
    """Return the least rank among `pairs`, and its threshold.

    It moves `first_cuts` toward even quantiles. That changes the next round's speed, and never its answer.
    """
    n, n_ordered = len(weights), n_bins * n_bins
    below = np.zeros((2, 257), np.int64)
    for start, stop, _, side in runs:
        below[side, 256] += np.int64(weights[start:stop].sum())
    n_background, n_speaker = below[0, 256], below[1, 256]
    total = n_background + n_speaker
    targets = (np.arange(1, FIRST_CUTS + 1) * total // (FIRST_CUTS + 1)).astype(np.int32)
    # For each class, the weight below: the lowest code, each first cut, and the end of the codes.
    side_size = FIRST_CUTS + 2
    sums = np.zeros(2 * side_size, np.int32)
    background, speaker = sums[:side_size], sums[side_size:]
    background[-1], speaker[-1] = n_background, n_speaker
    edges, bounds = np.zeros(side_size, np.int64), np.zeros(side_size, np.int32)
    edges[-1] = 256
    queue, wanted = np.empty((1024, 2), np.int64), np.zeros(256, np.bool_)
    later_cuts, later_sums = np.zeros(LATER_CUTS, np.int8), np.zeros(2 * LATER_CUTS, np.int32)
    scratch = np.empty((4, max(n, 2 * FINE_BINS)), np.int64)
    distinct, table = np.zeros(257, np.int64), np.empty(2 ** int(np.log2(n) + 3) if n_thresholds else 0, np.int32)
    best, best_threshold, best_errors, best_pair = NO_RANK, np.float32(0), total + 1, 0

    for p in range(len(pairs)):
        k1, k2, at = pairs[p, 0], pairs[p, 1], p * FIRST_CUTS
        encode(values, k1 * stride, k2 * stride, n, floors[p], codes)
        for c in range(FIRST_CUTS):
            background[c + 1] = speaker[c + 1] = 0
        for r in range(len(runs)):
            for c in range(0, FIRST_CUTS, CUTS_AT_ONCE):
                count_below(codes, weights, runs, r, first_cuts, at + c, sums, runs[r, _SIDE] * side_size + 1 + c)
        least = _bound_first(sums, bounds)
        limit = best_errors - (k1 * n_bins + k2 > best_pair)  # a later pair must do better, not just as well
        tail = np.int64(0)
        if least <= limit:
            for c in range(FIRST_CUTS):
                edges[c + 1] = edge = first_cuts[np.uint64(at + c)] + 128
                below[0, np.uint64(edge)], below[1, np.uint64(edge)] = background[c + 1], speaker[c + 1]
            for c in range(FIRST_CUTS + 1):
                queue[np.uint64(tail), 0], queue[np.uint64(tail), 1] = edges[c], edges[c + 1]
                tail += bounds[c] <= limit
        _nudge_first(first_cuts, at, sums, targets)
        if tail == 0:
            continue
        any_wanted, limit = _narrow(
            codes, weights, runs, queue, tail, below, limit, not n_thresholds, later_cuts, later_sums, wanted
        )
        if not any_wanted:
            continue
        first, second = values[k1 * stride : k1 * stride + n], values[k2 * stride : k2 * stride + n]
        alive = False
        for index in range(256):
            if wanted[index]:
                wanted[index] = _bound_inside(first, second, codes, weights, runs, index, below, scratch) <= limit
                alive |= wanted[index]
                if alive and n_thresholds:  # the distinct differences must be counted now, which prunes more
                    break
        if not alive:
            continue
        if n_thresholds:
            distinct = _count_distinct(first, second, codes, table)
            if not _keep_candidates(wanted, distinct, n_thresholds):
                continue
        up, up_threshold, down, down_threshold = _solve(
            first, second, codes, weights, runs, wanted, below, distinct, n_thresholds
        )
        wanted[:] = False
        for errors, threshold, pair in ((up, up_threshold, k1 * n_bins + k2), (down, down_threshold, k2 * n_bins + k1)):
            if errors <= total and errors * n_ordered + pair < best:
                best, best_threshold, best_errors, best_pair = errors * n_ordered + pair, threshold, errors, pair
    return best, best_threshold
