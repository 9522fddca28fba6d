"""The likelihood of a mixed model, by whichever method of integration suits its random terms."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import add
from glmlogit.blocks.threads import in_order
from glmlogit.engine.firth import jeffreys_penalty
from glmlogit.engine.linalg import Linear, dense, sandwich
from glmlogit.engine.objective import Likelihood, Point
from glmlogit.families.base import Sums
from glmlogit.families.mixed import Mixed
from glmlogit.integration.laplace import Normal, find_mode, laplace
from glmlogit.integration.linearised import Linearised
from glmlogit.integration.pieces import Piece
from glmlogit.integration.propagation import propagate
from glmlogit.integration.quadrature import RULES, Level, Quadrature, Rows
from glmlogit.integration.small_groups import Correction, correct_small_groups
from glmlogit.integration.system import Pattern
from glmlogit.progress import progress

# The error allowed in a group's integrals. Nested ones cost a power of the nodes, and get fewer.
ACCURACY = {1: 1e-6, 2: 1e-5, 3: 1e-4}
# That of a quadrature which only has to aim the first steps of a fit.
ROUGH_ACCURACY = 1e-2
# That of a quadrature which only corrects. A coarser one would show in differences of the score.
CORRECTION_ACCURACY = 3e-6
# With fewer observations than this in the average group, expectation propagation is corrected.
SMALL_GROUP = 20
# A trial step to an SD beyond this is refused unseen, since it may overflow.
WILD = 60
# A difference of scores takes a step of this many standard errors, and no longer than LONGEST.
STEP, LONGEST = 2e-3, 1e-3


@dataclass(frozen=True)
class MixedLikelihood(Likelihood):
    """A likelihood that is integrated over random effects. Its source has `arranged` blocks.

    Attributes
    ----------
    order, is_nested
        Those of the `Arrangement`.
    nodes
        1 for Laplace's approximation. A larger number is the fewest nodes of any quadrature.
    jeffreys
        For Firth's method, the likelihood without random effects, whose penalty is added.
    may_use_nodes
        If false, expectation propagation stands alone even where quadrature could be had.
    is_rough
        Whether a quadrature may have few nodes, because its result is only a start.
    """

    family: Mixed
    order: tuple[int, ...]
    is_nested: bool
    nodes: int | None = None
    jeffreys: Likelihood | None = None
    may_use_nodes: bool = True
    is_rough: bool = False
    # Each piece's last approximations, from which the next ones start.
    _latest: dict[int, Normal] = field(default_factory=dict, init=False, repr=False, compare=False)
    _corrections: dict[int, Correction] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def method(self) -> str:
        """How it is integrated: "quadrature", "propagation" or "laplace"."""
        if self.nodes == 1:
            return "laplace"
        if not self.may_use_nodes:
            return "propagation"
        effects = self.family.covariance.effects
        if len(self.order) == 1:
            return "quadrature" if len(effects) in RULES else "propagation"
        are_intercepts = len(effects) == len(self.order) and self._has_intercepts_only
        is_short = self.is_nested and len(self.order) in ACCURACY
        return "quadrature" if is_short and are_intercepts else "propagation"

    @cached_property
    def _has_intercepts_only(self) -> bool:
        return all((piece.columns == 1).all() for piece in self.pieces)

    @cached_property
    def _has_small_groups(self) -> bool:
        """Whether quadrature is to correct expectation propagation in the largest grouping."""
        firsts = [piece.parts[0] for piece in self.pieces]
        if (
            not (self.method == "propagation" and self.may_use_nodes)
            or len(firsts[0].effects) not in RULES
        ):
            return False
        observations = sum(
            piece.block.weighted(np.ones(len(piece.block))).sum() for piece in self.pieces
        )
        return bool(observations < SMALL_GROUP * sum(len(part.groups) for part in firsts))

    @property
    def is_uncorrected(self) -> bool:
        """Whether it is expectation propagation without any quadrature."""
        return self.method == "propagation" and not self._has_small_groups

    @property
    def exact(self) -> bool:
        return self.has_nodes and self.jeffreys is None

    @property
    def has_nodes(self) -> bool:
        """Whether it is integrated by quadrature."""
        return self.method == "quadrature"

    @property
    def accuracy(self) -> float:
        """The error that a quadrature allows."""
        if not self.has_nodes:
            return CORRECTION_ACCURACY
        return ROUGH_ACCURACY if self.is_rough else ACCURACY[len(self.order)]

    @cached_property
    def pieces(self) -> list[Piece]:
        """The rows, in pieces that share no group."""
        held, covariance = self.family.held, self.family.covariance
        blocks = self.blocks.gather()
        return [Piece.of(own, held.events(own), covariance, list(self.order)) for own in blocks]

    @cached_property
    def patterns(self) -> list[Pattern]:
        """The pattern of each piece's precision."""
        return list(map(Pattern, self.pieces))

    def evaluate(self, parameters: Array, information: bool) -> Point:
        return self.along(self.family.covariance.basis, parameters, information, self.accuracy)

    def along(self, basis: Array, parameters: Array, information: bool, accuracy: float) -> Point:
        """Evaluate the likelihood whose last parameters make L from another `basis` of matrices."""
        point = self._unpenalised(basis, parameters, information, accuracy)
        if self.jeffreys is None:
            return point
        plain, more = self.jeffreys.evaluate(parameters[: -len(basis)], True), (0, len(basis))
        _, penalty, pull, extra = jeffreys_penalty(self.jeffreys, plain, information)
        matrix = point.information
        if matrix is not None and extra is not None:
            matrix = matrix + np.pad(extra, more)
        return Point(parameters, point.value + penalty, point.score + np.pad(pull, more), matrix)

    def _unpenalised(
        self, basis: Array, parameters: Array, information: bool, accuracy: float
    ) -> Point:
        coefficients, own = np.split(parameters, [-len(basis)])
        factor, numbers = np.tensordot(own, basis, 1), range(len(self.pieces))
        if not (np.abs(factor).max() < WILD and np.isfinite(parameters).all()):
            return Point(parameters, -np.inf, 0 * parameters, np.eye(len(parameters)))
        if self.has_nodes:
            shares = in_order(
                lambda k: self._integrated(k, coefficients, factor, basis, information, accuracy),
                numbers,
            )
            loglik, score, matrix = reduce(add, shares)
            return Point(parameters, loglik, score, matrix if information else None)
        approximations = in_order(
            lambda k: self._approximated(k, coefficients, factor, basis, information, accuracy),
            numbers,
        )
        loglik, score, by_factor, matrix = reduce(add, approximations)
        if matrix is not None:
            matrix[-len(basis) :, -len(basis) :] += _bend(by_factor, factor, basis)
        return Point(parameters, loglik, np.append(score, np.tensordot(basis, by_factor)), matrix)

    def _quadrature(self, factor: Array, basis: Array, accuracy: float) -> tuple[Quadrature, Array]:
        """Return the rule, and the places among those of L of the parameters in its order."""
        levels, places = [], []
        for part in self.pieces[0].parts[::-1]:
            places.append(np.flatnonzero(part.block(basis).any(axis=(1, 2))))
            levels.append(Level(part.block(factor), part.block(basis)[places[-1]]))
        rule = Quadrature(self.family.held.link, tuple(levels), accuracy, self.nodes or 0)
        return rule, np.concatenate(places)

    @np.errstate(all="ignore")
    def _integrated(
        self,
        number: int,
        coefficients: Array,
        factor: Array,
        basis: Array,
        information: bool,
        accuracy: float,
    ) -> Sums:
        piece, (rule, own) = self.pieces[number], self._quadrature(factor, basis, accuracy)
        width, size = len(coefficients), len(coefficients) + len(basis)
        score, matrix = np.zeros(size), np.zeros((size, size))
        remainder = self.family.held.remainder(piece.block, piece.events, coefficients, True)
        loglik, score[:width], matrix[:width, :width] = remainder
        for found in rule.posteriors(Rows.of(piece, piece.events.predictor(coefficients))):
            loglik += found.logliks.sum()
            if not information:
                residuals, score_of_factor = rule.mean_scores(found)
                score[:width] += piece.events.matrix.take(found.positions).transposed_times(
                    residuals
                )
                score[width + own] += score_of_factor
                continue
            columns, design = piece.design_rows(found.positions)
            scores, share = rule.derivatives(found, design, np.ones(len(found.logliks)))
            places = np.append(columns, width + own)
            score[places] += scores.sum(axis=0)
            matrix[places[:, None], places] += share
        return loglik, score, matrix

    def quadrature_error(self, parameters: Array) -> float:
        """Return the largest error of any group's integrals, if they are taken by quadrature."""
        covariance, errors = self.family.covariance, [0.0]
        for piece in self.pieces if self.has_nodes else ():
            rule = self._quadrature(covariance.factor(parameters), covariance.basis, self.accuracy)
            rows = Rows.of(piece, piece.events.predictor(parameters[: -covariance.size]))
            errors += [found.errors.max() for found in rule[0].posteriors(rows)]
        return float(max(errors))

    @np.errstate(all="ignore")
    def _normal(self, number: int, fixed: Array, factor: Array) -> Normal:
        """Approximate a piece's posterior. With one grouping, that is always at the modes."""
        at_modes = self.nodes == 1 or (self.has_nodes and len(self.order) == 1)
        normal = (find_mode if at_modes else propagate)(
            self.family.held.link, self.patterns[number], fixed, factor, self._latest.get(number)
        )
        if np.isfinite(normal.height):
            self._latest[number] = normal
        return normal

    @np.errstate(all="ignore")
    def _approximated(
        self,
        number: int,
        coefficients: Array,
        factor: Array,
        basis: Array,
        information: bool,
        accuracy: float,
    ) -> tuple[float, Array, Array, Array | None]:
        piece = self.pieces[number]
        fixed = piece.events.predictor(coefficients)
        normal = self._normal(number, fixed, factor)
        loglik, score, matrix = self.family.held.remainder(
            piece.block, piece.events, coefficients, information
        )
        link = self.family.held.link
        terms = laplace(link, normal) if self.nodes == 1 else normal.integral()
        if self._has_small_groups:
            earlier = self._corrections.get(number)
            found = correct_small_groups(
                link, self.patterns[number], fixed, factor, accuracy, earlier
            )
            terms = add(terms, found.terms)
            if np.isfinite(terms[0]):
                self._corrections[number] = found
        own, by_predictor, by_factor = terms
        score = score + piece.events.matrix.transposed_times(by_predictor)
        if matrix is not None:
            matrix = Linearised.of(normal, matrix).average_information(basis)
        return loglik + own, score, by_factor, matrix

    def linearised(
        self, parameters: Array, are_latest: bool = False
    ) -> list[tuple[Normal, Linearised]]:
        """Return each piece's normal approximation and linearised model at these parameters.

        Pass `are_latest` if the last evaluation was at these parameters, to reuse its results.
        """
        covariance = self.family.covariance
        coefficients, factor = parameters[: -covariance.size], covariance.factor(parameters)

        def linearise(number: int) -> tuple[Normal, Linearised]:
            piece = self.pieces[number]
            normal = self._latest.get(number) if are_latest else None
            normal = normal or self._normal(number, piece.events.predictor(coefficients), factor)
            remainder = self.family.held.remainder(piece.block, piece.events, coefficients, True)
            return normal, Linearised.of(normal, np.asarray(remainder[2]))

        return list(in_order(linearise, range(len(self.pieces))))


def _bend(by_factor: Array, factor: Array, basis: Array) -> Array:
    """Return the curvature that comes from LL' being quadratic in L, where it is positive.

    At a variance of zero that is all the curvature there is, and the average information has none.
    """
    slope = np.nan_to_num(by_factor) @ np.linalg.pinv(factor, 1e-13)
    bend = -np.einsum("jac,ab,kbc->jk", basis, (slope + slope.T) / 2, basis)
    values, vectors = np.linalg.eigh(np.nan_to_num(bend))
    return np.asarray(vectors * values.clip(0) @ vectors.T)


def observed_information(likelihood: Likelihood, point: Point, span: Linear | None) -> Array:
    """Correct a point's approximate information within a span, by differences of the exact score.

    The steps are along directions that the approximation makes uncorrelated. Along the parameters
    themselves, columns that are nearly collinear would magnify the error of the differences.
    """
    assert point.information is not None
    free = np.eye(len(point.score)) if span is None else dense(span)
    values, vectors = np.linalg.eigh(sandwich(free.T, point.information))
    directions = free @ vectors / np.sqrt(values.clip(1e-12 * values.max()))
    changes = []
    for direction in progress(directions.T, "Standard errors"):
        step = min(STEP, LONGEST / np.abs(direction).max())
        moved = likelihood.evaluate(point.parameters + step * direction, False)
        changes.append((point.score - moved.score) @ directions / step)
    correction = np.add(changes, np.transpose(changes)) / 2 - sandwich(
        directions.T, point.information
    )
    return point.information + sandwich(np.linalg.pinv(directions).T, correction)
