"""The proportional-odds likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Indicator, Matrix, overlay
from glmlogit.blocks.source import add
from glmlogit.families.base import LEAST, Constraints, Scores, Sums
from glmlogit.families.binary import Binary
from glmlogit.families.holding import Latent

UPPER, LOWER = 0, 1


class Margins(NamedTuple):
    """The log-likelihood, and its derivatives by each row's distances to its two cutpoints.

    With a = upper cutpoint - x'β and b = x'β - lower cutpoint, P = σ(a) σ(b) (1 - exp(-a - b)), a
    form in which nothing cancels. `tails` and `variances` are the slope and minus the curvature of
    the two log σ, by [UPPER or LOWER, row]; the `gap` fields are those of the last factor.
    """

    loglik: float
    tails: Array
    variances: Array
    gap_slope: Array
    gap_curvature: Array


def margin_terms(block: Block, margins: Array) -> Margins:
    """Differentiate the likelihood by the margins; an absent cutpoint has an infinite one.

    The margins are by [UPPER or LOWER, row], with any further axes between those.
    """
    if block.mask is not None:
        np.moveaxis(margins, -1, 1)[block.mask[:, :2].T] = np.inf
    gap = margins.sum(axis=0)
    if not (gap > 0).all():
        flat = np.zeros_like(margins)
        return Margins(-np.inf, flat, flat, flat[0], flat[0])
    odds = np.exp(-np.abs(margins))
    larger = 1 / (1 + odds)
    between = -np.expm1(-gap)
    loglik = (np.minimum(margins, 0) - np.log1p(odds)).sum(axis=0) + np.log(between)
    slope = np.exp(-gap) / between
    tails = np.where(margins > 0, odds * larger, larger)
    total = float(block.weighted(loglik).sum())
    return Margins(total, tails, odds * larger * larger, slope, slope / between)


def _predictor_and_cuts(block: Block, parameters: Array) -> tuple[Array, Array]:
    """Return each row's x'β with any offset, and the cutpoints with an infinite one at each end."""
    count = block.matrix.width - 1
    linear = block.predictor(np.append(0, parameters[:count]))
    return linear, np.concatenate([[-np.inf], parameters[count:], [np.inf]])


@dataclass(frozen=True)
class Ordinal(Latent):
    """logit P(y ≤ j) = cut_j - x'β - offset. The parameters are β, then the cutpoints.

    The design's first column is an intercept. The cutpoints take its place, and so absorb the
    centring of the other columns.
    """

    classes: int

    has_own_fisher = True
    rise = -1

    @property
    def n_classes(self) -> int:
        return self.classes

    def size(self, width: int) -> int:
        return width + self.classes - 2

    def columns(self, width: int) -> Array:
        return np.append(np.arange(1, width), np.zeros(self.classes - 1, int))

    def lift(self, transform: Array) -> Array:
        slopes = transform[1:, 1:]
        lifted = np.zeros([self.size(length) for length in transform.shape])
        lifted[: len(slopes), : slopes.shape[1]] = slopes
        lifted[len(slopes) :, : slopes.shape[1]] = -transform[0, 1:]
        lifted[len(slopes) :, slopes.shape[1] :] = transform[0, 0] * np.eye(self.classes - 1)
        return lifted

    def unscale(self, parameters: Array, shift: Array, scale: Array) -> Array:
        slopes = parameters[: len(scale) - 1] / scale[1:]
        return np.append(slopes, parameters[len(slopes) :] + slopes @ shift[1:])

    def start(self, totals: Array, width: int, intercept: bool) -> Array:
        totals = np.where(totals > 0, totals, totals.mean() / 100)
        below, above = np.cumsum(totals)[:-1], np.cumsum(totals[::-1])[-2::-1]
        return np.append(np.zeros(width - 1), np.log(below / above))

    def evaluate(self, block: Block, parameters: Array, information: bool) -> Sums:
        terms = self.terms(block, parameters)
        matrix, response = block.matrix, block.response

        def by_cut(upper: Array, lower: Array) -> Array:
            above = np.bincount(response, block.weighted(upper), self.classes)[:-1]
            return above + np.bincount(response, block.weighted(lower), self.classes)[1:]

        upper, lower = terms.tails
        slopes = matrix.transposed_times(block.weighted(lower - upper))[1:]
        score = np.append(slopes, by_cut(upper + terms.gap_slope, -lower - terms.gap_slope))
        if not information:
            return terms.loglik, score, None
        variances = block.weighted(terms.variances)
        spread = np.zeros((self.classes + 1, len(block)))
        spread[response + 1, np.arange(len(block))] = variances[UPPER]
        spread[response, np.arange(len(block))] = variances[LOWER]
        cross = -matrix.transposed_times(spread[1:-1])[:, 1:]
        gaps = np.bincount(response, block.weighted(terms.gap_curvature), self.classes)[1:-1]
        cuts = np.diag(by_cut(*(terms.variances + terms.gap_curvature)))
        cuts = cuts - np.diag(gaps, 1) - np.diag(gaps, -1)
        gram = matrix.gram(variances.sum(axis=0))[1:, 1:]
        return terms.loglik, score, np.block([[gram, cross.T], [cross, cuts]])

    def terms(self, block: Block, parameters: Array) -> Margins:
        """Return the derivatives of each row's likelihood by its two margins."""
        linear, cuts = _predictor_and_cuts(block, parameters)
        margins = np.array([cuts[block.response + 1] - linear, linear - cuts[block.response]])
        return margin_terms(block, margins)

    def scores(self, block: Block, parameters: Array) -> Scores:
        terms = self.terms(block, parameters)
        upper, lower = terms.tails + terms.gap_slope
        return Scores(self._by_margins(block.matrix, block.response, upper, lower), block)

    def information_roots(self, block: Block, parameters: Array) -> Iterator[tuple[Matrix, Array]]:
        terms = self.terms(block, parameters)
        above, below, gap = np.sqrt([*terms.variances, terms.gap_curvature])
        for upper, lower in ((above, 0 * above), (0 * below, below), (gap, gap)):
            yield (
                self._by_margins(block.matrix, block.response, upper, lower),
                np.arange(len(block)),
            )

    def _by_class(self, block: Block, parameters: Array) -> tuple[Array, Margins]:
        """Return each row's weighted probability of every class, and its terms in every class."""
        linear, cuts = _predictor_and_cuts(block, parameters)
        cuts = cuts[:, None]
        chances = block.weighted(self._between(cuts[1:-1] - linear))
        return chances, margin_terms(block, np.array([cuts[1:] - linear, linear - cuts[:-1]]))

    def fisher(self, block: Block, parameters: Array) -> Array:
        chances, terms = self._by_class(block, parameters)
        upper, lower = terms.tails + terms.gap_slope
        by_slopes = terms.tails[LOWER] - terms.tails[UPPER]
        gram = block.matrix.gram((chances * by_slopes**2).sum(axis=0))[1:, 1:]
        mixed = chances * by_slopes
        cross = block.matrix.transposed_times((mixed * upper)[:-1] - (mixed * lower)[1:])[:, 1:]
        own = (chances * upper**2)[:-1] + (chances * lower**2)[1:]
        gaps = (chances * upper * lower)[1:-1].sum(axis=1)
        cuts = np.diag(own.sum(axis=1)) - np.diag(gaps, 1) - np.diag(gaps, -1)
        return np.block([[gram, cross.T], [cross, cuts]])

    def jeffreys(
        self, block: Block, parameters: Array, covariance: Array, information: bool
    ) -> tuple[Array, Array | None]:
        # With d the slope of log p, the information is Σ p dd'. So the penalty's slope is
        # Σ ∇²p Vd - ½ p (d'Vd) d, in which V is needed only for the two margins of each class.
        matrix, count = block.matrix, block.matrix.width - 1
        padded = np.zeros((len(covariance) + 1,) * 2)
        padded[1:, 1:] = covariance
        common = matrix.quadratic(padded[: count + 1, : count + 1])
        own = common / 2 - matrix.times(padded[count + 1 :, : count + 1])
        cuts = covariance[count:, count:]
        variances, between = (
            np.zeros((len(own) + 2, len(block))),
            np.zeros((len(own) + 1, len(block))),
        )
        variances[1:-1] = 2 * own + cuts.diagonal()[:, None]
        between[1:-1] = own[:-1] + own[1:] + cuts.diagonal(1)[:, None]
        chances, terms = self._by_class(block, parameters)
        slopes = terms.tails + terms.gap_slope
        toward = np.array([variances[1:], variances[:-1]]) * slopes - between * slopes[::-1]
        moves = slopes * ((2 * terms.tails - 1) * toward - (slopes * toward).sum(axis=0) / 2)
        upper, lower = chances * moves
        by_slopes = matrix.transposed_times((lower - upper).sum(axis=0))[1:]
        return np.append(by_slopes, (upper[:-1] - lower[1:]).sum(axis=1)), None

    def _margins(self, block: Block) -> tuple[Array, Array]:
        """List the rows' margins in order: the row of each, and whether it is UPPER or LOWER."""
        has = np.column_stack([block.response < self.classes - 1, block.response > 0])
        owners, slots = np.nonzero(has)
        return owners, slots

    def constraints(self, block: Block) -> Iterator[Constraints]:
        owners, slots = self._margins(block)
        rows = self._to_cut(block.matrix.take(owners), block.response[owners] - slots)
        yield Constraints(rows.scale_rows(1.0 - 2 * slots), owners, slots)

    def events(self, block: Block) -> Block:
        # A row is above its lower cutpoint, which is an event, and is not above its upper one.
        owners, slots = self._margins(block)
        rows = block.take(owners)
        matrix = self._to_cut(rows.matrix, rows.response - slots).scale_rows(-np.ones(len(rows)))
        kept = np.ones(len(rows)) if block.mask is None else ~block.mask[owners, slots] * 1.0
        return replace(
            rows,
            matrix=matrix.unpacked(),
            response=slots * 1.0,
            weights=rows.weighted(kept),
            mask=None,
        )

    def remainder(self, block: Block, events: Block, parameters: Array, information: bool) -> Sums:
        whole = self.evaluate(block, parameters, information)
        part = Binary().evaluate(events, parameters, information)
        sums: Sums = add(whole, (-part[0], -part[1], None if part[2] is None else -part[2]))
        return sums

    def limit(self, block: Block, owners: Array, slots: Array) -> Block:
        mask = np.zeros((len(block), 2), bool)
        mask[owners, slots] = True
        return replace(block, mask=mask)

    def separated(self, block: Block) -> Array:
        return np.asarray(block.mask)[:, :2]

    def certain(self, block: Block) -> Array:
        margins = np.bincount(self._margins(block)[0], minlength=len(block))
        return np.asarray(self.separated(block).sum(axis=1) >= margins)

    def predictors(self, block: Block, direction: Array | None = None) -> list[Block]:
        offset = None if block.offset is None else -block.offset
        return [
            replace(block, matrix=self._to_cut(block.matrix, np.full(len(block), j)), offset=offset)
            for j in range(self.classes - 1)
        ]

    def probabilities(self, block: Block, predictors: Array) -> Array:
        return self._between(predictors)

    def _between(self, predictors: Array) -> Array:
        """Return the probability between each two cutpoints."""
        edge = np.full((1, predictors.shape[1]), np.inf)
        upper, lower = np.concatenate([predictors, edge]), np.concatenate([-edge, predictors])
        # Subtract in whichever tail is smaller.
        sign = np.where(lower > 0, -1, 1)
        return np.asarray(np.abs(expit(sign * upper) - expit(sign * lower)))

    def log_odds_slopes(self, predictors: Array) -> Iterator[tuple[Array, Array]]:
        edge = np.full((1, predictors.shape[1]), np.inf)
        bounds = np.concatenate([-edge, predictors, edge])
        density = expit(bounds) * expit(-bounds)
        for k, inside in enumerate(self._between(predictors)):
            outside, slopes = expit(bounds[k]) + expit(-bounds[k + 1]), np.zeros(bounds.shape)
            slopes[k], slopes[k + 1] = -density[k], density[k + 1]
            slopes[k : k + 2] /= np.maximum(inside * outside, LEAST)
            yield np.log(inside / outside), slopes[1:-1]

    def gradient(self, matrix: Matrix, slopes: Array) -> Matrix:
        shared = self._slope_columns(matrix).scale_rows(-slopes.sum(axis=0))
        columns = np.arange(matrix.width - 1, shared.width)
        return overlay([shared, Matrix(slopes, columns, (), shared.width)])

    def _by_margins(self, matrix: Matrix, classes: Array, upper: Array, lower: Array) -> Matrix:
        """Turn derivatives by the two margins of each row's class into ones by the parameters."""
        cuts = np.zeros((self.classes + 1, len(matrix)))
        cuts[classes + 1, np.arange(len(matrix))] = upper
        cuts[classes, np.arange(len(matrix))] = -lower
        return self.gradient(matrix, cuts[1:-1])

    def _slope_columns(self, matrix: Matrix) -> Matrix:
        return matrix.moved(np.arange(matrix.width) - 1, self.size(matrix.width))

    def _to_cut(self, matrix: Matrix, cuts: Array) -> Matrix:
        """Return the rows of cut_j - x'β, with a cutpoint j for each."""
        slopes = self._slope_columns(matrix).scale_rows(np.full(len(matrix), -1.0))
        own = Indicator(cuts, np.arange(matrix.width - 1, slopes.width))
        return replace(slopes, indicators=(*slopes.indicators, own))
