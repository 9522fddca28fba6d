"""The one axis along which the classes of a fit lie furthest apart."""

import numpy as np

from glmlogit.blocks.matrix import Array
from glmlogit.diagnostics.separation import describe_separation, separated_rows
from glmlogit.estimators.fit import Fit, need
from glmlogit.families.binary import single_trials
from glmlogit.records.figures import Overlap


def overlap(fit: Fit) -> Overlap:
    """Place each row on that axis. With several outcomes, it is that of the one furthest out."""
    block = need(fit.dataset, "plot.separation()").in_memory("plot.separation()")[1]
    limit = need(fit.supremum, "plot.separation()").limit
    verdict, layout = describe_separation(fit), fit.layout
    direction = verdict.direction
    weights = (fit.estimate.finite if direction is None else direction.to_numpy()) * layout.slopes
    columns, candidates = fit.recipe.outcome.family.columns(block.matrix.width), []
    for outcome in layout.outcomes:
        own = np.flatnonzero([p.outcome == outcome for p in layout.parameters] * weights)
        coefficients = np.bincount(columns[own], weights[own], block.matrix.width) * 1.0
        candidates.append((np.ptp(block.matrix.times(coefficients)), outcome, own, coefficients))
    _, outcome, own, coefficients = max(candidates, key=lambda candidate: candidate[0])
    places = block.matrix.times(coefficients if len(own) != 1 else np.sign(coefficients) ** 2)
    if block.groups is not None:
        starts = block.set_starts()
        cases = np.add.reduceat(np.array([places * block.response, block.response]), starts, axis=1)
        places = places - np.repeat(cases[0] / cases[1], np.diff(starts, append=len(block)))
    separated: Array = np.zeros(len(block), bool)
    if limit.cone is not None:
        separated = separated_rows(limit.likelihood)
    units, owners = single_trials(block)
    involved = tuple(layout.parameters[k] for k in own)
    classes = units.response.astype(int)
    return Overlap(verdict.kind, involved, outcome, places[owners], classes, separated[owners])
