"""The custom operators, and the examples that are built on PyTorch."""

import os

import pytest
import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM

import llama
import sharded
import tilekey as tk
import tilekey.torch_ops

ops = torch.ops.tilekey
torch.manual_seed(0)
X = torch.randn(5, 16)
CACHE = torch.zeros(1, 9, 16, dtype=torch.int8)
PAGED = {
    "paged": True,
    "scale_cache": torch.zeros(1, 9),
    "value_var": CACHE.clone(),
    "value_updates": -X,
    "value_scale_cache": torch.zeros(1, 9),
}


@pytest.mark.parametrize(
    ("op", "arguments", "options"),
    [
        (ops.swiglu_quant, (X.bfloat16(), torch.ones(1, 8)), {}),
        (ops.swiglu_quant, (X.t()[:, :4],), {"quant_mode": "static", "dtype": "int4"}),
        (ops.swiglu_quant, (X.repeat(1, 2),), {"up": X.repeat(1, 2), "dtype": "q8_0"}),
        (ops.swiglu_quant_asymmetric, (X,), {"gate": "clamped", "interleaved": True, "limit": 1}),
        (ops.quantize, (X.repeat(1, 3),), {"block_size": 32, "dtype": "uint8"}),
        (ops.quantize_asymmetric, (X,), {}),
        (ops.quant_update_scatter, (CACHE, torch.tensor([2]), X[None], X[0]), {}),
        (ops.quant_update_scatter, (CACHE, torch.tensor([2, -1]), X), PAGED),
        (ops.dequantize, (CACHE, X[0, :9]), {"per_row": True}),
        (ops.dequantize, (CACHE, X[0]), {"dtype": torch.bfloat16}),
        (ops.unique, (X.round(),), {"return_counts": True}),
        (ops.unique, (X.long(),), {"return_inverse": True, "sorted": False}),
        (ops.addr, (X, X[:, 0], X[0]), {"alpha": 0.5}),
        (ops.matrix_diag, (X,), {}),
    ],
)
def test_opcheck(op, arguments, options):
    assert set(torch.library.opcheck(op.default, arguments, options).values()) == {"SUCCESS"}


def test_every_operator_traces_whole_with_dynamic_shapes():
    def step(x, cache):
        y, scale = ops.swiglu_quant(x)
        ops.quant_update_scatter(cache, torch.tensor([1]), x[None], x[0].abs())
        values, _, counts = ops.unique(y, return_counts=True)
        diagonal = ops.matrix_diag(scale)
        return ops.addr(diagonal, scale, scale), ops.dequantize(cache, x[0]), values * counts

    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    for rows in (5, 3, 7):
        x = torch.randn(rows, 16)
        with torch.compiler.set_stance("default" if rows == 5 else "fail_on_recompile"):
            got = compiled(x, CACHE.clone())
        torch.testing.assert_close(got, step(x, CACHE.clone()), rtol=0, atol=0)
        assert got[1].any()


@pytest.mark.parametrize("cache", [torch.int8, torch.float8_e4m3fn])
@torch.no_grad()
def test_the_model_example_follows_the_model_s_own_forward_pass(cache):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 50}
    model = LlamaForCausalLM(LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2))
    decoder, ids = llama.Decoder(model, 32), torch.randint(50, [32])
    versions = decoder.versions(ids, cache)
    logits = {name: decoder.logits(parts, ids) for name, parts in versions.items()}
    torch.testing.assert_close(logits["unquantised"], model(ids[None]).logits[0])
    torch.testing.assert_close(logits["tilekey"], logits["plain"], rtol=0, atol=2e-3)
    torch.testing.assert_close(logits["tilekey"], logits["unquantised"], rtol=0, atol=0.05)
    one_token = decoder.logits(versions["tilekey"], ids[31:], 31)
    torch.testing.assert_close(one_token[0], logits["tilekey"][31], rtol=0, atol=2e-3)


def one_rank(rank, directory):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{directory}/meeting", rank=rank, world_size=2)
    torch.save(sharded.run(), directory / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_match_one_process_running_the_same_shards(tmp_path):
    torch.multiprocessing.spawn(one_rank, (tmp_path,), nprocs=2)
    terms, caches = zip(sharded.shard(0, 2), sharded.shard(1, 2), strict=True)
    for rank in range(2):
        output, cache = torch.load(tmp_path / f"{rank}.pt")
        assert torch.equal(output, terms[0] + terms[1])
        assert torch.equal(cache, torch.cat(caches, dim=1))
    assert tk.dequantize(cache, torch.ones(1)).any()
