"""The intervals of a mixed model, against dense matrices, brute force and the linear model."""

from functools import cache, cached_property
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from scipy.special import expit
from support import close, quietly
from textbook import LIMITS, derivative, interval

from glmlogit import logit

TERMS = {1: "(1 | site)", 2: "(1 + x | site)"}


def uneven_sites(groups):
    """Four counts for each site, whose trials differ twentyfold between sites."""
    random, site = np.random.default_rng(4), np.arange(groups).repeat(4)
    x, effects = random.normal(0.3, 0.8, len(site)), random.normal(size=(2, groups))
    linear = -0.5 + 0.5 * (site % 2) + 0.9 * effects[0, site]
    linear += (0.5 + 0.3 * effects[0, site] + 0.7 * effects[1, site]) * x
    n = np.array([1, 2, 20, 4, 12])[site % 5]
    y = random.binomial(n, expit(linear))
    return pd.DataFrame({"site": site, "x": x, "t": site % 2, "n": n, "y": y})


class Dense:
    """A mixed model of `uneven_sites`, at the estimates of a fit.

    Its parameters are three coefficients, the logarithm of each SD, and Fisher's z of any
    correlation.
    """

    def __init__(self, frame, result, effects):
        self.frame, self.result, self.effects = frame, result, effects
        self.site, self.y, self.n = frame[["site", "y", "n"]].to_numpy().T
        self.X = np.column_stack([np.ones(len(frame)), frame.x, frame.t])
        self.Z = self.X[:, :effects]
        found = result.random_effects.estimate.to_numpy()[:-2]
        self.best = np.r_[result.params, np.log(found[:2]), np.arctanh(found[2:])]
        axes = np.meshgrid(*[np.arange(-6, 6.01, 0.05 if effects == 1 else 0.2)] * effects)
        self.nodes = np.reshape(axes, (effects, -1))
        self.masses = special.softmax(-(self.nodes**2).sum(axis=0) / 2)

    def between(self, at):
        sds = np.exp(at[3:5])
        return np.outer(sds, sds) * np.where(np.eye(self.effects), 1, np.tanh(at[-1]))

    def at_nodes(self, at):
        shifts = self.Z @ np.linalg.cholesky(self.between(at)) @ self.nodes
        return (self.X @ at[:3])[:, None] + shifts

    def loglik(self, at):
        linear = self.at_nodes(at)
        rows = self.y[:, None] * linear - self.n[:, None] * np.log1p(np.exp(linear))
        return np.log(np.exp(rows.reshape(-1, 4, len(self.masses)).sum(1)) @ self.masses).sum()

    @cached_property
    def covariance(self):
        curvature = derivative(lambda at: derivative(self.loglik, at, 1e-3), self.best, 1e-3)
        return np.linalg.inv(-curvature)

    def posterior(self, at):
        """Return each site's likeliest effects, and the inverse curvature there."""
        precision, Z = np.linalg.inv(self.between(at)), self.Z.reshape(-1, 4, self.effects)
        modes = np.zeros((len(Z), self.effects))
        for _ in range(60):
            risk = expit(self.within(at, modes))
            score = np.einsum("gra,gr->ga", Z, (self.y - self.n * risk).reshape(-1, 4))
            weights = (self.n * risk * (1 - risk)).reshape(-1, 4)
            spreads = np.linalg.inv(np.einsum("gra,gr,grb->gab", Z, weights, Z) + precision)
            modes += np.einsum("gab,gb->ga", spreads, score - modes @ precision).clip(-0.5, 0.5)
        return modes, spreads

    def within(self, at, modes):
        return self.X @ at[:3] + (self.Z * modes[self.site]).sum(axis=1)

    @cached_property
    def few_groups(self):
        """The linear model's covariance, its bias and derivatives, and the covariance of Σ."""
        risk = expit(self.within(self.best, self.posterior(self.best)[0]))
        X, Z, together = self.X, self.Z, self.site == self.site[:, None]
        V = np.diag(1 / (self.n * risk * (1 - risk)))
        inverse = np.linalg.inv(V + together * (Z @ self.between(self.best) @ Z.T))
        phi = np.linalg.inv(X.T @ inverse @ X)
        projection = inverse - inverse @ X @ phi @ X.T @ inverse
        changes = [
            together * (np.outer(Z[:, a], Z[:, b]) + np.outer(Z[:, b], Z[:, a]))
            for a, b in zip(*np.tril_indices(self.effects), strict=True)
        ]
        W = np.linalg.inv(
            [[np.trace(projection @ j @ projection @ k) / 2 for k in changes] for j in changes]
        )
        P = np.array([X.T @ inverse @ j @ inverse @ X for j in changes])
        Q = np.array(
            [[X.T @ inverse @ j @ inverse @ k @ inverse @ X for k in changes] for j in changes]
        )
        slopes = phi @ P @ phi
        restricted_step = W @ [np.trace(phi @ one) / 2 for one in P]
        kenward_roger = 2 * phi @ np.tensordot(W, Q - P[:, None] @ phi @ P) @ phi
        return phi, np.tensordot(restricted_step, slopes, 1) + kenward_roger, slopes, W

    def inflation_and_df(self, row):
        phi, bias, slopes, W = self.few_groups
        variance, gradient = row @ phi @ row, row @ slopes @ row
        most = self.n.sum() - len(self.best)
        df = min(2 * variance**2 / (gradient @ W @ gradient), most)
        return 1 + row @ bias @ row / variance, df

    def critical(self, rows):
        """Return how many standard errors a 95% interval reaches."""
        inflation, df = np.transpose([self.inflation_and_df(row[:3]) for row in rows])
        return np.sqrt(inflation) * stats.t.isf(0.025, df)

    def delta(self, function, own=0):
        """Return the values, errors and limits of a function, with a variance of its `own`."""
        values, rows = function(self.best), derivative(function, self.best)
        errors = np.sqrt(np.diag(rows @ self.covariance @ rows.T) + own)
        return values, errors, values[:, None] + np.outer(self.critical(rows) * errors, [-1, 1])


@cache
def dense(effects):
    frame = uneven_sites(14)
    # Without the slope these counts are overdispersed, but the formulas are those of one term.
    with quietly(), mock.patch("glmlogit.estimators.mixed.SUSPECT", 0):
        result = logit(f"y ~ x + t + {TERMS[effects]}", frame, trials="n").fit()
    return Dense(frame, result, effects)


@pytest.mark.parametrize("effects", TERMS)
def test_coefficients_get_a_restricted_step_and_kenward_and_rogers_term(effects):
    model = dense(effects)
    table, critical = model.result.coefficients(), model.critical(np.eye(3))
    close(table.std_error, np.sqrt(model.covariance.diagonal()[:3]), 1e-4)
    close(stats.t.isf(0.025, table.df), critical, 1e-5)
    close((table.conf_high - table.estimate) / table.std_error, critical, 1e-5)


def test_a_likelihood_ratio_of_uneven_groups_has_the_p_value_of_f():
    model = dense(1)
    larger, smaller = (
        logit(f"y ~ {terms} + (1 | site)", model.frame, trials="n").fit(cov_type="model")
        for terms in ("x + t", "x")
    )
    inflation, df = model.inflation_and_df(np.array([0, 0, 1]))
    statistic = df * np.expm1(2 * (larger.llf - smaller.llf) / (inflation * df))
    p_value = stats.f.sf(statistic, 1, df)
    found = model.result.anova().loc["t", ["statistic", "p_value"]]
    close(found, [stats.chi2.isf(p_value, 1), p_value], 1e-5)


@pytest.mark.parametrize("effects", TERMS)
def test_group_effects_have_booth_and_hoberts_error(effects):
    model = dense(effects)
    own = model.posterior(model.best)[1].diagonal(0, 1, 2).ravel()
    expected = model.delta(lambda at: model.posterior(at)[0].ravel(), own)
    table = model.result.group_effects()
    close(table[["estimate", "std_error", *LIMITS]], np.column_stack(expected), 1e-4, 1e-4)


def check_risks(table, log_odds, errors, limits):
    close(special.logit(table.estimate), log_odds, 1e-6, 1e-6)
    close(table.std_error / (table.estimate * (1 - table.estimate)), errors, 1e-4)
    close(special.logit(table[LIMITS]), limits, 1e-4, 1e-4)


@pytest.mark.parametrize("effects", TERMS)
def test_a_risk_in_a_known_group_has_the_variance_of_its_effects(effects):
    model = dense(effects)
    spreads = model.posterior(model.best)[1][model.site]
    own = np.einsum("na,nab,nb->n", model.Z, spreads, model.Z)
    expected = model.delta(lambda at: model.within(at, model.posterior(at)[0]), own)
    check_risks(model.result.predict_interval(), *expected)


@pytest.mark.parametrize("effects", TERMS)
def test_a_risk_averaged_over_groups_has_the_delta_methods_interval(effects):
    model = dense(effects)
    expected = model.delta(lambda at: special.logit(expit(model.at_nodes(at)) @ model.masses))
    check_risks(model.result.predict_interval(average=True), *expected)


def test_a_random_slope_is_tested_on_one_and_two_degrees_of_freedom():
    larger, smaller = dense(2), dense(1)
    statistic = 2 * (larger.loglik(larger.best) - smaller.loglik(smaller.best))
    found = larger.result.random_effects.loc["sd(x)"]
    close(found.statistic, statistic, 1e-6)
    close(found.p_value, stats.chi2.sf(statistic, [1, 2]).mean(), 1e-4, 0)


@pytest.mark.parametrize("effects", TERMS)
def test_pooled_components_of_frames_that_almost_agree_have_95_percent_wald_limits(effects):
    """Almost nothing is missing, so the df lie between about the number of groups and infinity."""
    frame = uneven_sites(40)
    frames = [frame.assign(x=frame.x + 1e-4 * k * (frame.index == 0)) for k in (-1, 0, 1)]
    result = logit(f"y ~ x + t + {TERMS[effects]}", frames, trials="n").fit(cov_type="model")
    model, limits = Dense(frame, result, effects), result.random_effects[LIMITS].to_numpy()[:-2]
    limits = np.vstack([np.log(limits[:2]), np.arctanh(limits[2:])])
    close(limits.mean(axis=1), model.best[3:], 1e-8)
    critical = (limits[:, 1] - model.best[3:]) / np.sqrt(model.covariance.diagonal()[3:])
    assert (stats.norm.isf(0.025) < critical).all() and (critical < stats.t.isf(0.025, 35)).all()


@pytest.fixture(scope="module")
def arms():
    """Twelve sites in three arms, so large that their log-odds follow a linear model."""
    events = np.array([41, 52, 47, 58, 44, 55, 61, 49, 57, 64, 59, 68]) * 10_000
    frame = pd.DataFrame({"site": range(12), "arm": np.repeat(list("abc"), 4), "y": events})
    result = logit("y ~ arm + (1 | site)", frame.assign(n=10**6), trials="n").fit()
    return result, special.logit(events / 10**6).reshape(3, 4)


def test_large_groups_get_the_analysis_of_variance_of_their_log_odds(arms):
    result, log_odds = arms
    exact, wald = stats.f_oneway(*log_odds), result.wald_test("arm")
    close(
        result.anova().loc["arm", ["statistic", "df", "p_value"]],
        [stats.chi2.isf(exact.pvalue, 2), 2, exact.pvalue],
        1e-3,
    )
    # Wald's test keeps the ML variance, and takes the df at which it rejects when F does.
    close(wald.statistic, exact.statistic * 12 / 9, 1e-3)
    close(stats.f.isf(0.05, 2, wald.df_denominator), stats.f.isf(0.05, 2, 9) * 12 / 9, 1e-3)


def test_the_sd_of_large_groups_has_the_restricted_profile_of_a_linear_model(arms):
    result, log_odds = arms
    squares = 4 * log_odds.var(axis=1).sum()
    top = np.sqrt(squares / 9)

    def excess(sd):
        return 9 * (2 * np.log(sd / top) + (top / sd) ** 2 - 1) - stats.chi2.isf(0.05, 1)

    limits = [optimize.brentq(excess, top, end) for end in (top / 10, top * 10)]
    close(result.random_effects.loc["sd(Intercept)", LIMITS], limits, 1e-3)


def test_without_the_allowance_group_effects_have_normal_limits_at_any_level():
    model = dense(1)
    result = logit("y ~ x + t + (1 | site)", model.frame, trials="n").fit(cov_type="model")
    own = model.posterior(model.best)[1].ravel()
    values, errors, _ = model.delta(lambda at: model.posterior(at)[0].ravel(), own)
    close(result.group_effects(0.2)[LIMITS], interval(values, errors, alpha=0.2), 1e-4, 1e-4)


def test_the_limits_of_a_slopes_sd_are_in_the_units_of_its_column():
    model, names = dense(2), ["estimate", *LIMITS]
    with quietly():
        tenfold = logit(f"y ~ x + t + {TERMS[2]}", model.frame.eval("x = 10 * x"), trials="n").fit()
    expected = model.result.random_effects.loc["sd(x)", names] / 10
    close(tenfold.random_effects.loc["sd(x)", names], expected, 1e-4)
