"""The binary model, from frame and formula to estimates and standard errors."""

from functools import partial

import numpy as np
import pandas as pd
from harness import binary_data, fit, formula_of, measure, numeric, race
from scipy import sparse


def ours(frame):
    formula, names = formula_of(frame), numeric(frame)

    def run():
        result = fit("logit", formula, frame)
        return result.params, result.bse

    return Answering(run, lambda params, bse: {"slopes": params[names], "errors": bse[names]})


class Answering:
    """A run whose output is put in comparable form once, outside the timed repeats."""

    def __init__(self, run, shape):
        self.run, self.shape = run, shape

    def __call__(self):
        found, shape, self.shape = self.run(), self.shape, None
        return shape and {key: np.asarray(value) for key, value in shape(*found).items()}


def statsmodels(frame):
    from statsmodels.formula.api import logit

    formula, names = formula_of(frame), numeric(frame)

    def run():
        result = logit(formula, frame).fit(disp=False)
        return result.params, result.bse

    return Answering(run, lambda params, bse: {"slopes": params[names], "errors": bse[names]})


def glum(frame):
    from glum import GeneralizedLinearRegressor

    predictors, count = frame.drop(columns="y"), len(numeric(frame))

    def run():
        model = GeneralizedLinearRegressor(
            family="binomial", alpha=0, drop_first=True, gradient_tol=1e-8
        ).fit(predictors, frame.y)
        errors = model.std_errors(predictors, frame.y, dispersion=1.0, robust=False)
        errors *= np.sqrt(1 - len(errors) / len(frame))  # undo its factor n / (n - p)
        return {"slopes": model.coef_[:count], "errors": errors[1 : count + 1]}

    return run


def scikit_learn(solver, frame):
    from sklearn.linear_model import LogisticRegression

    matrix, count = np.ascontiguousarray(frame[numeric(frame)]), len(numeric(frame))
    if factors := [name for name in frame if name.startswith("g")]:
        rows = np.arange(len(frame))
        dummies = [
            sparse.csr_array((np.ones(len(frame)), (rows, frame[name].cat.codes)))[:, 1:]
            for name in factors
        ]
        matrix = sparse.csr_matrix(sparse.hstack([matrix, *dummies]))
    model = LogisticRegression(C=np.inf, solver=solver, tol=1e-8, max_iter=10_000)
    return lambda: {"slopes": model.fit(matrix, frame.y).coef_[0, :count]}


def rustystats(frame):
    import polars
    from rustystats import glm_dict

    table, count = polars.from_pandas(frame), len(numeric(frame))
    terms = {n: {"type": "linear" if n[0] == "x" else "categorical"} for n in frame if n != "y"}

    def run():
        result = glm_dict("y", terms, table, family="binomial").fit()
        return {"slopes": result.params[1 : count + 1], "errors": result.bse()[1 : count + 1]}

    return run


def gram(frame):
    matrix = np.column_stack([np.ones(len(frame)), frame[numeric(frame)]])
    return lambda: (matrix.T @ matrix).sum()


def prediction(frame):
    result = fit("logit", formula_of(frame), frame)
    return lambda: result.predict(frame).iloc[0]


def with_rare_level(events):
    frame = binary_data(1_000_000, 20)
    rare = (np.arange(len(frame)) % 5000 == 7) & (events | (frame.y == 0))
    return frame.assign(g=pd.Categorical(np.where(rare, "rare", "common")))


SPARSE_PEERS = {
    "glum": glum,
    "scikit-learn newton-cholesky": partial(scikit_learn, "newton-cholesky"),
    "scikit-learn lbfgs": partial(scikit_learn, "lbfgs"),
}
PEERS = {"statsmodels": statsmodels, **SPARSE_PEERS, "rustystats": rustystats}


def main():
    times = {}
    for rows, columns in ((200, 8), (1_000_000, 20), (200_000, 100), (50_000, 500)):
        data = partial(binary_data, rows, columns)
        times[rows] = own = race(f"{rows:,} × {columns}", data, ours, PEERS)
        multiple, used = own.seconds / measure(gram, data).seconds, rows * (columns + 1) * 8e-6
        print(f"Ours is {multiple:,.1f} × one X.T @ X; the columns used take {used:,.0f} MB.")
    # The other two peers would make 9 GB of dense dummies, several times over.
    data = partial(binary_data, 1_000_000, 5, (10, 100, 1000))
    race("1,000,000 rows, 5 numeric, factors of 10, 100 and 1,000 levels", data, ours, SPARSE_PEERS)
    print("The columns used take 52 MB, and a p × p matrix 10 MB.\n")

    base = times[1_000_000]
    others = {
        "with a rare level that has no events": (ours, partial(with_rare_level, False)),
        "with a rare level that has events": (ours, partial(with_rare_level, True)),
        "a tenth of the rows": (ours, partial(binary_data, 100_000, 20)),
        "ten times the rows": (ours, partial(binary_data, 10_000_000, 20)),
        "predict on as many new rows": (prediction, partial(binary_data, 1_000_000, 20)),
    }
    for title, arguments in others.items():
        found = measure(*arguments)
        print(
            f"Against 1,000,000 × 20, {title}: {found.seconds:.3f} s, "
            f"{found.seconds / base.seconds:.2f} × the time and "
            f"{found.megabytes / base.megabytes:.2f} × the memory. {found.failure}"
        )
