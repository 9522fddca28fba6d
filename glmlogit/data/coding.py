"""Which factors of each term lose their reference level, so that the design has full rank."""

from functools import lru_cache

import pandas as pd
from formulaic import model_matrix

from glmlogit.errors import FormulaError

# A term is a tuple of factor numbers. It is coded as one or more products of factors, each of
# them reduced (without its reference) or whole.
Product = tuple[tuple[int, bool], ...]

# Without its margins, each factor of a term makes formulaic's search about five times as long.
MAX_CROSSED = 7


@lru_cache(maxsize=256)
def code_terms(
    terms: tuple[tuple[int, ...], ...], categorical: frozenset[int], intercept: bool
) -> tuple[tuple[Product, ...], ...]:
    """Return the products of each term, as formulaic codes them."""
    present = {frozenset(term) for term in (*terms, *[()] * intercept)}
    if all(frozenset(t) - {factor} in present for t in terms for factor in categorical & set(t)):
        # With every margin in the model, as is usual, each factor is reduced.
        return tuple((tuple((factor, factor in categorical) for factor in t),) for t in terms)
    if any(len(categorical & set(term)) > MAX_CROSSED for term in terms):
        raise FormulaError(
            f"A term crosses more than {MAX_CROSSED} categorical factors without their margins."
        )
    # The coding depends only on the factors' kinds, so two made-up rows decide it.
    stand_in = {
        f"f{factor}": pd.Categorical(["a", "b"]) if factor in categorical else [0.0, 1.0]
        for term in terms
        for factor in term
    }
    written = ["1"] * intercept + [":".join(f"f{factor}" for factor in term) for term in terms]
    spec = model_matrix(written, pd.DataFrame(stand_in), context={}, output="numpy").model_spec
    return tuple(
        tuple(
            tuple((int(part.factor.expr[1:]), part.reduced) for part in scoped.factors)
            for scoped in structure.scoped_terms
        )
        for structure in spec.structure[intercept:]
    )
