"""The equation alone, read as arithmetic, gives the model's predictions."""

import math
import re
import shutil
import subprocess

import numpy as np
import pytest
from support import close, dataset, quietly, simulated

import glmlogit
from glmlogit import NotDefinedError, OptionError

CUT = -0.5


def by_hand(text, row):
    """Work an equation through for one row, as a reader would; return its probabilities."""
    text = re.sub(r"\n +", " ", text.split("\n\n")[0])
    text = re.sub(r"\[(\w+) = ([a-z]+)\]", r"(\1 == '\2')", text).replace("P(", "P_(")
    for sign, code in {"×": "*", "^": "**", "≤": "<=", "≥": ">=", "[": "(", "]": ")"}.items():
        text = text.replace(sign, code)
    names, pieces, statements = {"exp": math.exp, "ln": math.log, **row}, {}, []
    for line in text.splitlines():
        left, right = re.fullmatch(r"(P_\(.*?\)|\S+) = (.*)", line).groups()
        right = right.replace(" = ", " == ")
        if left.endswith("(x)"):
            pieces.setdefault(left[:-3], []).append([*right.split(" if "), "True"][:2])
        else:
            statements.append((left, right))
    for name, own in pieces.items():
        names[name] = lambda x, own=own: next(
            eval(v, {"x": x}) for v, when in own if eval(when, {"x": x})
        )
    for left, right in reversed(statements):
        names[left] = eval(right, names)
    return [names[left] for left, _ in statements if left.startswith("P_")]


def worked(result, frame):
    text = result.equation()
    return np.array([by_hand(text, row) for row in frame.to_dict("records")]).squeeze()


@pytest.mark.parametrize(
    "right",
    [
        "x * g + h",
        "0 + g + center(z) * scale(x) + I(x > CUT) + I((z - 1)**2 / (1 + w)) + np.log(z)",
        "cr(x, df=4) * h + poly(z, 3) + C(g, Helmert) + poly(w, 2, raw=True)",
        "bs(x, df=5, extrapolation='extend') + bs(center(z), df=3, degree=2, extrapolation='clip')",
        "cr(x, df=2) * cr(z, df=2)",
        "year + I(year**2) + when",
        "cr(when, df=3) + center(year)",
    ],
)
@pytest.mark.filterwarnings("ignore:In the model's own data")
def test_binary(right):
    def rows(seed, stretch):
        frame = simulated(seed).assign(x=lambda f: f.x * stretch, z=lambda f: f.z * stretch)
        return frame.assign(year=2000 + frame.z, when=1.7e9 + 1e4 * frame.x, shift=frame.w / 5)

    result = glmlogit.logit(f"y ~ {right}", rows(0, 1), offset="shift").fit()
    new = rows(1, 1.5).head(60)
    close(worked(result, new), result.predict(new), 0, 2e-5)


def test_multinomial_ordinal_and_conditional():
    frame, formula = simulated(), "grade ~ cr(x, df=2) + g"
    model, new = glmlogit.mnlogit(formula, frame, baseline=1), frame.head(20)
    for result in (model.fit(), model.fit_regularized(0.02, l1_ratio=1)):
        close(worked(result, new), result.predict(new), 0, 1e-5)
    result = glmlogit.ologit(formula, frame, offset="z").fit()
    close(worked(result, new), result.predict(new).cumsum(axis=1).iloc[:, :-1], 0, 1e-5)
    result = glmlogit.clogit("y ~ x + g", frame, groups="set").fit()
    text = result.equation().replace(" / Σ exp(η)", "")
    odds = np.array([by_hand(text, row)[0] for row in frame.head(5).to_dict("records")])
    close(odds / odds.sum(), result.predict(frame.head(5)), 0, 1e-5)


def test_limits_are_stated():
    with quietly():
        text = (
            glmlogit.logit("y ~ bs(z, df=3) + cc(x, df=3) + w + I(2 * w)", simulated())
            .fit()
            .equation()
        )
        separated = glmlogit.logit("HG ~ NV", dataset("endometrial")).fit()
    for phrase in ("f1 is not defined outside", "f2 repeats", "Aliased and left out: I(2 * w)"):
        assert phrase in text
    with pytest.raises(NotDefinedError, match="firth"):
        separated.equation()
    with pytest.raises(OptionError):
        separated.equation("html")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_labels(tmp_path):
    frame = simulated().rename(columns={"x": "50% of $_#"})
    frame["g"] = frame.g.map({"a": "A & B", "b": r"\end{align*}", "c": "~^{é"})
    formula = "g ~ cr(z, df=2) + I(`50% of $_#`**2 / 1e-7) + I((w > 1) & (h == 'p'))"
    parts = [glmlogit.mnlogit(formula, frame).fit(), glmlogit.ologit("grade ~ g", frame).fit()]
    body = "\n".join(result.equation("latex") for result in parts)
    assert r"\textbackslash{}end\{align" in body
    preamble = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}", encoding="utf-8")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "a"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert run.returncode == 0, run.stdout.decode(errors="replace")[-800:]
