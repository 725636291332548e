"""Functions that give the same bits on every platform, which a replayed verdict needs.

IEEE 754 fixes the result of + - * / and sqrt. It does not fix `math.log`, or `sum` across Pythons.
"""

import math

_LN_2 = 0.6931471805599453
_SQRT_HALF = 0.7071067811865476
_ODD_RECIPROCALS = tuple(1 / odd for odd in range(23, 0, -2))


def ln(x: float) -> float:
    """The natural logarithm of a positive number, by the series of 2 atanh((m - 1) / (m + 1))."""
    mantissa, exponent = math.frexp(x)
    if mantissa < _SQRT_HALF:
        mantissa, exponent = mantissa * 2, exponent - 1
    ratio = (mantissa - 1) / (mantissa + 1)
    square, series = ratio * ratio, 0.0
    for reciprocal in _ODD_RECIPROCALS:
        series = series * square + reciprocal
    return exponent * _LN_2 + 2 * ratio * series


def t_975(degrees: int) -> float:
    """Student's 97.5% quantile, rounded so that scipy's last digits cannot matter."""
    from scipy.special import stdtrit

    return round(float(stdtrit(degrees, 0.975)), 6)
