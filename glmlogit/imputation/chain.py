"""Chains of imputations, in which each variable is drawn in turn given the rest.

A predictor is drawn from a model of it given the other predictors, times the likelihood of the
analysis model (Bartlett, Seaman, White and Carpenter, 2015). For a number, that product is sampled
by choosing among candidates from the first model by the second. One candidate is the present
value, which makes the choice exact for any number of candidates.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from glmlogit.blocks.block import Block
from glmlogit.blocks.matrix import Array, beside
from glmlogit.blocks.threads import in_order
from glmlogit.families.binary import Binary
from glmlogit.families.multinomial import Multinomial
from glmlogit.imputation.analysis import Analysis, drawn_rows
from glmlogit.imputation.matching import matched_candidates
from glmlogit.imputation.plan import Plan, has_classes
from glmlogit.imputation.regression import Effect, Regression, log_chances
from glmlogit.imputation.schedule import schedule
from glmlogit.imputation.stacks import Streams, by_chain
from glmlogit.imputation.state import State
from glmlogit.imputation.targets import Method, Target
from glmlogit.progress import progress
from glmlogit.records.figures import ImputedValues

# A single outcome favours one candidate over another only mildly. The outcomes of a whole group, or
# of many trials, need more candidates for one of them to fit.
CANDIDATES, MANY_CANDIDATES = 8, 24
SETTLING_CYCLES = 20
# Chains run on threads if the design has this many cells. Smaller ones are quicker in turn.
THREADED_CELLS = 2**16
# Chains are stacked up to this many rows and cells. Longer arrays are slower to allocate and read.
STACKED_ROWS, STACKED_CELLS = 10_000, 2**17


def run_chains(plan: Plan, seed: int) -> Iterator[tuple[Array, ImputedValues]]:
    """Yield for each target the rows that each chain copies into its gaps, and what it drew.

    The SD of small groups' effects takes many cycles to settle. So with groups, one chain does that
    first, and the others take over its models. They do not take over its values: those of a group
    with nothing observed change slowly, and would stay alike in all the imputations.
    """
    first, *seeds = np.random.SeedSequence(seed).spawn(plan.imputed.m + 1)
    trunk = None
    if plan.groupings or plan.block.trials is not None:
        trunk = _Sampler(plan, [np.random.default_rng(first)], None)
        for _ in progress(range(SETTLING_CYCLES), "Imputing groups"):
            trunk.cycle()
    cells = len(plan.block) * plan.wide.matrix.width
    most = max(min(STACKED_ROWS // len(plan.block), STACKED_CELLS // cells), 1)
    stacks = np.array_split(np.array(seeds), -(-len(seeds) // most))
    done = in_order(partial(_run_stack, plan, trunk), stacks, threaded=cells >= THREADED_CELLS)
    by_target = zip(*progress(done, "Imputing", len(stacks)), strict=True)
    for target, parts in zip(plan.targets, by_target, strict=True):
        donors, means = map(np.concatenate, zip(*parts, strict=True))
        observed, drawn = np.delete(target.shown, target.gaps), target.shown[donors]
        yield donors, ImputedValues(target.name, target.levels, observed, drawn, means)


def _run_stack(plan: Plan, trunk: _Sampler | None, seeds: Array) -> list[tuple[Array, Array]]:
    """Return for each target the chains' last donors, and the gaps' mean in each cycle."""
    plan = plan.stacked(len(seeds))
    sampler = _Sampler(plan, list(map(np.random.default_rng, seeds)), trunk)
    means, codes = [], sampler.state.codes
    for _ in range(plan.imputed.cycles):
        sampler.cycle()
        donors = [by_chain(one.donors(codes[one.name]), plan.chains) for one in plan.targets]
        means.append([t.shown[own].mean(1) for t, own in zip(plan.targets, donors, strict=True)])
    return list(zip(donors, np.moveaxis(np.array(means), 0, -1), strict=True))


class _Sampler:
    """The rows of a stack of chains, and their models, each of which starts from its last draw."""

    def __init__(self, plan: Plan, random: Streams, trunk: _Sampler | None) -> None:
        self.plan, self.random, self.trunk = plan, random, trunk
        self.state: State = State(plan, trunk.state if trunk else None)
        self.targets = [target for target in plan.targets if len(target.missing)]
        self.draws = list(schedule(plan.targets))
        self.class_models: dict[tuple[str, tuple[str, ...], bool], Regression] = {}
        self.start()
        needed = dict.fromkeys(t.helpers for t in self.draws if t.method is not Method.DIRECT)
        self.analyses: dict[tuple[str, ...], Analysis] = {
            one: Analysis(self.state, one, random, trunk.analyses[one] if trunk else None)
            for one in needed
        }

    @np.errstate(all="ignore")
    def start(self) -> None:
        """Draw each variable given only the outcome and the variables before it.

        That is nearly right already. Values taken at random would not be, and two variables that
        are missing together and closely related would keep each other near such a start.
        """
        for target in (target for target in self.plan.targets if not len(target.missing)):
            self.state.fill(target, target.missing)
        for position, target in enumerate(self.targets):
            self._draw_directly(target, [later.name for later in self.targets[position:]])

    @np.errstate(all="ignore")
    def cycle(self) -> None:
        """Draw the analysis model's parameters, and then every variable."""
        outcomes = {t.helpers: t.missing for t in self.draws if t.method is Method.OUTCOME}
        for helpers, analysis in self.analyses.items():
            analysis.draw(outcomes.get(helpers, np.zeros(0, np.intp)))
        for target in self.draws:
            if target.method is Method.DIRECT:
                self._draw_directly(target)
            elif target.method is Method.OUTCOME:
                self._draw_outcome(target)
            else:
                self._draw_predictor(target)

    def _draw_directly(self, target: Target, hidden: Collection[str] = ()) -> None:
        """Draw from a model of the observed values that has the outcome as a predictor."""
        block = self._block(target, hidden, is_direct=True)
        if target.decides is None:
            codes = self._sampled(target, block, 1, is_start=bool(hidden))[0]
        else:
            classes = self.state.response[target.missing].astype(np.intp)
            codes = self._values_in_classes(target, block, target.decides, classes)
        self.state.fill(target, codes)

    def _draw_outcome(self, target: Target) -> None:
        logliks = self.analyses[target.helpers].class_logliks(target.missing)
        classes = drawn_rows(logliks, self.random)
        _, spellings, class_of, _ = np.unique_all(self.state.response[target.examples])
        if self.plan.design.schema.formula.response.code:
            block = self._block(target, (), is_direct=True)
            self.state.fill(target, self._values_in_classes(target, block, class_of, classes))
        else:
            # Any one spelling of each class will do.
            self.state.fill(target, spellings[classes])

    def _values_in_classes(
        self, target: Target, block: Block, class_of: Array, classes: Array
    ) -> Array:
        """Draw a column that settles the outcome, so that its values give these `classes`.

        Each row takes the first candidate from the column's own model that is in its class, or
        else the value of any observed row of that class.
        """
        own, codes = by_chain(classes, self.plan.chains), by_chain(target.codes, self.plan.chains)
        observed, spare = codes[0, codes[0] >= 0], np.empty_like(own)
        for k, random in enumerate(self.random):
            for one in np.unique(own[k]):
                pool, rows = observed[class_of[observed] == one], own[k] == one
                spare[k, rows] = random.choice(pool, rows.sum())
        candidates = np.vstack([self._sampled(target, block, MANY_CANDIDATES), spare.ravel()])
        first = (class_of[candidates] == classes).argmax(axis=0)
        return np.asarray(candidates[first, np.arange(len(classes))])

    def _draw_predictor(self, target: Target) -> None:
        analysis, block = self.analyses[target.helpers], self._block(target, (), is_direct=False)
        if target.unit is None:
            block = replace(block, matrix=beside(block.matrix, *analysis.group_intercepts()))
        present = self.state.codes[target.name][target.missing]
        if target.numbers is None and target.unit is None:
            # Every class is a candidate, and the present one is there only for comparison.
            chances = self._class_logliks(target, block)
            others = np.broadcast_to(np.arange(len(chances))[:, None], chances.shape)
            priors = np.vstack([np.full(len(present), -np.inf), chances])
        else:
            is_single = target.unit is None and has_classes(self.plan.outcome, self.plan.block)
            count = CANDIDATES if is_single else MANY_CANDIDATES
            others = self._sampled(target, block, count - 1)
            priors = np.zeros((count, len(present)))
        candidates = np.vstack([present, others])
        for turn in analysis.turns(target):
            units = target.missing[turn]
            present[turn] = analysis.choose(target, units, candidates[:, turn], priors[:, turn])
            self.state.fill(target, present)

    def _block(self, target: Target, hidden: Collection[str], is_direct: bool) -> Block:
        """Return the units that a target's own model is fitted to."""
        design = self.state.predictors(target, hidden, is_direct)
        codes = self.state.codes[target.name]
        used = (target.codes >= 0) | (not is_direct)
        # A binary response is a share, and any other is a code.
        codes = codes * 1.0 if len(target.levels or ()) == 2 else codes
        counts = target.counts * used
        return Block(design, codes, None if (counts == 1).all() else counts, counts)

    def _sampled(self, target: Target, block: Block, count: int, is_start: bool = False) -> Array:
        """Draw some values for each missing unit from the target's own model."""
        if target.numbers is not None:
            own = target.numbers, block, target.groupings, target.missing
            return matched_candidates(*own, count, self.random)
        return drawn_rows(self._class_logliks(target, block, is_start), self.random, count)

    def _class_logliks(self, target: Target, block: Block, is_start: bool = False) -> Array:
        """Return each class's log probability in the missing units, with newly drawn parameters."""
        # At the start a variable has other predictors, and so another model.
        if (key := (target.name, target.helpers, is_start)) not in self.class_models:
            classes = len(target.examples)
            family = Binary() if classes == 2 else Multinomial(classes)
            effects = list(map(Effect, target.groupings))
            earlier = self.trunk.class_models[key] if self.trunk else None
            self.class_models[key] = Regression(family, effects, self.random, earlier)
        model, gaps = self.class_models[key], block.take(target.missing)
        model.draw(block)
        predictors = model.predictors(gaps, model.effects_in(target.missing))
        return log_chances(model.family, gaps, predictors)
