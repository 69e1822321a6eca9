"""What the binding needs to know about kinds of array."""

import math
import sys
from functools import partial
from operator import index
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array, a PyTorch tensor, or any CPU array that has `__dlpack__`."""

DType: TypeAlias = Any
"""A name such as "int8" or "float8_e4m3fn", or a dtype of NumPy or PyTorch."""

FloatDType: TypeAlias = Any
"""The same, for float32, float16 or bfloat16."""

CacheDTypes: TypeAlias = Any
"""What uint8 caches hold: one DType for keys and values, or a pair in which either may be None."""

NEW = ...
"""In place of an output, asks the binding to make it if the call has that output."""

CACHE_LINE = 64

# No array library has these, so they are held as uint8.
_AS_BYTES = dict.fromkeys(("int4", "hifloat8", "q4_0", "q8_0", "q8_k"), "uint8")


def is_tensor(array: Any) -> bool:
    """Whether this is a PyTorch tensor. It never imports PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


plain_tensor_types: set[type] = set()
"""The types of PyTorch tensor that `check_kind` has passed."""


def check_kind(array: Any, operator: str, name: str) -> bool:
    """Refuse an array whose values are not just its memory. Return whether it is PyTorch's."""
    kind = type(array)
    if isinstance(array, np.ndarray) and np.ma.is_masked(array):
        raise ValueError(f"{operator}: {name} has a mask, which would be ignored; fill it first")
    if not is_tensor(array):
        return False
    dispatch: Any = getattr(kind, "__torch_dispatch__", None)
    if dispatch is not sys.modules["torch"].Tensor.__torch_dispatch__:
        raise TypeError(
            f"{operator}: {name} is a {kind.__name__}, whose values need not be in its own memory;"
            " pass a plain tensor"
        )
    plain_tensor_types.add(kind)
    return True


def numpy_dtype(name: str) -> Any:
    if name.startswith(("bfloat", "float8")):
        try:
            import ml_dtypes
        except ImportError:
            raise TypeError(f"NumPy has no {name} without the package ml_dtypes") from None
        return getattr(ml_dtypes, name)
    return name


def allocate(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """Make an output: a PyTorch tensor if `like` is one, and otherwise a NumPy array."""
    if isinstance(like, np.ndarray) and like.dtype.type.__name__ == dtype:
        return np.empty(shape, like.dtype)
    dtype = _AS_BYTES.get(dtype, dtype)
    if is_tensor(like):
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    return np.empty(shape, numpy_dtype(dtype))


def allocate_aligned(like: Array, shape: tuple[int, ...], dtype: str) -> Array:
    """Make an array that starts on a cache line. Unlike PyTorch, NumPy asks for huge pages."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    array = room[start : start + size].view(dtype).reshape(shape)
    return sys.modules["torch"].from_numpy(array) if is_tensor(like) else array


def export(array: Any, operator: str, name: str) -> Any:
    """Return a DLPack capsule for the array's own memory."""
    if is_tensor(array):
        if array.device.type != "cpu":
            raise ValueError(f"{operator}: {name} is on {array.device}, but it must be on the CPU")
        array = array.detach()
    elif isinstance(array, np.generic):
        array = np.array(array)
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{operator}: {name} is a {type(array).__name__}, but it must be an array")
    try:
        try:
            return array.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # from before DLPack 1
            return array.__dlpack__()
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{operator}: {name} cannot be read in place: {error}") from error


def dtype_name(dtype: Any) -> str:
    """Return the name of a dtype of NumPy or PyTorch."""
    return getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")


def for_keys_and_values(dtypes: CacheDTypes) -> tuple[DType, DType]:
    keys, values = dtypes if isinstance(dtypes, tuple | list) else (dtypes, dtypes)
    return keys, values


def viewable(array: Array) -> Any:
    """The array, or NumPy's view of it, so that it can be sliced and permuted."""
    plain = isinstance(array, np.ndarray) or is_tensor(array) or not hasattr(array, "__dlpack__")
    return array if plain else np.from_dlpack(array)


def dimension(operator: str, name: str, value: int, rank: int) -> int:
    """Count a dimension from the front."""
    if not -rank <= index(value) < rank:
        raise IndexError(
            f"{operator}: {name} is {value}, but it must be from {-rank} to {rank - 1}"
        )
    return index(value) % rank


def moved(array: Any, source: Any, destination: Any) -> Any:
    """A view with some dimensions in other places."""
    return (array.movedim if is_tensor(array) else partial(np.moveaxis, array))(source, destination)
