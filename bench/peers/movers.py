"""The cases of unique, addr and matrix_diag, and the cost of a call."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

import tilekey as tk
from peers import native
from peers.contest import Case, Contest, in_turn


def all_equal(ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, tuple):
        return bool(torch.equal(ours, torch.as_tensor(theirs)))
    return all(all_equal(*pair) for pair in zip(ours, theirs, strict=True))


def unique(make_input: Callable[[], Tensor], with_all: bool) -> Contest:
    x = make_input()
    options: Any = {"return_inverse": with_all, "return_counts": with_all}
    contest = Contest(partial(tk.unique, x, **options), all_equal)
    contest.peers["eager"] = partial(torch.unique, x, **options)
    if x.dtype != torch.bfloat16:
        contest.peers["numpy"] = partial(np.unique, x.numpy(), **options)
    return contest


def unique_inputs(n: int) -> dict[str, Callable[[], Tensor]]:
    def token_ids() -> Tensor:
        ranks = (128257 ** torch.rand(n, dtype=torch.float64)).long() - 1
        return ranks * 2654435761 % 128256

    return {
        "token ids": token_ids,
        "random int32": lambda: torch.randint(-(2**31), 2**31, [n], dtype=torch.int32),
        "random int64": lambda: torch.randint(-(2**63), 2**63 - 1, [n]),
        "random f32": lambda: torch.randn(n),
        "random bf16": lambda: torch.randn(n).bfloat16(),
        "sorted": lambda: torch.arange(n, dtype=torch.int32) * 100,
        "reversed": lambda: torch.arange(n, 0, -1, dtype=torch.int32) * 100,
        "all equal": lambda: torch.full([n], 7, dtype=torch.int32),
    }


def few_values(n: int) -> Tensor:
    return torch.randn(200)[torch.randint(200, [n])]


def copies_of(m: int, n: int, dtype: torch.dtype) -> int:
    """The largest matrices are timed cold."""
    return 1 + (128 << 20) // (m * n * dtype.itemsize) if m * n >= 1 << 24 else 1


def addr(m: int, n: int, dtype: torch.dtype) -> Contest:
    """In place, which is all that sger can do. Whole numbers keep every peer's rounding alike."""
    vec1, vec2 = (torch.randint(-3, 4, [length]).to(dtype) for length in (m, n))
    # Everyone gets the same matrices: where their pages happen to lie changes the time.
    sets = [(torch.empty(m, n, dtype=dtype),) for _ in range(copies_of(m, n, dtype))]
    contest = Contest(in_turn(lambda a: tk.addr(a, vec1, vec2, out=a), sets), all_equal)
    contest.restore = lambda: [a.fill_(1) for (a,) in sets]
    contest.peers["eager"] = in_turn(lambda a: torch.addr(a, vec1, vec2, out=a), sets)
    if dtype == torch.float32 and native.sger():
        sger = partial(native.sger(), 1.0, vec2.numpy(), vec1.numpy(), overwrite_a=True)
        contest.peers["sger"] = in_turn(lambda a: sger(a=a).T, [(a.numpy().T,) for (a,) in sets])
        contest.two_pools = True
    return contest


def addr_out_of_place(m: int, n: int, dtype: torch.dtype, beta: int, alpha: int) -> Contest:
    vec1, vec2, matrix = (torch.randint(-3, 4, shape).to(dtype) for shape in ([m], [n], [m, n]))

    def calls(function: Any) -> Any:
        sets = [(matrix.clone(), torch.empty_like(matrix)) for _ in range(copies_of(m, n, dtype))]
        return in_turn(
            lambda a, out: function(a, vec1, vec2, beta=beta, alpha=alpha, out=out), sets
        )

    return Contest(calls(tk.addr), all_equal, {"eager": calls(torch.addr)})


def matrix_diag(batch: int, n: int, dtype: torch.dtype) -> Contest:
    x = torch.randint(1, 100, [batch, n]).to(dtype)
    ours, theirs = (torch.empty(batch, n, n, dtype=dtype) for _ in range(2))

    def in_place() -> Tensor:  # diag_embed's own two steps, without its allocation
        theirs.zero_().diagonal(dim1=1, dim2=2).copy_(x)
        return theirs

    peers = {"eager": lambda: torch.diag_embed(x), "eager, preallocated": in_place}
    return Contest(lambda: tk.matrix_diag(x, out=ours), all_equal, peers)


def tiny_call() -> Contest:
    a, v, ours, theirs = torch.ones(2, 2), torch.ones(2), torch.empty(2, 2), torch.empty(2, 2)
    peers: Any = {"torch.add": lambda: torch.add(a, a, out=theirs)}
    return Contest(lambda: tk.addr(a, v, v, out=ours), all_equal, peers)


def cases(everything: bool) -> Iterator[Case]:
    inputs = {"4096 expert ids": partial(torch.randint, 256, [4096], dtype=torch.int32)}
    inputs["900000 ids under 152000"] = partial(torch.randint, 152000, [900000])
    inputs |= {f"{n} f32 of 200 values": partial(few_values, n) for n in (1000, 8192, 100000)}
    for power in (20, 24) if everything else (20,):
        inputs |= {f"2^{power} {k}": partial(v) for k, v in unique_inputs(2**power).items()}
    for name, make_input in inputs.items():
        yield Case("unique", name, partial(unique, make_input, True))
        yield Case("unique", f"{name}, values only", partial(unique, make_input, False))

    dtypes = {"f32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
    for m, n in [(256, 256), (4096, 4096), (262144, 4), (4, 262144)]:
        for name, dtype in dtypes.items():
            yield Case("addr", f"{m}x{n}, {name}", partial(addr, m, n, dtype))
            for beta, alpha in [(1, 1), (0, 1), (3, 0)] if everything else ():
                title = f"{m}x{n}, {name}, out of place, beta {beta}, alpha {alpha}"
                yield Case("addr", title, partial(addr_out_of_place, m, n, dtype, beta, alpha))
    dtypes |= {"f64": torch.float64, "complex128": torch.complex128}
    for batch, n in [(2**20, 1), (8, 8), (65536, 4), (300000, 5), (1024, 64), (1, 4096)]:
        for name, dtype in dtypes.items():
            yield Case("matrix_diag", f"{batch}x{n}, {name}", partial(matrix_diag, batch, n, dtype))
    yield Case("call", "addr on 2x2", tiny_call)
