"""CR2, its degrees of freedom and its joint test, from dense matrices and docs/algorithm.md."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from scipy.special import expit, softmax
from support import close, quietly
from textbook import interval

from glmlogit import logit, mnlogit

SIZES = [12, 14, 16, 20, 24, 30, 40, 60, 90, 150]


def sites(sd, sizes=SIZES):
    """Rows of uneven sites, whose log-odds differ by this SD."""
    random, site = np.random.default_rng(1), np.arange(len(sizes)).repeat(sizes)
    x, z = random.normal(size=(2, len(site)))
    linear = 0.5 * x + sd * random.normal(size=len(sizes))[site]
    grade = np.digitize(linear + random.logistic(size=len(site)), [-0.7, 0.7])
    return pd.DataFrame(
        {"site": site, "x": x, "z": z, "t": site % 2, "grade": grade, "y": 1 * (grade > 1)}
    )


class Dense:
    """CR2 of a binary or multinomial logit, at the estimates of a fit."""

    def __init__(self, result, frame, response, columns, clusters):
        X = np.column_stack([np.ones(len(frame)), frame[columns]])
        beta = result.params.to_numpy().reshape(-1, X.shape[1])
        risks = softmax(np.pad(X @ beta.T, [(0, 0), (1, 0)]), axis=1)[:, 1:]
        residuals = np.eye(len(beta) + 1)[frame[response], 1:] - risks
        weights = risks[:, :, None] * (np.eye(len(beta)) - risks[:, None])
        members, size = pd.get_dummies(clusters).to_numpy(float), beta.size
        self.scores = members.T @ np.einsum("nk,na->nka", residuals, X).reshape(-1, size)
        each = np.einsum("nkl,na,nb->nkalb", weights, X, X).reshape(-1, size, size)
        self.informations = np.tensordot(members.T, each, 1)
        self.bread = np.linalg.inv(self.informations.sum(axis=0))
        root = np.linalg.cholesky(self.bread)
        spare, turns = np.linalg.eigh(np.eye(size) - root.T @ self.informations @ root)
        self.enlargements = (
            np.linalg.inv(root.T) @ (turns / np.sqrt(spare[:, None])) @ turns.mT @ root.T
        )
        self.adjusted = np.einsum("gab,gb->ga", self.enlargements, self.scores)
        self.meat = self.adjusted.T @ self.adjusted
        self.covariance = self.bread @ self.meat @ self.bread
        self.intercepts = np.eye(size)[:, :: X.shape[1]]

    def heterogeneity(self):
        """Return Σ, and the sum that its moment estimate comes from.

        Σ is a multiple of the inverse information on the k intercepts. Along them, a cluster's
        squared score over its share of that information has the mean 1 and the variance 2/k if
        Σ is 0, and otherwise a mean that is higher by the multiple times the share over k.
        """
        pick, k = self.intercepts, self.intercepts.shape[1]
        shape = pick @ np.linalg.inv(pick.T @ self.informations.sum(axis=0) @ pick) @ pick.T
        shares = np.trace(self.informations @ shape, axis1=1, axis2=2)
        excess = (np.diag(self.adjusted @ shape @ self.adjusted.T) / shares - 1).sum()
        error = np.sqrt(len(shares) * 2 / k)
        return shape * (max(excess, 0) + error) / (shares.sum() / k), excess

    def parts(self, rows):
        """Return the covariance of the clusters' parts, by cluster, row, cluster and row."""
        own, count = self.informations, len(self.informations)
        true = linalg.block_diag(*(own + own @ self.heterogeneity()[0] @ own))
        fitting = np.eye(len(true)) - np.tile(np.vstack(own @ self.bread), count)
        parts = linalg.block_diag(*(rows @ self.bread @ self.enlargements)) @ fitting
        return (parts @ true @ parts.T).reshape((count, len(rows)) * 2)

    def df(self, rows):
        each = np.einsum("gaha->agh", self.parts(rows))
        return np.trace(each, axis1=1, axis2=2) ** 2 / (each**2).sum(axis=(1, 2))

    def wishart_df(self, rows):
        mean = np.einsum("gagb->ab", self.parts(rows))
        parts = self.parts(np.linalg.solve(np.linalg.cholesky(mean), rows))
        spread = np.einsum("gaha,gbhb->", parts, parts) + np.einsum("gahb,gbha->", parts, parts)
        return len(rows) * (len(rows) + 1) / spread


def fitted(frame, columns, response="y", cluster="site"):
    model = logit if response == "y" else mnlogit
    with quietly():
        return model(f"{response} ~ {' + '.join(columns)}", frame, cluster=cluster).fit()


@pytest.mark.parametrize("response", ["y", "grade"])
@pytest.mark.parametrize("sd", [0, 1])
def test_the_df_take_the_heterogeneity_raised_by_its_standard_error(sd, response):
    frame = sites(sd)
    result = fitted(frame, ["x", "t"], response)
    model = Dense(result, frame, response, ["x", "t"], frame.site)
    assert (model.heterogeneity()[1] > 0) == (sd > 0)
    df = model.df(np.eye(len(result.params)))
    close(result.cov_params(), model.covariance, 1e-7)
    close(result.coefficients().df, df, 1e-7)
    errors = np.sqrt(model.covariance.diagonal())
    close(result.conf_int(), interval(result.params, errors, df), 1e-7)


def check_joint_test(result, model, rows):
    count, distances, eta = len(rows), rows @ result.params, model.wishart_df(rows)
    eta += (count - 1) * (1 - eta / (len(model.scores) - 1)) / 2
    hotelling = distances @ np.linalg.solve(rows @ model.covariance @ rows.T, distances)
    statistic, df = hotelling * (eta - count + 1) / (eta * count), eta - count + 1
    test = result.wald_test(rows)
    close(
        [test.statistic, test.df, test.df_denominator, test.p_value],
        [statistic, count, df, stats.f.sf(statistic, count, df)],
        1e-6,
    )


@pytest.mark.parametrize(("response", "count"), [("y", 1), ("y", 2), ("y", 3), ("grade", 3)])
def test_a_joint_test_moves_the_wishart_df_half_way_toward_the_rank(response, count):
    frame, columns = sites(1), ["x", "z", "t"]
    result = fitted(frame, columns, response)
    model = Dense(result, frame, response, columns, frame.site)
    check_joint_test(result, model, np.eye(len(result.params))[-count:])


def test_a_model_of_over_thirty_parameters_has_the_same_formulas():
    frame, columns = sites(1, 2 * np.array(SIZES)), [f"x{k}" for k in range(31)]
    frame[columns] = np.random.default_rng(2).normal(size=(len(frame), 31))
    result = fitted(frame, columns)
    model = Dense(result, frame, "y", columns, frame.site)
    df = model.df(np.eye(32))
    close(result.coefficients().df, df, 1e-7)
    check_joint_test(result, model, np.eye(32)[1:4])
    # A prediction's df are approximate: at most its exact ones, and over the coefficients' fewest.
    row = np.r_[1, frame.loc[0, columns]]
    centre, error = row @ result.params, np.sqrt(row @ model.covariance @ row)
    lowest, highest = (
        interval(centre, error, own)[0] for own in (df.min(), model.df(row[None])[0])
    )
    assert expit(lowest) < result.predict_interval(frame[:1]).conf_low.item() < expit(highest)


def test_what_rests_on_small_clusters_alone_has_their_number_as_its_df():
    """The exact df are one fewer."""
    frame = sites(0.5, [4] * 300 + [50] * 4).assign(t=lambda f: 1 * (f.site >= 300))
    result = fitted(frame, ["t"])
    model = Dense(result, frame, "y", ["t"], frame.site)
    close(result.bse, np.sqrt(model.covariance.diagonal()), 1e-7)
    close([result.coefficients().df["Intercept"], model.df(np.eye(2))[0]], [300, 299], 1e-7)


@pytest.mark.parametrize("floored", [False, True])
def test_two_ways_add_up_but_keep_half_the_covariance_of_their_pairs(floored):
    """Risks in a checkerboard cancel within each way, so that the plain sum is too small."""
    frame = sites(0, [60] * 8).assign(year=lambda f: f.index % 6)
    site, year = frame.site, frame.year
    linear = (-1.0) ** (site + year) if floored else (site - 4) * frame.x / 3 + site % 3 - year / 2
    frame["y"] = np.random.default_rng(2).binomial(1, expit(linear))
    result = fitted(frame, ["x"], cluster=["site", "year"])
    first, second, pairs = (
        Dense(result, frame, "y", ["x"], way) for way in (site, year, 6 * site + year)
    )
    surplus = first.covariance + second.covariance - 1.5 * pairs.covariance
    values, vectors = linalg.eigh(surplus, first.bread)
    assert (values.min() < 0) == floored
    kept = first.bread @ vectors @ np.diag(values.clip(0)) @ vectors.T @ first.bread
    close(result.cov_params(), pairs.covariance / 2 + kept, 1e-7)
    df = np.minimum(first.df(np.eye(2)), second.df(np.eye(2)))
    close(result.coefficients().df, df, 1e-7)
