"""The examples that are built on PyTorch."""

import os

import pytest
import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM

import llama
import sharded
import tilekey as tk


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
