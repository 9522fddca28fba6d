"""A factor of many levels stays sparse, and must give what its dense dummies would."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax, xlogy
from support import close, quietly, same_fit, simulated

from glmlogit import InferenceWarning, clogit, logit, ologit
from glmlogit.blocks.matrix import Indicator, Matrix
from glmlogit.blocks.sparse import MANY_LEVELS
from glmlogit.estimators.maximum import Maximum

LEVELS = MANY_LEVELS + 6
DUMMIES = [f"f{k}" for k in range(1, LEVELS)]


def levelled(rows=1400):
    frame = simulated(1, rows)
    frame["f"] = np.random.default_rng(0).permutation(rows) % LEVELS
    return frame.join(pd.get_dummies(frame.f, "f", "", dtype=float))


@pytest.mark.parametrize("levels", [4, 20])
def test_indicators_that_share_columns(levels):
    random, each = np.random.default_rng(0), np.arange(50)
    codes, values = random.integers(0, levels, (2, 50)), random.normal(size=(2, 50)) * [[9], [1]]
    values[1, codes[0] == codes[1]] = 0
    x, columns, rows = random.normal(size=50), np.r_[-1, 1:levels], np.zeros((50, levels))
    np.add.at(rows, (each, codes), values)
    rows[:, 0], weights = x, random.random(50)
    parts = tuple(Indicator(own, columns, value) for own, value in zip(codes, values, strict=True))
    matrix = Matrix(x[None], np.array([0]), parts, levels)
    for one in (matrix, matrix.unpacked()):
        close(one.to_array(), rows)
        close(one.transposed_times(weights), weights @ rows)
        close(one.gram(weights), rows.T * weights @ rows)
        close(one.row_norms(), np.linalg.norm(rows, axis=1))
        assert (one.extent()[1] >= rows.max(axis=0)).all()
        used, own = next(one.occupied_by(np.array([50])))
        close(own, rows[:, used])


@pytest.mark.parametrize("term", ["C(f)", "z:C(f)"])
def test_matched_sets_against_every_choice_of_cases(term):
    frame = levelled(2100).assign(w=lambda f: 1 + f.set % 3, z=lambda f: 1000 * f.z)
    result = clogit(f"y ~ {term} + x", frame, groups="set", freq_weights="w").fit()
    dummies = frame[DUMMIES] if term == "C(f)" else frame[["f0", *DUMMIES]].mul(frame.z, axis=0)
    design = np.c_[dummies, frame.x] if term == "C(f)" else np.c_[frame.x, dummies]
    at, loglik, score, information = result.params.to_numpy(), 0, 0, 0
    for rows, y, weight in zip(
        design.reshape(-1, 5, len(at)), frame.y.to_numpy().reshape(-1, 5), frame.w[::5], strict=True
    ):
        sums = np.array([rows[list(one)].sum(axis=0) for one in combinations(range(5), y.sum())])
        chances = softmax(sums @ at)
        centred = sums - chances @ sums
        loglik += weight * (y @ rows @ at - logsumexp(sums @ at))
        score += weight * (y @ rows - chances @ sums)
        information += weight * centred.T * chances @ centred
    close(result.llf, loglik)
    close(score * result.bse, 0, atol=1e-8)
    close(result.bse, np.sqrt(np.linalg.inv(information).diagonal()), 1e-7)


def test_matched_sets_with_an_empty_level_a_matching_factor_or_a_penalty():
    frame = levelled().assign(y=lambda f: f.y * (f.f != 7), m=lambda f: f.set % LEVELS)
    terms = "C(f) + x", " + ".join([*DUMMIES, "x"])
    with quietly():
        models = [clogit(f"y ~ {own}", frame, groups="set") for own in terms]
        coded, plain = (model.fit() for model in models)
        matched = clogit("y ~ x + C(m)", frame, groups="set").fit()
    assert coded.params.iloc[6] == -np.inf
    same_fit(coded, plain)
    close(coded.conf_int(), plain.conf_int(), 1e-5)
    close(coded.predict(), plain.predict())
    close(*(model.fit_regularized(alpha=0.002).params for model in models), atol=1e-6)
    assert matched.params[1:].isna().all()
    close(matched.params["x"], clogit("y ~ x", frame, groups="set").fit().params)


def test_slopes_by_a_matching_factor_do_not_depend_on_the_origin():
    frame = levelled().assign(x=lambda f: np.round(8 * f.x), m=lambda f: f.set % LEVELS)
    with quietly():
        plain, moved = (
            clogit("y ~ x:C(m)", frame.assign(x=frame.x + shift), groups="set").fit()
            for shift in (0, 1.7e9)
        )
    same_fit(moved, plain, 1e-7)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (logit, "y ~ (1 | set)"),
        (logit, "y ~ (1 | set) + (1 | ward)"),
        (logit, "y ~ (x | ward)"),
        (ologit, "grade ~ (1 | ward)"),
    ],
)
def test_random_effects(model, formula):
    frame = levelled().assign(ward=lambda f: f.set // 5)
    random = np.random.default_rng(2)
    latent = random.normal(size=280)[frame.set] + random.logistic(size=len(frame))
    latent += random.normal(size=56)[frame.ward] + random.normal(size=56)[frame.ward] * frame.x
    frame = frame.assign(y=(latent > 0) * 1, grade=np.digitize(latent, [-1, 1]))
    coded, plain = (
        model(f"{formula} + x + {own}", frame).fit() for own in ("C(f)", " + ".join(DUMMIES))
    )
    same_fit(coded, plain, 1e-7)
    close(coded.conf_int(), plain.conf_int(), 1e-6)


@pytest.mark.parametrize("levels", [20, 150])
def test_a_slope_for_each_cutpoint_where_many_curves_touch(levels):
    """The model is saturated, so each cumulative logit is that of the level's own counts."""
    counts = np.random.default_rng(0).integers(20, 60, (levels, 4))
    counts[0], counts[1::2, 1], counts[2::4, 2] = 1, 0, 0
    level, y = np.nonzero(counts)
    frame = pd.DataFrame({"f": level, "y": y, "n": counts[level, y]})
    with pytest.warns(InferenceWarning, match="curves touch"):
        result = ologit("y ~ C(f)", frame, nominal="f", freq_weights="n").fit()
    assert result.converged
    below = counts.cumsum(axis=1)[:, :-1]
    above = counts.sum(axis=1, keepdims=True) - below
    logits, variances = np.log(above / below), 1 / above + 1 / below
    close(result.params, np.vstack([logits[0], logits[1:] - logits[0]]).T.ravel(), atol=1e-7)
    variances[1:] += variances[0]
    # The errors of a level whose curves touch also allow for one observation between them.
    errors, is_full = result.bse.to_numpy().reshape(3, -1).T, counts.all(axis=1)
    close(errors[is_full], np.sqrt(variances[is_full]), 1e-8)
    close(errors, np.sqrt(variances), 0.01)


@pytest.mark.parametrize("random_term", ["", "+ (1 | site)"])
def test_a_nominal_factor_beside_shared_terms(random_term):
    frame = levelled().assign(z=lambda f: f.z + 2000, k=lambda f: f.site % 11)
    with quietly():
        coded, plain = (
            ologit(f"grade ~ C(k) + x + z + {own} {random_term}", frame, nominal=nominal).fit()
            for own, nominal in (("C(f)", "f"), (" + ".join(DUMMIES), DUMMIES))
        )
        close(*(one.predict_interval().select_dtypes(float) for one in (coded, plain)), atol=1e-6)
    assert coded.converged
    same_fit(coded, plain, 1e-6)


@pytest.mark.parametrize("method", [(), ("firth",)])
@pytest.mark.parametrize(
    "options", [{"correlation": "exchangeable"}, {"correlation": "ar1", "time": "t"}]
)
def test_gee_with_small_and_large_clusters_and_an_empty_level(options, method):
    frame, sizes = levelled(), [*[1, 3, 4, 6, 6] * 60, 40, 60, 100]
    random, g = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    latent = frame.x + random.normal(size=len(sizes))[g] + random.logistic(size=len(g))
    frame = frame.assign(g=g, t=np.arange(len(g)), y=(latent > 0) & (frame.f != 7), k=g % 11)
    with quietly():
        coded, plain = (
            logit(f"y ~ C(k) + x + {own}", frame, cluster="g", **options).fit(*method)
            for own in ("C(f)", " + ".join(DUMMIES))
        )
    close(coded.params, plain.params, 1e-6)
    close(coded.conf_int(), plain.conf_int(), 1e-6)


@pytest.mark.parametrize("reference", [[3, 2, 0, 0], [12, 1, 0, 0]])
def test_infinite_nominal_limits_need_no_new_check_of_separation(reference, monkeypatch):
    """The model is saturated, so each profile is that of two levels' counts."""
    counts = np.array([reference, [2, 2, 2, 1], [4, 5, 2, 2], [3, 6, 0, 2], [10, 2, 3, 1]])
    level, y = np.nonzero(counts)
    frame = pd.DataFrame({"f": level, "y": y, "n": counts[level, y]})
    with quietly():
        result = ologit("y ~ C(f)", frame, nominal="f", freq_weights="n").fit()
    monkeypatch.delattr(Maximum, "holding")
    lowest = result.conf_int().iloc[:, 0].to_numpy().reshape(3, -1)

    def drop(pair, cut, difference):
        def loss(free):
            # The logits fall from each cutpoint to the next.
            logits = -np.cumsum(np.c_[[0, 0], free[1:].reshape(2, 2)], axis=1)
            logits += [[free[0]], [free[0] + difference]] - logits[:, [cut]]
            chances = -np.diff(expit(logits), prepend=1, append=0)
            return xlogy(pair, pair / pair.sum(axis=1)[:, None] / chances.clip(1e-300)).sum()

        bounds = [(None, None), *[(0, None)] * 4]
        return minimize(loss, np.ones(5), method="SLSQP", bounds=bounds, tol=1e-12).fun

    for cut in (1, 2):
        # The limit of an infinite estimate is where the likelihood has fallen to 5% of its best.
        drops = [drop(counts[[0, k]], cut, lowest[cut, k]) for k in range(1, len(counts))]
        close(drops, -np.log(0.05), 1e-5)


def test_the_score_of_nested_groups_without_their_information():
    frame = levelled().assign(ward=lambda f: f.set // 5)
    with quietly():
        likelihood = (
            logit("y ~ x + C(f) + (1 | set) + (1 | ward)", frame).fit()._fit.likelihood.likelihood
        )
    at = np.append(np.random.default_rng(0).normal(0, 0.2, LEVELS + 1), [1.5, 0.8])
    steps = 1e-4 * np.eye(len(at))[[0, 1, 9, -2, -1]]
    rises = [
        np.subtract(*(likelihood.evaluate(at + s, False).value for s in (h, -h))) for h in steps
    ]
    close(steps @ likelihood.evaluate(at, False).score, np.divide(rises, 2), 1e-4)
