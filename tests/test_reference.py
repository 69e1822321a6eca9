"""The C tests' scalar reference, against outside libraries."""

import subprocess

import en_dtypes
import ml_dtypes
import numpy as np
import pytest


@pytest.mark.parametrize(
    ("name", "dtype", "largest"),
    [
        ("e4m3fn", ml_dtypes.float8_e4m3fn, 448),
        ("e5m2", ml_dtypes.float8_e5m2, 57344),
        ("hifloat8", en_dtypes.hifloat8, 32768),
        ("bf16", ml_dtypes.bfloat16, 3.38e38),
        ("f16", np.float16, 65504),
    ],
)
def test_the_reference_rounds_finite_values_as_others_do(build, rng, name, dtype, largest):
    grid = np.arange(1 << 19, dtype=np.uint32) << 12  # has every code and every tie
    bits = np.concatenate([grid, grid + 1, grid - 1, rng.integers(0, 1 << 31, 10**5, np.uint32)])
    values = np.concatenate([bits, bits ^ 0x80000000]).view(np.float32)
    values = values[(values.view(np.uint32) << 1) <= (np.float32(largest).view(np.uint32) << 1)]

    filtered = [build / "tests" / "float8", "--reference", name]
    output = subprocess.run(filtered, input=values.tobytes(), capture_output=True, check=True)
    codes, decoded = np.frombuffer(output.stdout, np.float32).reshape(-1, 2).T
    expected = values.astype(dtype)
    np.testing.assert_array_equal(codes, expected.view(f"u{expected.itemsize}"))
    np.testing.assert_array_equal(decoded, expected.astype(np.float32))
