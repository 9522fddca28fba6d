"""The analysis model within the chains. It says how well each candidate explains its row's outcome.

It has the model's own schema and family, so interactions, curves, offsets, trials, links and
classes need no rule here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, Matrix, beside
from glmlogit.data.columns import Column
from glmlogit.engine.linalg import TINY
from glmlogit.families.binary import Binary
from glmlogit.families.conditional import Conditional, set_logliks
from glmlogit.families.multinomial import Multinomial
from glmlogit.imputation.groups import Groups
from glmlogit.imputation.regression import (
    Effect,
    Regression,
    linear_predictors,
    log_chances,
    row_logliks,
)
from glmlogit.imputation.sampling import WeightModel, drawn_weight_models
from glmlogit.imputation.stacks import Streams, by_chain, draw, stacked
from glmlogit.imputation.state import State
from glmlogit.imputation.targets import Target, as_predictors

# The gaps of a matched set are drawn in at most this many turns. Only in a large set do several
# share a turn, and there one row hardly changes the chances of another.
MOST_TURNS = 8
# A row's chance of being a case is kept this far from 0 and 1, so that its log-odds are finite.
SURE = 1e-12
# A fraction that the model predicts almost exactly counts as no more trials than this.
MOST_TRIALS = 1e4


class Analysis:
    """The model of the outcome, with the `helpers` as further predictors."""

    def __init__(
        self, state: State, helpers: Sequence[str], random: Streams, trunk: Analysis | None
    ) -> None:
        plan = state.plan
        assert plan.outcome is not None
        self.state, self.plan, self.helpers, self.random = state, plan, helpers, random
        self._rows = plan.block
        family = plan.outcome.family_in(plan.design.schema, plan.design.basis)
        if plan.weights.follow_outcome:
            # Only a logit keeps its form in a sample that was drawn by the outcome. Any offset is
            # among the helpers.
            self._rows = replace(plan.block, offset=None)
            family = Binary() if plan.outcome.has_event else Multinomial(family.n_classes)
        if trunk:
            self._rows = stacked(trunk._rows, plan.chains)
        self._weight_models: list[WeightModel] = []
        self._modified = self._columns_to_modify()
        effects, dense = self._effects(), state.matrix.dense
        groupings = enumerate(plan.groupings if effects else ())
        varying = ((one, state.varies((helpers, k), one, dense)) for k, one in groupings)
        self._averaged = [(one, own) for one, own in varying if one.can_estimate(own.sum())]
        self._means = self._group_means()
        self._more = sum(map(len, [self._modified, *state.further(helpers), *self._means]))
        family = family.widened(self._more)
        # Steep bounds between an ordinal model's curves would need a fit in stages.
        family, earlier = (*family.softened, family)[0], trunk.regression if trunk else None
        self.regression: Regression = Regression(family, effects, random, earlier)

    def _columns_to_modify(self) -> Array:
        """List the columns whose slopes may change with the sampling weights.

        They are those of the imputed variables. If the outcome is imputed, they are all but the
        intercept and the dummies of large factors.
        """
        plan = self.plan
        if not len(plan.weights.predictors):
            return np.zeros(0, np.intp)
        names = {target.name for target in plan.targets}
        columns = np.flatnonzero([not names.isdisjoint(own) for own in plan.design.reads])
        if any(target.is_outcome for target in plan.targets):
            return np.union1d(columns, plan.design.matrix.unpacked().dense_columns[1:])
        return columns

    def _with_products(self, design: Matrix, rows: Array | slice) -> Matrix:
        """Add to the design of some rows the products of those columns with the weights."""
        if not (count := len(self._modified)):
            return design
        places = np.full(design.width, -1)
        places[self._modified] = np.arange(count)
        columns = design.moved(places, count).to_array().T
        return beside(design, self.plan.weights.products(columns, rows))

    def _effects(self) -> list[Effect]:
        """List the model's own random effects, and an intercept for each of its other groupings.

        Clusters need one even where the analysis only adjusts its standard errors, or their rows
        would count as independent evidence. So do rows of counts, which may be overdispersed.
        """
        plan = self.plan
        if plan.block.groups is not None:
            return []
        effects, modelled = [], plan.design.schema.random_effects
        for k, (column, grouping, first) in enumerate(modelled):
            columns = slice(first, k + 1) if column.parts else None
            effects += [Effect(plan.random_groups[grouping], columns)] if grouping else []
        others = [one for one in plan.groupings if one not in plan.random_groups.values()]
        if plan.block.trials is not None:
            others.append(Groups.of("row", np.arange(plan.rows.n_rows)).stacked(plan.chains))
        return effects + list(map(Effect, others))

    def draw(self, unknown: Array) -> None:
        """Draw the parameters and the group effects, given the completed rows.

        The rows in `unknown` are those whose outcomes this model imputes, and are left out. They
        would only echo its last draw, and so hold a chain near its start for many cycles.
        """
        self._means = self._group_means()
        plan, block = self.plan, self._block()
        self.regression.draw(_without(block, unknown))
        self._weight_models = drawn_weight_models(plan.weights, block, self.random)
        if plan.outcome and plan.outcome.is_fraction:
            self._rows = self._as_trials(block)

    def _as_trials(self, block: Block) -> Block:
        """Count each fraction as so many trials that it varies as much as their share would.

        Its quasi-likelihood alone would take it for one trial, and so far too little evidence.
        """
        model, plain, share = self.regression, self.plan.block, self.state.response
        predictors = model.predictors(block, model.effects_in(slice(None)))
        rest, mean = model.family.class_probabilities(plain, predictors)
        variances = plain.weighted(np.array([mean * rest, (share - mean) ** 2]))
        expected, found = by_chain(variances, self.plan.chains).sum(axis=2)
        trials = (expected / found.clip(TINY)).clip(max=MOST_TRIALS).repeat(self.plan.rows.n_rows)
        return replace(plain, weights=plain.weighted(trials), counts=trials * plain.copies())

    def _group_means(self) -> list[Array]:
        """Return the groups' means of the predictors, which let a group's effect depend on them.

        A predictor often acts more strongly between groups than within them. With one slope for
        both, its imputed values would take the wrong one.
        """
        dense = self.state.matrix.dense
        return [one.means(dense[own]).take(one.codes, axis=1) for one, own in self._averaged]

    def group_intercepts(self) -> list[Array]:
        """Return what its groups add to each row's linear predictors, standardised."""
        if not self._means:
            return []
        model, size, means = self.regression, len(self.plan.block), np.concatenate(self._means)
        width = self.state.matrix.width + self._more
        only_means = Matrix(means, np.arange(width - len(means), width), (), width)
        values = [
            own * (effect.columns is None and effect.groups in self.plan.groupings)
            for effect, own in zip(model.effects, model.effects_in(slice(None)), strict=True)
        ]
        block = Block(only_means, np.zeros(size), random=self.state.slopes)
        added = model.predictors(block, values)[-model.dimensions :]
        return [as_predictors(Column("number", one), self.plan.chains) for one in added]

    def _block(self, rows: Array | slice = slice(None)) -> Block:
        """Return some rows as they are now."""
        state = self.state
        block = replace(
            self._rows, matrix=state.matrix, response=state.response, random=state.slopes
        ).take(rows)
        more = *state.further(self.helpers, rows), *(means[:, rows] for means in self._means)
        return replace(block, matrix=beside(self._with_products(block.matrix, rows), *more))

    def class_logliks(self, rows: Array) -> Array:
        """Return the log probability of each class of the outcome in some rows."""
        block, model = self._block(rows), self.regression
        return log_chances(model.family, block, model.predictors(block, model.effects_in(rows)))

    def turns(self, target: Target) -> list[Array]:
        """Split a target's missing units into batches, within which they are independent."""
        sets, everyone = self.plan.block.groups, np.arange(len(target.missing))
        if sets is None or target.unit is not None:
            return [everyone]
        sets = sets[target.missing]
        turns = (everyone - np.searchsorted(sets, sets)) % MOST_TURNS
        return [np.flatnonzero(turns == turn) for turn in np.unique(turns)]

    def choose(self, target: Target, units: Array, candidates: Array, priors: Array) -> Array:
        """Choose a value for each unit, by its log prior and the likelihood of the unit's rows.

        `candidates` has a column for each unit, and the present values in its first row.
        """
        if target.unit is not None:
            return self._choose_for_groups(target, target.unit, candidates, priors)
        model, donors = self.regression, target.examples[candidates]
        effects = model.effects_in(np.tile(units, len(candidates)))
        logliks = self._logliks(target, units, donors, effects)
        return np.asarray(
            candidates[drawn_rows(priors + logliks, self.random), np.arange(len(units))]
        )

    def _choose_for_groups(
        self, target: Target, groups: Groups, candidates: Array, priors: Array
    ) -> Array:
        """Choose each group's value together with its random intercept.

        The rows of a large group fix the sum of the two, so neither could move alone.
        """
        model, missing = self.regression, target.missing
        rows = np.flatnonzero(target.codes[groups.codes] < 0)
        owners = np.searchsorted(missing, groups.codes[rows])
        effects, proposed = model.effects_in(np.tile(rows, len(candidates))), {}
        for k, effect in enumerate(model.effects):
            if effect.groups is groups and effect.columns is None:
                proposed[k] = draw(self.random, "standard_normal", *candidates.shape)
                proposed[k][0] = model.values[k][missing]
                effects[k] = proposed[k][:, owners].ravel()
        logliks = self._logliks(target, rows, target.examples[candidates][:, owners], effects)
        totals = np.array([np.bincount(owners, one) for one in logliks])
        chosen = drawn_rows(priors + totals, self.random), np.arange(len(missing))
        for k, values in proposed.items():
            model.values[k][missing] = values[chosen]
        return np.asarray(candidates[chosen])

    def _logliks(
        self, target: Target, rows: Array, donors: Array, effects: Sequence[Array]
    ) -> Array:
        """Return the rows' log-likelihoods with each row of `donors`, the first being as they are.

        Only the columns that read the target are built for all candidates. The predictors are
        linear, so each moves by as much as it does with those columns alone.
        """
        model, count = self.regression, len(donors)
        family, block = model.family, self._candidates(target, rows, donors)
        current = self._block(rows)
        if isinstance(family, Conditional) and target.unit is None:
            # Given the rest of its set, a row is a case with odds in proportion to exp(η).
            # The offset carries each chain's own η, so that one call serves them all.
            whole = self._block()
            whole = replace(whole, offset=model.predictors(whole, [])[0])
            chances = (whole.response - family.residuals(whole, 0 * model.parameters[0])[1])[rows]
            present, family = logit(chances.clip(SURE, 1 - SURE))[None], Binary()
        else:
            present = model.predictors(current, model.effects_in(rows))
        parameters = np.tile(model.parameters, (count, 1))
        moved = linear_predictors(family, model.with_effects(block, effects), parameters)
        moved = moved.reshape(len(moved), count, len(rows))
        moved += present[:, None] - moved[:, :1]
        moved = moved.reshape(len(moved), -1)
        if isinstance(family, Conditional):
            logliks = set_logliks(block, moved[0]).reshape(count, len(rows))
        else:
            logliks = row_logliks(family, block, moved).reshape(count, len(rows))
        for weight_model in self._weight_models:
            found = weight_model.logliks(rows, current.matrix, block.matrix)
            # The rows of a group tend to share their weight, so together they count once.
            unit = target.unit
            logliks += found if unit is None else found / np.bincount(unit.codes)[unit.codes[rows]]
        return logliks

    def _candidates(self, target: Target, rows: Array, donors: Array) -> Block:
        """Return a copy of the rows for each candidate, with the columns that can differ."""
        plan, count = self.plan, len(donors)
        copies = np.tile(rows, count)
        columns, known = self.state.view(target.name, copies, donors.ravel())
        design = plan.design.part(target.name, columns, known)
        counts, sets = self._rows.counts, self._rows.groups
        return Block(
            replace(self._with_products(design, copies), width=design.width + self._more),
            self.state.response[copies],
            counts=None if counts is None else counts[copies],
            groups=None if sets is None else (sets[rows] * count + np.c_[:count]).ravel(),
            random=plan.design.slopes(columns, known),
        )


def _without(block: Block, rows: Array) -> Block:
    """Give some rows of a block no weight."""
    if not len(rows):
        return block
    counts = block.weighted(np.ones(len(block)))
    counts[rows] = 0
    return replace(block, weights=counts, counts=counts)


def drawn_rows(log_weights: Array, random: Streams, *count: int) -> Array:
    """Draw a row for each column, or a `count` of them, in proportion to the weights."""
    running = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
    thresholds = draw(random, "random", *count, running.shape[1]) * running[-1]
    return np.asarray((running[:-1] <= thresholds[..., None, :]).sum(axis=-2))
