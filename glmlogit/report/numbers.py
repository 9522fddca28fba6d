"""Numbers as text that stays readable at any size."""

import math


def number(value: float, decimals: int = 4, significant: int = 3) -> str:
    """Write a number with fixed decimals, adding some or an exponent rather than losing digits."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"
    exponent = math.floor(math.log10(abs(value)))
    if not -4 <= exponent < 6:
        return f"{value:.{max(significant - 1, 2)}e}"
    return f"{value:.{max(decimals - max(exponent - 1, 0), significant - 1 - exponent, 0)}f}"


def p_value(value: float, decimals: int = 4, alpha: float | None = None) -> str:
    """Write a p-value that is never rounded to zero, nor up to `alpha` from below it."""
    if math.isnan(value):
        return ""
    smallest = 10.0**-decimals
    if value < smallest:
        return f"<{smallest:.{decimals}f}"
    while alpha is not None and value < alpha <= round(value, decimals):
        decimals += 1
    return f"{value:.{decimals}f}"


def ratio_with_interval(values: tuple[float, float, float], decimals: int = 2) -> list[str]:
    """Write a ratio and its limits, with enough digits to tell them apart and from 1."""
    ratio, limits = values[0], [value for value in values[1:] if math.isfinite(value)]
    # An estimate that rounds to 1 is honest inside a wide interval, and alone it is not.
    groups = [{ratio, *limits}, {1.0, *(limits or [ratio])}]
    extreme = max([ratio, *limits]) < 0.1 or min([ratio, *limits]) >= 1e6

    def write(value: float, extra: int) -> str:
        return number(value, decimals + extra, 2 + extra * extreme)

    def enough(extra: int) -> bool:
        return all(len({float(write(v, extra) or 0) for v in g}) == len(g) for g in groups)

    extra = next(filter(enough, range(13 if limits else 4)), 0)
    return [write(value, extra) for value in values]
