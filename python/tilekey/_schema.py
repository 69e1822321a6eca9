"""The schema of a PyTorch operator, derived from the Python function that it calls."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

_TYPES = {
    "Activation": "str",
    "Array": "Tensor",
    "CacheDTypes": "str",
    "DType": "str",
    "FloatDType": "ScalarType",
    "Number": "Scalar",
    "PackedWeights": "Tensor",
    "Pooling": "str",
}
_PACKING = ["str layout", "int n", "int k", "int group_size=0"]


def _type_of(parameter: inspect.Parameter) -> str:
    name, optional, _ = parameter.annotation.partition(" | None")
    name = "str" if name.startswith("Literal") else _TYPES.get(name, name)
    return f"{name}?" if optional else name


def arguments_of(
    function: Callable[..., Any], updated: Collection[str], hidden: Collection[str]
) -> tuple[list[str], str]:
    """Return the names of the tensors, and the schema's list of arguments.

    The tensors come first, by position, as PyTorch requires. Those in `updated` are marked as
    written. Packed weights become their bytes, and keywords for their packing. The parameters in
    `hidden` are left out.
    """
    names, tensors, others = list[str](), list[str](), list[str]()
    for name, parameter in inspect.signature(function).parameters.items():
        if name in hidden:
            continue
        kind = _type_of(parameter)
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.annotation == "PackedWeights":
            others += _PACKING
        if name in updated:
            kind = kind.replace("Tensor", f"Tensor({name}!)")
        if kind.startswith("Tensor"):
            names.append(name)
            tensors.append(f"{kind} {name}{default}")
        else:
            others.append(f"{kind} {name}{default}")
    return names, ", ".join([*tensors, "*", *others] if others else tensors)
