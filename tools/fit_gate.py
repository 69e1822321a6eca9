"""Derive the constants in kernels/vector/activations.h, and print them as C.

exp(r) is approximated on |r| <= ln2 / 16 by A * ((r + h)**2 + b). The kernel gets h for free as
the residue of SHIFT - MAGIC * ln2, so only the values of h that some MAGIC leaves are available:
this tries every MAGIC, fits A and b for the most promising, and keeps the smallest relative error.
"""

import math

import numpy as np

LN2 = float(np.float32(math.log(2)))
R = np.linspace(-1, 1, 2001) * (math.log(2) / 16 + 1e-5)


def fit(h: float) -> tuple[float, float, float]:
    """Return the least worst relative error for this h, with the A and b that give it."""
    b = np.linspace(0.998, 1.002, 801).astype(np.float32).astype(np.float64)
    ratio = ((R + h) ** 2 + b[:, None]) / np.exp(R)
    high, low = ratio.max(axis=1), ratio.min(axis=1)
    errors = (high - low) / (high + low)
    best = int(errors.argmin())
    return float(errors[best]), float(2 / (high[best] + low[best])), float(b[best])


def fit_gelu() -> tuple[float, list[float]]:
    """Return the error and coefficients of the minimax fit to log2 of the normal tail on [0, 6].

    This is Lawson's algorithm: least squares, with each point weighted by its past errors.
    """
    m = np.linspace(0, 6, 6001)
    wanted = np.log2([math.erfc(x / math.sqrt(2)) / 2 for x in m])
    powers, weights = np.vander(m, 8), np.ones_like(m)
    for _ in range(300):
        roots = np.sqrt(weights)
        coefficients = np.linalg.lstsq(powers * roots[:, None], wanted * roots)[0]
        errors = abs(powers @ coefficients - wanted)
        weights *= errors / (weights @ errors)
    return errors.max() * LN2, coefficients.astype(np.float32).tolist()


def main() -> None:
    """Print the best constants."""
    candidates = []
    # A unit in the last place of 1/8, and twelve zero bits at the bottom.
    for magic in range(2**20 + 512, 2**21 - 512, 512):
        shift = float(np.float32(magic * LN2 + 1))
        h = shift - magic * LN2
        if abs(h - 1) < 1e-3:
            candidates.append((*fit(h), magic, shift))
    error, a, b, magic, shift = min(candidates)
    table = [int(np.float32(a * 2 ** (j / 8)).view(np.uint32)) - (j << 20) for j in range(8)]
    print(f"/* relative error {error:.2e} */")
    print(f"#define GATE_MAGIC {magic}.0f\n#define GATE_SHIFT {shift}f\n#define GATE_B {b:.9g}f")
    print("{" + ", ".join(f"0x{entry:08X}" for entry in table) + "}")
    error, coefficients = fit_gelu()
    print(f"/* gelu, from the highest power down: relative error {error:.2e} */")
    print(", ".join(f"{c:.9g}f" for c in coefficients))


if __name__ == "__main__":
    main()
