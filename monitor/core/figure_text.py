"""Figures as text, by one rule: rounding never claims perfection or total failure.

The page computes some figures in the browser, so `output/page/static/formats.js` has the same
functions. A test holds the two to the same text.
"""

import math

# A perfect result can come out of floating-point sums as 0.9999999999999999. No ratio of real
# counts is this close to 0 or 1 without being so.
_EXACT_DECIMALS = 12
_FLOAT_ERROR = 10.0**-_EXACT_DECIMALS


def figure_text(value: float | None, decimals: int = 3, *, signed: bool = False) -> str:
    """A figure with a fixed number of decimals, or none from 1,000 up. None is a dash.

    A figure that would round to 0, 1 or -1 without being that is written as a bound.

    >>> [figure_text(value) for value in (0.5, 1, 0.9996, 0.0004, 2592000, None)]
    ['0.500', '1.000', '>0.999', '<0.001', '2,592,000', '-']
    >>> figure_text(0.0125, 4, signed=True)
    '+0.0125'
    """
    if value is None:
        return "-"
    if abs(value) >= 1000:
        return f"{value:{'+' if signed else ''},.0f}"
    return _rounded(value, decimals, perfect=1, signed=signed)


def percent_text(share: float | None, decimals: int = 1) -> str:
    """A share as a percentage, which reads 0% or 100% only if it is that.

    >>> percent_text(0.25), percent_text(0.9996), percent_text(0.004, 0)
    ('25.0%', '>99.9%', '<1%')
    """
    return "-" if share is None else _rounded(100 * share, decimals, perfect=100) + "%"


def significant_text(value: float | None, digits: int = 3) -> str:
    """A figure of any size, with so many significant digits and no zeros at its end.

    >>> [significant_text(value) for value in (0.85, 0.0000412, 0.9996, 12, 12345.6)]
    ['0.85', '0.0000412', '>0.999', '12', '12,346']
    """
    if value is None or not math.isfinite(value):
        return figure_text(value)
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    text = figure_text(value, min(max(digits - 1 - magnitude, 0), _EXACT_DECIMALS))
    return text.rstrip("0").removesuffix(".") if "." in text else text


def _rounded(value: float, decimals: int, perfect: int, signed: bool = False) -> str:
    """Round a value. Where that would wrongly give 0 or `perfect`, give a bound one step away."""
    value = float(value)  # numpy's own numbers round differently
    shown, relation = round(value, decimals), ""
    if abs(shown) in (0, perfect) and abs(value - shown) > _FLOAT_ERROR * perfect:
        step = 10.0**-decimals
        relation, shown = ("<", shown + step) if value > shown else (">", shown - step)
    sign = "+" if signed and shown > 0 else ""
    return f"{relation}{sign}{shown:z.{decimals}f}"
