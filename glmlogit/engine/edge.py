"""Profiles of infinite estimates, without deciding separation again for each one.

Holding an infinite combination at a finite value brings some separated rows back into the model.
Where the cone has directions of its own for the combination, as for a level without events, those
rows can be read off. They add little information, so the fit's own information can guide the
search. Every step evaluates the exact likelihood, so the answers are those of the general method.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array
from glmlogit.blocks.source import Source
from glmlogit.blocks.sparse import extended
from glmlogit.engine.estimate import uncertain
from glmlogit.engine.linalg import TINY, Curvature, compact, pivots
from glmlogit.engine.newton import Run
from glmlogit.engine.objective import Likelihood, Point
from glmlogit.engine.search import Search, Solve, Steps, in_step
from glmlogit.engine.separation import Cone
from glmlogit.families.base import Constraints, Family, Sums
from glmlogit.progress import progress

# A margin below this share of the largest is rounding error, from inverting the cone's rows.
NO_MARGIN = 1e-8
# The step of a difference quotient that only has to guide the search.
NUDGE = 1e-4
# This many searches share each pass over data that are not in memory.
TOGETHER = 100
# Information this wide, with under this share of nonzero entries, is factored as a sparse matrix.
WIDE, SPARSE = 400, 0.05
# A search that gives up goes on with a new guess at the information, up to this many times in all.
ROUNDS = 4
# A start at which some row is impossible is moved out along the cone by these distances in turn.
RETREATS = (0, 1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Edge:
    """The supremum of a `likelihood` under separation, where the `run` on its limit model ended.

    The `origin` is the model without predictors, and `reach` is that of the run's objective.
    """

    likelihood: Likelihood
    cone: Cone
    run: Run
    origin: Array
    reach: Array

    @cached_property
    def _corners(self) -> tuple[Array, Array]:
        """Directions that span the cone, and the margins of its rows along them, which sum to 1."""
        null, rows = self.cone.null, np.concatenate(self.cone.rows.gather())
        rows = rows / (rows @ (null.T @ self.cone.direction))[:, None]
        # The rows now lie in one plane. Pivoting finds independent corners of their hull there.
        inverse = np.linalg.pinv(rows[pivots(rows.T)])
        return null @ inverse, rows @ inverse

    @cached_property
    def _separated(self) -> Source[tuple[Block, list[Constraints]]]:
        return self.likelihood.blocks.keep(partial(_separated, self.likelihood.family, self.cone))

    @cached_property
    def is_bounded(self) -> bool:
        """Whether a steep penalty holds the estimate at a bound. No guess then guides a search."""
        family = self.likelihood.family
        reached = partial(family.bounds_reached, parameters=self.run.parameters)
        bounds = self.likelihood.blocks.reduce(reached) if family.softened else []
        return any(len(one.depth) for one in bounds)

    def _freed(self, rows: Array) -> Iterator[tuple[int, Array]]:
        """Yield the infinite combinations that have directions of their own, with those."""
        directions, margins = self._corners
        if directions.shape != self.cone.null.shape:
            return
        sizes, noise = np.abs(margins).sum(axis=1), (np.abs(rows) @ np.abs(directions)).max(axis=1)
        for k, leans in enumerate(rows @ directions):
            moved = np.flatnonzero(np.abs(leans) > NO_MARGIN * noise[k])
            # If all the directions that move a combination do so the same way, holding it makes
            # them finite. Each row must then return with them, or stay separated by the others.
            if len(moved) and abs(np.sign(leans[moved]).sum()) == len(moved):
                returns = sizes - np.abs(own := margins[:, moved]).sum(axis=1) < NO_MARGIN / 10
                if (returns | (own.sum(axis=1) < 1 - 10 * NO_MARGIN)).all():
                    yield k, directions[:, moved]

    def profiles(self, rows: Array, criticals: Array) -> Iterator[tuple[int, list[float]]]:
        """Yield the position of each combination that can be profiled here, and what is found.

        That is the best log-likelihood at zero, and the two limits for its critical value unless
        that is NaN. A search that fails gives NaN.
        """
        pending = list(self._freed(rows[:, : len(self.cone.direction)]))
        # Like combinations then follow each other, which gives each search a better start.
        pending.sort(key=lambda one: (one[1].shape[1], rows[one[0]] @ self.run.parameters))
        guide, size = _Guide(self), 1 if self.likelihood.source.in_memory else TOGETHER
        for first in progress(range(0, len(pending), size), "Profiling"):
            some = dict(pending[first : first + size])
            remaining = [self.cone.direction - freed.sum(axis=1) for freed in some.values()]
            held = self._separated.keep(partial(_held, self.likelihood.family, remaining))
            searches = [guide.profile(rows[k], freed, criticals[k]) for k, freed in some.items()]
            yield from zip(some, in_step(searches, self.evaluator(held)), strict=True)

    def evaluator(self, held: Source[list[Block]]) -> Callable[[dict[int, Array]], list[Point]]:
        """Return a function that evaluates any of several models of the rows in one pass."""
        # Rows that are predicted with certainty add nothing, unless they also bound the parameters.
        if held.in_memory and not self.likelihood.family.softened:
            held = held.keep(lambda blocks: [uncertain(self.likelihood.family, blocks[0])])

        def evaluate(asked: dict[int, Array]) -> list[Point]:
            sums = held.reduce(partial(_sums, self.likelihood.family, asked, self.is_bounded))
            return [Point(at, *own) for at, own in zip(asked.values(), sums, strict=True)]

        return evaluate

    def started(self, parameters: Array) -> Array:
        """Return the parameters from which to start a search near these."""
        return parameters


def _separated(family: Family, cone: Cone, block: Block) -> tuple[Block, list[Constraints]]:
    """Return a block with its separated constraints, each scaled to a margin of 1."""
    pieces = []
    for matrix, owners, slots in family.constraints(block):
        margins = matrix.times(cone.direction)
        kept = np.flatnonzero(margins > cone.tie * matrix.row_norms())
        scaled = matrix.take(kept).scale_rows(1 / margins[kept])
        pieces.append(Constraints(scaled, owners[kept], slots[kept]))
    return block, pieces


def _held(
    family: Family, directions: list[Array], separated: tuple[Block, list[Constraints]]
) -> list[Block]:
    """Return a block's limit model for each direction."""
    block, pieces = separated
    owners, slots = (np.concatenate(own) for own in zip(*(one[1:] for one in pieces), strict=True))
    apart = np.hstack([one.matrix.times(np.array(directions)) > NO_MARGIN for one in pieces])
    return [family.limit(block, owners[own], slots[own]) for own in apart]


def _sums(
    family: Family, asked: dict[int, Array], information: bool, blocks: list[Block]
) -> tuple[Sums, ...]:
    return tuple(family.evaluate(blocks[k], at, information) for k, at in asked.items())


@dataclass
class _Guide:
    """Starts each search where the `last` one for a zero, or for a limit, ended.

    The rows of one level pull on the rest of the model much as those of another do.
    """

    edge: Edge
    # Its freed directions, its parameters, their distance along those, and its guide.
    last: dict[bool, tuple[Array, Array, float, Solve | None]] = field(default_factory=dict)

    @cached_property
    def _inverse(self) -> Solve:
        """Multiplication by the inverse of the limit model's information."""
        run = self.edge.run
        information, span = np.asarray(run.point.information), run.curvature.span
        if len(information) < WIDE or np.mean(information != 0) > SPARSE:
            return run.curvature.inverse().__matmul__
        span, across = sparse.csr_array(span), sparse.csr_array(span.T)
        factor = splu(sparse.csc_array(across @ compact(information) @ span), "MMD_AT_PLUS_A", 0)
        return lambda vectors: np.asarray(span @ factor.solve(across @ vectors))

    def profile(self, row: Array, freed: Array, critical: float) -> Steps[list[float]]:
        """Search for the best log-likelihood with a combination at zero, and then for its limit."""
        run, reach = self.edge.run, self.edge.reach
        freed = np.pad(freed, ((0, len(row) - len(freed)), (0, 0)))
        freed /= np.abs(freed.T * reach / 2).max(axis=1)
        search = Search(row, run.value, None, True, reach, run.diagonal)
        if self.edge.is_bounded:
            search = search._replace(span=extended(run.curvature.span, freed))
        zero = yield from self._reach(search, freed, self._near(self.edge.origin, freed))
        if zero is None or np.isnan(critical):
            return [zero.value if zero else np.nan, np.nan]
        end = yield from self._reach(search._replace(critical=critical), freed, zero.parameters)
        limit = float(row @ end.parameters) if end else np.nan
        return [zero.value, limit, np.inf * (row @ freed[:, 0])]

    def _near(self, target: Array, freed: Array) -> Array:
        """Move the estimate along the freed directions, as near to a target as they allow."""
        estimate = self.edge.run.parameters
        return np.asarray(estimate + freed @ np.linalg.lstsq(freed, target - estimate)[0])

    def _reach(self, search: Search, freed: Array, cold: Array) -> Steps[Point | None]:
        """Run a search, from the `cold` start only if no earlier one leads to the answer."""
        row, along, kind = search.row, freed.sum(axis=1), search.critical is None
        before, ended, distance, solve = self.last.get(kind, (freed[:, :0], cold, 0.0, None))
        if np.array_equal(before, freed):
            # The same rows return. The other parameters move as far, but in this row's direction.
            start, estimate = self._near(ended, freed), self.edge.run.parameters
            toward = solve(row) * np.sign(row @ along) if solve else 0 * row
            toward -= self._near(estimate + toward, freed) - estimate
            start -= toward * np.linalg.norm(ended - start) / max(np.linalg.norm(toward), TINY)
        elif before.shape[1] == freed.shape[1] == 1:
            start, solve = ended + along * (distance - row @ ended / (row @ along)), None
        else:
            start, solve = cold, None
        point = yield from self._possible(start, along)
        for _ in range(ROUNDS):
            if solve is None and point.information is None:
                solve = yield from self._bordered(point, freed)
            point, is_reached = yield from search.steps(point, solve, self.edge.likelihood.exact)
            if is_reached:
                distance = float(row @ point.parameters / (row @ along))
                # With the information at every step, a limit is best sought from its own zero.
                if kind or not self.edge.is_bounded:
                    self.last[kind] = freed, point.parameters, distance, solve
                return point
            if start is not cold:
                point = yield from self._possible(start := cold, along)
            solve = None
        self.last.pop(kind, None)
        return None

    def _possible(self, start: Array, along: Array) -> Steps[Point]:
        """Evaluate a start, further out along the cone if it makes the curves of a row cross."""
        for distance in RETREATS:
            point = yield self.edge.started(start + distance * along)
            if np.isfinite(point.value):
                break
        return point

    def _bordered(self, point: Point, freed: Array) -> Steps[Solve]:
        """Guess the inverse information: the limit model's, bordered by the freed directions."""
        border = np.empty_like(freed.T)
        for k, one in enumerate(freed.T):
            border[k] = (point.score - (yield point.parameters + NUDGE * one).score) / NUDGE
        own = Curvature(border @ freed).inverse()

        def solve(vectors: Array) -> Array:
            along = own @ (freed.T @ vectors)
            across = self._inverse(vectors - border.T @ along)
            return np.asarray(across + freed @ (along - own @ (border @ across)))

        return solve
