"""An MLP's channels and a KV cache's heads, sharded over the ranks of torch.distributed.

    torchrun --standalone --nproc-per-node 2 examples/sharded.py

Each rank quantises its own shard, so its scales are its own; only floats cross between ranks.
"""

import torch
import torch.distributed as dist
from torch import Tensor

import tilekey as tk
import tilekey.torch_ops

TOKENS, WIDTH, CHANNELS, HEADS, HEAD_SIZE, LENGTH = 32, 64, 256, 8, 16, 48


def shard(rank: int, ranks: int) -> tuple[Tensor, Tensor]:
    """Return one rank's term of the MLP's output, and its heads of the cache."""
    seed = torch.Generator().manual_seed(0)  # every rank makes the same model, and keeps its part
    x = torch.randn(TOKENS, WIDTH, generator=seed)
    gate, up = torch.randn(2, WIDTH, CHANNELS, generator=seed).chunk(ranks, dim=2)[rank] / 8
    down = torch.randint(-127, 128, (CHANNELS, WIDTH), generator=seed).chunk(ranks)[rank]
    keys = torch.randn(1, HEADS, TOKENS, HEAD_SIZE, generator=seed).chunk(ranks, dim=1)[rank]

    y, scale = torch.ops.tilekey.swiglu_quant(x @ torch.cat([gate, up], dim=1))
    term = torch._int_mm(y, down.to(torch.int8)) * scale[:, None]

    cache = torch.zeros(1, HEADS // ranks, LENGTH, HEAD_SIZE, dtype=torch.int8)
    tk.quant_update_scatter(cache, torch.tensor([5]), keys, torch.full([HEAD_SIZE], 4 / 127))
    return term, cache


def run() -> tuple[Tensor, Tensor]:
    """Return the whole output and the whole cache, on every rank of the process group."""
    ranks = dist.get_world_size()
    if HEADS % ranks:
        raise ValueError(f"{HEADS} heads cannot be dealt evenly to {ranks} ranks")
    output, cache = shard(dist.get_rank(), ranks)
    dist.all_reduce(output)
    caches = [torch.empty_like(cache) for _ in range(ranks)]
    dist.all_gather(caches, cache)
    return output, torch.cat(caches, dim=1)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    output, cache = run()
    if dist.get_rank() == 0:
        print(f"output {list(output.shape)}, norm {output.norm():.1f}; cache {list(cache.shape)}")
    dist.destroy_process_group()
