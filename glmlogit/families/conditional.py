"""The exact conditional likelihood of matched sets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from glmlogit.blocks.block import Block, rows_of
from glmlogit.blocks.matrix import Array, Indicator, Matrix
from glmlogit.blocks.sparse import cross_product, has_many_levels, in_own_columns
from glmlogit.families.base import Constraints, Family, Scores, Sums

# Stands for log 0, where -inf would make NaN of a difference.
IMPOSSIBLE = -1e30
# Cells of the recursion's tables, or of a piece of pair differences, held at once.
CELLS = 2**21
# A central difference moves log-odds by this much, which balances rounding against truncation.
DIFFERENCE = 1e-4
# The same for a second derivative from five points, which is then good to about nine digits.
SECOND_DIFFERENCE = 0.02


def _sets(block: Block) -> tuple[Array, Array, Array]:
    """Return each set's first row, size and number of cases."""
    starts, sizes = block.sets()
    return starts, sizes, np.add.reduceat(block.response, starts).astype(np.intp)


def _expanded(matrix: Matrix) -> Matrix:
    """Store every column as a dense one."""
    return matrix if len(matrix.dense) == matrix.width else Matrix.of(matrix.to_array())


def _differences(matrix: Matrix, rows: Array | slice, others: Array) -> Matrix:
    """Subtract from each of some `rows` another of its set.

    Where there are many levels, each factor becomes two indicators: one for each row's level.
    """
    matrix = matrix if has_many_levels(matrix) else _expanded(matrix)
    first, second, factors = matrix.take(rows), matrix.take(others), dict[bytes, list[Indicator]]()
    for pair in zip(first.indicators, second.indicators, strict=True):
        earlier = factors.setdefault(pair[0].columns.tobytes(), [])
        for sign, part in zip((1.0, -1.0), pair, strict=True):
            values = part.weighted(np.full(len(others), sign))
            # Values in the same cell are added now, so that equal ones cancel exactly.
            for k, other in enumerate(earlier):
                shared = values * (other.codes == part.codes)
                earlier[k], values = replace(other, values=other.values + shared), values - shared
            earlier.append(replace(part, values=values))
    # In a prepared block the set's first row makes a third and a fourth, which have now cancelled.
    parts = tuple(part for own in factors.values() for part in own[:2])
    return replace(first, dense=np.subtract(first.dense, second.dense, order="C"), indicators=parts)


def _centred(block: Block, shares: Array) -> Matrix:
    """Subtract from each row of a prepared block its set's mean, weighted by these shares."""
    (starts, sizes), matrix = block.sets(), _expanded(block.matrix)
    means = np.add.reduceat(matrix.dense * shares, starts, axis=1)
    return replace(matrix, dense=matrix.dense - np.repeat(means, sizes, axis=1))


def _one_case(block: Block, linear: Array, information: bool) -> Sums:
    """Return log-likelihood, residuals and information for sets with one case: a softmax."""
    starts, sizes = block.sets()
    linear = linear - np.repeat(np.maximum.reduceat(linear, starts), sizes)
    odds = np.exp(linear)
    totals = np.repeat(np.add.reduceat(odds, starts), sizes)
    fitted = odds / totals
    loglik = float(block.weighted(block.response) @ (linear - np.log(totals)))
    residuals = (block.response - 1) * fitted
    residuals[block.response > 0] = -np.add.reduceat(residuals, starts)
    if not information:
        return loglik, residuals, None
    if not has_many_levels(matrix := block.matrix):
        return loglik, residuals, _centred(block, fitted).gram(block.weighted(fitted))
    # Centring would fill in the rows. Little cancels if they are measured from the likeliest.
    likeliest = np.maximum.reduceat(np.arange(len(block)) * (linear == 0), starts)
    matrix = _differences(matrix, slice(None), likeliest.repeat(sizes))
    means = matrix.scale_rows(fitted).sums_by(np.arange(len(starts)).repeat(sizes), len(starts))
    weights = block.weighted(np.ones(len(block)))
    return loglik, residuals, matrix.gram(weights * fitted) - cross_product(means, weights[starts])


class _Recursion(NamedTuple):
    """Sets padded to one size, with a column for each, after the recursion has run through them.

    `real` marks the `rows` that are no padding, and `chosen` the cases, or the controls where
    `sign` is -1. `log_odds[i, s, k]` are those that row i of set s is chosen, given k + 1 chosen
    rows up to i. `logliks` has each set's log-likelihood.
    """

    rows: Array
    real: Array
    chosen: Array
    sign: Array
    log_odds: Array
    logliks: Array


def _recursion(block: Block, linear: Array) -> _Recursion:
    """Run the recursion of Gail, Lubin and Rubinstein (1981), in logarithms."""
    starts, sizes, cases = _sets(block)
    real = np.arange(sizes.max())[:, None] < sizes
    rows = np.where(real, np.arange(sizes.max())[:, None] + starts, 0)
    # Choosing the controls instead is the same likelihood, and a smaller table.
    sign = np.where(2 * cases > sizes, -1.0, 1.0)
    chosen = real & ((block.response[rows] > 0) == (sign > 0))
    count, sets = chosen.sum(axis=0), np.arange(len(starts))
    padded = np.where(real, sign * linear[rows], IMPOSSIBLE)
    padded -= padded.max(axis=0)

    log_sums = np.full((len(starts), count.max() + 1), IMPOSSIBLE)
    log_sums[:, 0] = 0
    log_odds = np.empty((len(rows), len(starts), count.max()))
    for i, values in enumerate(padded):
        with_row = log_sums[:, :-1] + values[:, None]
        log_odds[i] = with_row - log_sums[:, 1:]
        log_sums[:, 1:] = np.logaddexp(with_row, log_sums[:, 1:])
    logliks = np.where(chosen, padded, 0).sum(axis=0) - log_sums[sets, count]
    return _Recursion(rows, real, chosen, sign, log_odds, logliks)


def _several_cases(block: Block, linear: Array, information: bool) -> Sums:
    """As `_one_case`, for any sets. The recursion is read backwards, as a Markov chain."""
    rows, real, chosen, sign, log_odds, logliks = _recursion(block, linear)
    taken, passed = expit(log_odds), expit(-log_odds)

    state = np.zeros((len(sign), log_odds.shape[2] + 1))
    state[np.arange(len(sign)), chosen.sum(axis=0)] = 1
    reached, residuals = log_odds, np.empty(rows.shape)
    for i in reversed(range(len(rows))):
        reached[i] = state[:, 1:]
        moving = reached[i] * taken[i]
        state[:, 1:] *= passed[i]
        residuals[i] = np.where(chosen[i], state.sum(axis=1), -moving.sum(axis=1))
        state[:, :-1] += moving

    weights = block.weighted(np.ones(len(block)))[rows[0]]
    loglik = float(weights @ logliks)
    flat = (sign * residuals).T[real.T]
    if not information:
        return loglik, flat, None
    spread = np.sqrt(reached * taken * passed * weights[:, None])
    width, design, columns = block.matrix.width, *_by_set(block)
    variance = _chain_variance(design[rows], taken, spread, columns is not None)
    if columns is not None:
        cells = columns[:, :, None] * width + columns[:, None]
        variance = np.bincount(cells.ravel(), variance.ravel(), width**2).reshape(width, width)
    return loglik, flat, variance


def _by_set(block: Block) -> tuple[Array, Array | None]:
    """Return the rows in just the columns that their own set uses, and those columns by set.

    If that would save nothing, return the whole rows and None.
    """
    if has_many_levels(matrix := block.matrix):
        sizes = block.sets()[1]
        if own := in_own_columns(matrix, sizes, np.sqrt(sizes.max() * matrix.width)):
            return own[0], own[1].clip(0)
    return matrix.to_array(), None


def _chain_variance(rows: Array, taken: Array, spread: Array, by_set: bool) -> Array:
    """Return the variance of the cases' summed rows, step by step (law of total variance)."""
    _, sets, width = rows.shape
    means = np.zeros((sets, taken.shape[2] + 1, width))
    variance = np.zeros((sets, width, width) if by_set else (width, width))
    for i, row in enumerate(rows):
        gain = means[:, :-1] - means[:, 1:] + row[:, None]
        means[:, 1:] += taken[i, ..., None] * gain
        rooted = spread[i, ..., None] * gain
        rooted = rooted if by_set else rooted.reshape(spread[i].size, width)
        variance += rooted.mT @ rooted
    return variance


def _fewest_moves(block: Block, moves: Array) -> Array:
    """Rotate some moves of the predictors, within each set, into no more moves than it has rows.

    A sum of second derivatives along the moves is the same after any rotation.
    """
    sizes = block.sets()[1]
    if len(moves) <= sizes.max():
        return moves
    real = np.arange(sizes.max()) < sizes[:, None]
    padded = np.zeros((*real.shape, len(moves)))
    padded[real] = moves.T
    return np.asarray(np.linalg.qr(padded.mT, mode="r")).mT[real].T


def _batches(block: Block) -> Iterator[tuple[Array, bool]]:
    """Group the sets with both cases and controls by size. Yield rows, and if one case each."""
    starts, sizes, cases = _sets(block)
    informative = (cases > 0) & (cases < sizes)
    single = informative & (cases == 1)
    if single.any():
        yield rows_of(starts[single], sizes[single]), True
    if not len(several := np.flatnonzero(informative & ~single)):
        return
    shapes = np.ceil(2 * np.log2(sizes[several]))
    for shape in np.unique(shapes):
        alike = several[shapes == shape]
        fewer = np.minimum(cases[alike], sizes[alike] - cases[alike])
        step = max(1, CELLS // int(sizes[alike].max() * fewer.max()))
        for first in range(0, len(alike), step):
            batch = alike[first : first + step]
            yield rows_of(starts[batch], sizes[batch]), False


def set_logliks(block: Block, linear: Array) -> Array:
    """Return each set's unweighted log-likelihood in its first row, and 0 in its other rows."""
    logliks = np.zeros(len(block))
    for rows, single in _batches(block):
        batch, own = block.take(rows), linear[rows]
        starts = batch.set_starts()
        if single:
            logliks[rows[starts]] = own[batch.response > 0] - np.logaddexp.reduceat(own, starts)
        else:
            logliks[rows[starts]] = _recursion(batch, own).logliks
    return logliks


@dataclass(frozen=True)
class Conditional(Family):
    """The probability that a set's cases are the observed ones, given how many it has."""

    predicted = slice(1, None)

    def prepare(self, block: Block) -> Block:
        # Differences from a row of the set are exact, so a matching variable becomes exactly 0.
        firsts = np.repeat(*block.sets())
        return replace(block, matrix=_differences(block.matrix, slice(None), firsts))

    def null_loglik(self, totals: Array) -> float | None:
        return None

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        return np.zeros(width)

    def residuals(self, block: Block, parameters: Array, information: bool = False) -> Sums:
        """Return the log-likelihood, each row's y - P(case | its set), and the information."""
        width = block.matrix.width
        linear = block.predictor(parameters)
        loglik, residuals, total = 0.0, np.zeros(len(block)), np.zeros((width, width))
        live = np.arange(len(block)) if block.mask is None else np.flatnonzero(~block.mask)
        undecided = block if block.mask is None else block.take(live)
        for rows, single in _batches(undecided) if len(live) else ():
            batch = undecided if len(rows) == len(live) else undecided.take(rows)
            method = _one_case if single else _several_cases
            part, residuals[live[rows]], variance = method(batch, linear[live[rows]], information)
            loglik += part
            total += 0 if variance is None else variance
        return loglik, residuals, total if information else None

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        loglik, residuals, total = self.residuals(block, parameters, information)
        return loglik, block.matrix.transposed_times(block.weighted(residuals)), total

    def scores(self, block: Block, parameters: Array) -> Scores:
        starts = block.set_starts()
        rows = block.matrix.scale_rows(self.residuals(block, parameters)[1]).to_array()
        return Scores(Matrix.of(np.add.reduceat(rows, starts)), block.take(starts))

    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        live = np.arange(len(block)) if block.mask is None else np.flatnonzero(~block.mask)
        undecided = replace(block.take(live), mask=None, weights=None)
        for rows, single in _batches(undecided) if len(live) else ():
            batch = undecided.take(rows)
            if single:
                fitted = self.probabilities(batch, batch.predictor(parameters)[None])[0]
                yield _centred(batch, fitted).scale_rows(np.sqrt(fitted)), live[rows]
                continue
            # The recursion sums its information over the sets, so each set's own is differenced.
            steps = DIFFERENCE / np.abs(batch.matrix.extent()).max(axis=0).clip(1)
            slopes = [
                self.scores(batch, parameters - move).matrix.dense
                - self.scores(batch, parameters + move).matrix.dense
                for move in np.diag(steps)
            ]
            values, vectors = np.linalg.eigh(np.transpose(slopes) / (2 * steps))
            roots = (vectors * np.sqrt(values.clip(0))[:, None]).transpose(0, 2, 1)
            owners = np.repeat(live[rows][batch.set_starts()], len(steps))
            yield Matrix.of(roots.reshape(-1, len(steps))), owners

    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        pull = np.zeros(len(parameters))
        for rows, single in _batches(block):
            batch = block.take(rows)
            if single:
                fitted = self.probabilities(batch, batch.predictor(parameters)[None])[0]
                centred = _centred(batch, fitted)
                pull += (
                    centred.transposed_times(batch.weighted(fitted * centred.quadratic(covariance)))
                    / 2
                )
                continue
            # The pull is minus half the score's second derivative, summed over the columns of a
            # root of V.
            linear, bends = batch.predictor(parameters), np.zeros(len(batch))
            middle = _several_cases(batch, linear, False)[1]
            for move in _fewest_moves(batch, batch.matrix.times(np.linalg.cholesky(covariance).T)):
                step = SECOND_DIFFERENCE / np.abs(move).max().clip(1e-9)
                changes = [
                    _several_cases(batch, linear + k * step * move, False)[1] - middle
                    for k in (-2, -1, 1, 2)
                ]
                bends += np.array([1, -16, -16, 1]) @ changes / (24 * step**2)
            pull += batch.matrix.transposed_times(batch.weighted(bends))
        return pull, None

    def constraints(self, block: Block) -> Iterator[Constraints]:
        starts, sizes, counts = _sets(block)
        cases, controls = np.flatnonzero(block.response), np.flatnonzero(block.response == 0)
        rivals = np.repeat(sizes - counts, counts)
        first_rival = np.repeat(np.searchsorted(controls, starts), counts)
        stored = len(block.matrix.dense) + len(block.matrix.indicators)
        step = max(1, CELLS // max(1, stored * rivals.max(initial=1)))
        for first in range(0, len(cases), step):
            piece = slice(first, first + step)
            case = np.repeat(cases[piece], rivals[piece])
            control = controls[rows_of(first_rival[piece], rivals[piece])]
            yield Constraints(_differences(block.matrix, case, control), case, control)

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        # A case is certain once it is separated from every control of its set, and vice versa.
        _, sizes, cases = _sets(block)
        apart = np.bincount(np.append(owners, slots), minlength=len(block))
        rivals = np.where(block.response > 0, *np.repeat([sizes - cases, cases], sizes, axis=1))
        return replace(block, mask=apart == rivals)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        starts, sizes = block.sets()
        if direction is None:
            return [replace(block, matrix=_centred(block, 1 / np.repeat(sizes, sizes)))]
        order = np.lexsort((-block.matrix.times(direction), np.repeat(starts, sizes)))
        fastest = np.repeat(order[starts], sizes)
        return [replace(block, matrix=_differences(block.matrix, slice(None), fastest))]

    def probabilities(self, block: Block, predictors: Array) -> Array:
        starts, sizes = block.sets()
        odds = np.exp(predictors[0] - np.repeat(np.maximum.reduceat(predictors[0], starts), sizes))
        shares: Array = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        return shares[None]

    def log_odds(self, block: Block, predictors: Array) -> Iterator[tuple[Array, Matrix]]:
        shares = self.probabilities(block, predictors)[0]
        yield logit(shares), _centred(block, shares).scale_rows(1 / (1 - shares))
