"""Windows and recurrent states under vLLM's scheduler, which runs in this process to save time."""

import contextlib

import pytest
from checks import check_against_the_decoder

from batches.server import ENVIRONMENT
from model import families
from pytorch.tiny_models import VARIANTS, VOCABULARY, tiny, wrap
from tilekey.models import load_decoder

SAMPLED = {"temperature": 0.9, "top_p": 0.95}


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (ENVIRONMENT | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}).items():
            patch.setenv(name, value)
        yield


def save(name, folder):
    if name.endswith(".gguf"):
        return families.WRITERS[name.removesuffix(".gguf")](folder / name, small=True)
    variant = name.removeprefix("wrapped ")
    tiny(**VARIANTS.get(variant, {"kind": variant})).save_pretrained(folder / "text")
    return folder / "text" if name == variant else wrap(folder / "text", folder)


class Engine:
    def __init__(self, llm, decoder):
        self.llm, self.decoder = llm, decoder

    def ask(self, prompts, count):
        """Check every answer. Return them, and how many tokens of each prompt were cached."""
        from vllm import SamplingParams

        settings = SAMPLED | {"logprobs": 0, "max_tokens": count, "ignore_eos": True}
        results = self.llm.generate(
            [{"prompt_token_ids": prompt} for prompt in prompts],
            [SamplingParams(seed=seed, **settings) for seed in range(len(prompts))],
            use_tqdm=False,
        )
        answers = [list(result.outputs[0].token_ids) for result in results]
        for seed, (prompt, made, result) in enumerate(zip(prompts, answers, results, strict=True)):
            scores = [s[t].logprob for s, t in zip(result.outputs[0].logprobs, made, strict=True)]
            assert len(made) == count
            check_against_the_decoder(self.decoder, prompt, made, scores, seed, **SAMPLED)
        return answers, [result.num_cached_tokens for result in results]

    def preemptions(self):
        return sum(m.value for m in self.llm.get_metrics() if m.name == "vllm:num_preemptions")


@contextlib.contextmanager
def running(path, pages, **options):
    from vllm import LLM

    usual = {"max_model_len": 600, "max_num_batched_tokens": 100, "max_num_seqs": 8}
    usual |= {"skip_tokenizer_init": True, "disable_log_stats": False}
    llm = LLM(str(path), num_gpu_blocks_override=pages, **usual | options)
    try:
        yield Engine(llm, load_decoder(path))
    finally:
        llm.llm_engine.engine_core.shutdown()


def texts(rng, shared, *lengths):
    start = rng.integers(VOCABULARY, size=shared).tolist()
    return [start + rng.integers(VOCABULARY, size=length).tolist() for length in lengths]


@pytest.mark.parametrize(
    ("name", "pages", "options"),
    [
        ("wrapped qwen3_5", 60, {}),
        ("qwen35moe.gguf", 30, {"max_model_len": 1000, "prefix_match_unit": 16}),
        ("wrapped gemma4_small", 60, {}),
        ("gemma4moe.gguf", 70, {}),
    ],
)
def test_answers_are_the_same_from_the_prefix_cache_and_after_preemption(
    name, pages, options, tmp_path, rng
):
    with running(save(name, tmp_path), pages, **options) as engine:
        prompt = texts(rng, 0, 300)[0]
        (answer,), _ = engine.ask([prompt], 40)
        for again in (prompt, prompt + answer + [5, 6]):
            assert engine.ask([again], 10)[1][0] >= 256

        before = engine.preemptions()
        engine.ask(texts(rng, 140, 1, 4, 20, 37, 52, 90), 150)
        assert engine.preemptions() > before


def test_states_without_a_prefix_cache(tmp_path, rng):
    with running(save("wrapped qwen3_5", tmp_path), 30, enable_prefix_caching=False) as engine:
        before = engine.preemptions()
        assert engine.ask(texts(rng, 70, 1, 4, 20, 37), 150)[1] == [0] * 4
        assert engine.preemptions() > before


@pytest.mark.parametrize(("name", "pages"), [("mistral", 10), ("wrapped gemma4_small", 82)])
def test_a_context_that_fits_only_because_windows_give_their_pages_back(name, pages, tmp_path, rng):
    with running(save(name, tmp_path), pages, max_model_len=1000) as engine:
        tables = len(engine.decoder.layout(16, by_kind=True).windows)
        assert 1.5 * pages < tables * 1000 / 16
        before = engine.preemptions()
        engine.ask(texts(rng, 0, 900), 100)
        assert engine.preemptions() == before


@pytest.mark.parametrize(
    "options",
    [{"mamba_block_size": 64}, {"mamba_ssm_cache_dtype": "float16"}, {"use_replayssm": True}],
)
def test_a_setting_for_states_that_would_be_ignored_is_refused(options, tmp_path):
    path = save("wrapped qwen3_5", tmp_path)
    refused = pytest.raises(ValueError, match=f"tilekey does not support .*{next(iter(options))}")
    with refused, running(path, 60, **options):
        pass
