"""What the binding needs to know about kinds of array."""

import sys
from typing import Any

import numpy as np

# No array library has these, so they are held as uint8.
_AS_BYTES = {"int4": "uint8", "hifloat8": "uint8", "q8_0": "uint8", "q8_k": "uint8"}


def is_tensor(array: Any) -> bool:
    """Whether this is a PyTorch tensor. It never imports PyTorch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _numpy_dtype(name: str) -> Any:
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
    return np.empty(shape, _numpy_dtype(dtype))


def allocate_for_tensor(_: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """Make a NumPy array that `to_tensors` will wrap.

    For outputs that are cut to length afterwards, NumPy's small operations are several times
    quicker than PyTorch's, and its large arrays get huge pages.
    """
    return np.empty(shape, "uint16" if dtype == "bfloat16" else dtype)


def to_tensors(arrays: list[Any], first_dtype: Any) -> list[Any]:
    """Wrap arrays without a copy. The first may hold the bits of a dtype that NumPy lacks."""
    tensors = list(map(sys.modules["torch"].from_numpy, arrays))
    if tensors[0].dtype != first_dtype:
        tensors[0] = tensors[0].view(first_dtype)
    return tensors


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


def typed(array: Any, dtype: Any) -> Any:
    """Tell the binding an array's dtype, given as a name or as NumPy's or PyTorch's own."""
    if dtype is None or array is None:
        return array
    if not isinstance(dtype, str):
        dtype = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    return [..., array, dtype]
