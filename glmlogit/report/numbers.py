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


def p_value(value: float) -> str:
    """Write a p-value that is never rounded to zero."""
    if math.isnan(value):
        return ""
    return "<0.0001" if value < 0.0001 else f"{value:.4f}"


def ratio_with_interval(values: tuple[float, float, float], decimals: int = 2) -> list[str]:
    """Write a ratio and its limits, with enough decimals to tell them apart and from 1."""
    distinct = {value for value in (*values[1:], 1.0) if math.isfinite(value)}
    for places in range(decimals, 13):
        rounded = [round(value, places) for value in values]
        apart = len({round(value, places) for value in distinct}) == len(distinct)
        inside = all(
            rounded[0] != limit or values[0] == exact
            for limit, exact in zip(rounded[1:], values[1:], strict=True)
        )
        small = all(value < 0.1 for value in values if not math.isnan(value))
        if small or (apart and inside):
            break
    return [number(value, places, 2) for value in values]
