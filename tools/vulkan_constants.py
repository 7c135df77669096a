# SPDX-License-Identifier: MIT
"""Prints backends/vulkan/math/constants.kernel. It needs mpmath."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mpmath as mp

mp.mp.prec = 1400
Real = Any


@dataclass
class Format:
    bits: int
    precision: int
    exponent_bits: int
    decimals: int
    suffix: str
    vector: str

    def text(self, x: Real) -> str:
        return f"{float(rounded(x, self.precision)):.{self.decimals}e}{self.suffix}"

    def parts(self, x: Real, *precisions: int) -> list[str]:
        """Numbers with those precisions, and one with full precision, whose sum is x."""
        if not precisions:
            return [self.text(x)]
        head = rounded(x, precisions[0])
        return [self.text(head), *self.parts(x - head, *precisions[1:])]

    def split(self, x: Real, count: int, spare_bits: int = 0) -> str:
        parts = self.parts(x, *[self.precision - spare_bits] * (count - 1))
        return f"{self.vector}{count}({listed(parts, 2 if self.bits == 64 else 4)})"

    def limbs(self, x: Real) -> str:
        """Four from wherever the largest exponent points."""
        count = (2 ** (self.exponent_bits - 1) - self.precision - 2) // self.bits + 5
        limbs = [int(mp.ldexp(x, self.bits * i)) % 2**self.bits for i in range(count)]
        suffix, name = ("ul", "uint64_t") if self.bits == 64 else ("u", "uint")
        texts = [f"0x{limb:0{self.bits // 4}x}{suffix}" for limb in limbs]
        return f"{name}[]({listed(texts, 3 if self.bits == 64 else 5)})"


FORMATS = Format(32, 24, 8, 8, "", "vec"), Format(64, 53, 11, 16, "lf", "dvec")


@dataclass
class Curve:
    name: str
    meaning: str
    function: Callable[[Real], Real]
    intervals: tuple[tuple[float, float], tuple[float, float]]
    terms: tuple[int, int]


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda square: function(mp.sqrt(square))


def scaled_erfc(centred: Real) -> Real:
    x = 1 / (centred + 0.1875) - 2
    return mp.erfc(x) * mp.exp(x * x) * (x + 2)


def both(low: float, high: float) -> tuple[tuple[float, float], tuple[float, float]]:
    return (low, high), (low, high)


CURVES = [
    Curve(
        "exp",
        "(exp(x) - 1 - x) / x^2",
        lambda x: (mp.expm1(x) - x) / x**2,
        both(-0.3467, 0.3466),
        (6, 11),
    ),
    Curve(
        "tanh",
        "(tanh(r) - r) / r^3, where x = r^2",
        of_square(lambda r: (mp.tanh(r) - r) / r**3),
        both(0, 0.3907),
        (5, 12),
    ),
    Curve(
        "erf",
        "erf(r) / r - 1, where x = r^2",
        of_square(lambda r: mp.erf(r) / r - 1),
        both(0, 1),
        (7, 13),
    ),
    Curve(
        "erfc",
        "erfc(r) exp(r^2) (r + 2), where x = 1 / (r + 2) - 0.1875",
        scaled_erfc,
        ((-0.106, 0.146), (-0.154, 0.146)),
        (8, 22),
    ),
    Curve(
        "log",
        "(log(1 + x) - x) / x^2",
        lambda x: (mp.log1p(x) - x) / x**2,
        both(-0.2929, 0.4143),
        (10, 21),
    ),
    Curve(
        "atanh",
        "(atanh(r) - r - r^3 / 3) / r^5, where x = r^2",
        of_square(lambda r: (mp.atanh(r) - r - r**3 / 3) / r**5),
        both(0, 0.0295),
        (3, 8),
    ),
    Curve(
        "sin",
        "(sin(r) - r) / r^3, where x = r^2",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        both(0, 0.617),
        (4, 7),
    ),
    Curve(
        "cos",
        "(cos(r) - 1 + r^2 / 2) / r^4, where x = r^2",
        of_square(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
        both(0, 0.617),
        (3, 6),
    ),
    Curve(
        "atan",
        "(atan(r) - r) / r^3, where x = r^2",
        of_square(lambda r: (mp.atan(r) - r) / r**3),
        both(0, 0.1716),
        (5, 11),
    ),
]


def rounded(x: Real, precision: int) -> Real:
    with mp.workprec(precision):
        return +x


def listed(texts: list[str], per_line: int) -> str:
    lines = [", ".join(texts[i : i + per_line]) for i in range(0, len(texts), per_line)]
    return ", \\\n\t\t     ".join(lines)


def define(name: str, text: Callable[[Format], str]) -> None:
    single, double = map(text, FORMATS)
    print(f"#define {name} \\\n\tBY_TYPE({single}, \\\n\t\t{double})")


def print_constants() -> None:
    define("LN_2", lambda form: form.split(mp.ln2, 2))
    define("LOG2_E", lambda form: form.split(1 / mp.ln2, 2))
    define("LOG10_E", lambda form: form.split(1 / mp.ln10, 2))
    define("HALF_PI", lambda form: form.split(mp.pi / 2, 2))
    define("ONE_THIRD", lambda form: form.split(1 / mp.mpf(3), 2))
    print("\n/* All parts but the last are short, so their products with a count are exact. */")
    define("LN_2_PARTS", lambda form: form.split(mp.ln2, 2, form.exponent_bits))
    define("HALF_PI_PARTS", lambda form: form.split(mp.pi / 2, 4, 8))
    print("\n/* The first limb is the whole part. */")
    define("TWO_OVER_PI_LIMBS", lambda form: form.limbs(2 / mp.pi))


def print_terms(curve: Curve, form: Format, interval: tuple[float, float], terms: int) -> None:
    with mp.workprec(300):
        fit = [
            rounded(term, form.precision) for term in mp.chebyfit(curve.function, interval, terms)
        ]
        points = mp.linspace(interval[0] + 1e-9, interval[1], 500)
        error = max(abs(mp.polyval(fit, x) - curve.function(x)) for x in points)
    print(f"\t/* From {interval[0]} to {interval[1]}, the error is {float(error):.1e}. */")
    print(f"\tREAL y = {form.text(fit[0])};")
    for term in fit[1:]:
        print(f"\ty = fma(y, x, {form.text(term)});")


def main() -> None:
    print("/* SPDX-License-Identifier: MIT */")
    print("/* Written by tools/vulkan_constants.py. The polynomials are Chebyshev fits. */")
    print_constants()
    for curve in CURVES:
        print(f"\n/* {curve.meaning} */\nREAL {curve.name}_polynomial(REAL x)\n{{")
        for i, form in enumerate(FORMATS):
            print("#else" if i else "#if BY_TYPE(1, 0)")
            print_terms(curve, form, curve.intervals[i], curve.terms[i])
        print("#endif\n\treturn y;\n}")


if __name__ == "__main__":
    main()
