"""What the tests against NumPy and against PyTorch share."""

import ml_dtypes
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
floats = st.sampled_from([np.float32, np.float16, ml_dtypes.bfloat16])
numbers = st.sampled_from(["f4", "f2", "f8", "i1", "u1", "i2", "i4", "i8", "?"])
generators = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def views(draw, array):
    """The same values, perhaps reversed, spaced out or in Fortran order in memory."""
    step = draw(st.sampled_from([1, -1, 2]))
    room = np.zeros([abs(step) * n for n in array.shape], array.dtype, draw(st.sampled_from("CF")))
    view = room[(*[slice(None, None, step)] * array.ndim, ...)]
    view[...] = array
    return view


caches = st.sampled_from(
    [(np.int8, 127), (ml_dtypes.float8_e4m3fn, 448), (ml_dtypes.float8_e5m2, 57344)]
)


def assert_near(ours, theirs):
    """At most one step apart, in under one element in a thousand."""
    apart = np.abs(np.asarray(ours, np.int64) - np.asarray(theirs, np.int64))
    assert apart.max() <= 1
    assert apart.mean() < 1e-3
