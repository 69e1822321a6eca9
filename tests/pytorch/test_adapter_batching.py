"""`generate_batch` must give each request the tokens that it gets alone."""

import mmap
from pathlib import Path

import pytest
import torch
from tiny_models import VARIANTS, tiny, tokens
from transformers import ContinuousBatchingConfig, GenerationConfig

from tilekey.transformers import accelerate

PROMPTS = [torch.cat([tokens(140), tokens(n, seed=n)]).tolist() for n in (1, 30, 200, 52, 9)] + [
    [5]
]


def alone(model, prompt, count=20):
    return model.generate(torch.tensor([prompt]), max_new_tokens=count)[0, len(prompt) :].tolist()


@pytest.mark.parametrize(
    ("kind", "cache", "settings"),
    [
        ("llama", "auto", None),
        ("gemma3_text", "int8", {"max_batch_tokens": 50, "max_requests_per_batch": 2}),
        ("gemma4_small", "auto", {"page_size": 32}),
        ("gpt_oss", "e4m3fn", {"page_size": 64, "num_blocks": 8, "safety_margin": 0.0}),
    ],
)
def test_each_request_gets_the_tokens_that_it_gets_alone(kind, cache, settings):
    model = accelerate(tiny(**VARIANTS.get(kind, {"kind": kind})), cache=cache)
    config = settings and ContinuousBatchingConfig(**settings)
    results = model.generate_batch(PROMPTS, continuous_batching_config=config, max_new_tokens=60)
    assert [r.generated_tokens for r in results.values()] == [alone(model, p, 60) for p in PROMPTS]


def test_forks_have_their_parent_s_cache_and_a_manager_can_be_kept():
    model = accelerate(tiny())
    config = GenerationConfig(do_sample=True, top_k=1, num_return_sequences=2, max_new_tokens=20)
    for _ in range(2):
        results = model.generate_batch(PROMPTS[:2], config, persistent_manager=True)
        expected = [alone(model, prompt) for prompt in PROMPTS[:2] for _ in range(2)]
        assert [r.generated_tokens for r in results.values()] == expected
    assert model.init_continuous_batching() is model.init_continuous_batching()
    model.destroy_cached_continuous_batching_manager()


@pytest.mark.parametrize("settings", [{"page_size": 24}, {"default_compile_level": 1}])
def test_a_setting_that_would_not_work_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        accelerate(tiny()).generate_batch(PROMPTS, None, ContinuousBatchingConfig(**settings))


def test_a_cache_takes_memory_only_as_it_is_filled():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    model, before = accelerate(tiny()), resident()
    with model.continuous_batching_context_manager(GenerationConfig(do_sample=False)) as manager:
        manager.add_request(PROMPTS[0], max_new_tokens=20)
        assert manager.get_result().generated_tokens == alone(model, PROMPTS[0])
        assert resident() - before < manager.model.pool.nbytes / 4
