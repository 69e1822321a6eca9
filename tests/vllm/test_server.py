"""The real server, driven as a user would. `./dev vllm test` runs these."""

import contextlib
import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from checks import check_against_the_decoder

import gguf_models
import tilekey as tk
from batches.server import ENVIRONMENT, serving
from tilekey.models import load_decoder

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLED = {"temperature": 0.9, "top_p": 0.95}
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def client():
    """Its cache holds 704 tokens, and a step takes 100."""
    options = ["--max-model-len", 400, "--num-gpu-blocks-override", 45, "--max-num-seqs", 8]
    options += ["--max-num-batched-tokens", 100, "--additional-config", '{"cache": "int8"}']
    with serving(NAME, *options) as client:
        yield client


@pytest.fixture(scope="module")
def decoder():
    return load_decoder(NAME, cache="int8")


def complete(client, prompt, model=NAME, **settings):
    body = {"return_token_ids": True, "temperature": 0, "max_tokens": 8} | settings
    return client.completions.create(model=model, prompt=prompt, extra_body=body).choices


def metric(client, name):
    with urllib.request.urlopen(str(client.base_url).replace("v1/", "metrics")) as page:
        return float(re.search(rf"^vllm:{name}\S* (\S+)", page.read().decode(), re.MULTILINE)[1])


def check_answer(decoder, prompt, answer, seed):
    scores = answer.logprobs.token_logprobs
    check_against_the_decoder(decoder, prompt, answer.token_ids, scores, seed, **SAMPLED)


def test_answers_are_the_same_under_load_from_the_prefix_cache_and_after_preemption(
    client, decoder
):
    prompts = [[*range(500, 570), *range(1000 * n, 1000 * n + 20 * n)] for n in range(1, 7)]

    def ask(n):
        settings = SAMPLED | {"seed": n, "logprobs": n % 3, "max_tokens": 100, "ignore_eos": True}
        return complete(client, prompts[n], **settings)[0]

    with ThreadPoolExecutor(len(prompts)) as pool:
        answers = list(pool.map(ask, range(len(prompts))))
    assert metric(client, "num_preemptions_total") > 0
    assert metric(client, "prefix_cache_hits_total") > 0
    for n, answer in enumerate(answers):
        check_answer(decoder, prompts[n], answer, n)


def test_a_prompt_is_scored_across_its_chunks(client, decoder):
    prompt = list(range(2000, 2230))
    logits = gguf_models.all_logits(decoder, prompt)[:-1]
    expected = tk.sample(logits, 0, 0, choices=np.array(prompt[1:]), top_n=1)
    for _ in range(2):
        scores = complete(client, prompt, prompt_logprobs=1, max_tokens=1)[0].prompt_logprobs[1:]
        own = [score[str(token)] for score, token in zip(scores, prompt[1:], strict=True)]
        assert [score["logprob"] for score in own] == expected.logprobs[:, 0].tolist()
        assert [score["rank"] for score in own] == expected.ranks.tolist()


def test_a_chat_streams_and_ends(client):
    ask = {"model": NAME, "messages": QUESTION, "temperature": 0, "max_tokens": 100}
    whole = client.chat.completions.create(**ask).choices[0]
    pieces = client.chat.completions.create(**ask, stream=True)
    assert "".join(p.choices[0].delta.content or "" for p in pieces) == whole.message.content
    assert ("Paris" in whole.message.content, whole.finish_reason) == (True, "stop")


def test_a_schema_shapes_the_answer(client):
    schema = {"type": "object", "properties": {"city": {"enum": ["Rome", "Paris"]}}}
    schema |= {"required": ["city"], "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    answer = client.chat.completions.create(
        model=NAME, messages=QUESTION, response_format=form, temperature=0
    )
    assert json.loads(answer.choices[0].message.content) == {"city": "Paris"}


def test_settings_steer_the_answer(client):
    def made(**settings):
        return complete(client, "The capital of France is", **settings)[0]

    plain = made(logprobs=0)
    assert plain.text.startswith(" Paris.")
    assert made(stop=["."]).text == " Paris"
    assert "Paris" not in made(bad_words=["Paris"]).text
    assert set(made(allowed_token_ids=[700, 701]).token_ids) <= {700, 701}
    ending = {"logit_bias": {"2": 100}}
    assert [
        len(made(**ending, **more).token_ids)
        for more in ({}, {"min_tokens": 3}, {"ignore_eos": True})
    ] == [1, 4, 8]
    assert made(**ending, logprobs=0).logprobs.token_logprobs[0] < -1  # those of the raw logits
    assert made(temperature=1, top_k=1).text == made(temperature=1, min_p=1).text == plain.text
    several = complete(client, "Once", n=3, temperature=1, seed=5)
    assert len({choice.text for choice in several}) == 3
    assert (
        complete(client, "Once", temperature=1)[0].text
        != complete(client, "Once", temperature=1)[0].text
    )


def test_penalties_follow_their_formulas(client, decoder):
    prompt = decoder.tokenizer("a a a a b b b b a a a a").input_ids
    penalties = {"repetition_penalty": 1.2, "frequency_penalty": 0.4, "presence_penalty": -0.9}
    made = complete(client, prompt, max_tokens=24, ignore_eos=True, **penalties)[0].token_ids
    for count, row in enumerate(
        gguf_models.all_logits(decoder, prompt + made)[len(prompt) - 1 : -1]
    ):
        for token in set(prompt + made[:count]):
            times = made[:count].count(token)
            row[token] *= 1 / 1.2 if row[token] > 0 else 1.2
            row[token] -= 0.4 * times - 0.9 * (times > 0)
        assert row.argmax() == made[count]
    assert made != complete(client, prompt, max_tokens=24, ignore_eos=True)[0].token_ids


@pytest.mark.parametrize(
    ("prompt", "settings", "words"),
    [
        ([5] * 500, {}, "maximum context length"),
        ([49152], {}, "vocabulary"),
        ([5], {"logit_bias": {"49152": 1}}, "vocab"),
        ([5], {"logprobs": 1, "logprob_token_ids": [3]}, "logprob_token_ids"),
    ],
)
def test_a_bad_request_fails_alone(client, prompt, settings, words):
    with pytest.raises(openai.BadRequestError, match=words):
        complete(client, prompt, **settings)
    assert len(complete(client, [5], ignore_eos=True)[0].token_ids) == 8


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1e-30, "top_p": 1e-60, "top_k": 2**40},
        {"temperature": 1, "seed": -(2**63), "repetition_penalty": 1e-60},
        {"temperature": 1, "repetition_penalty": 1e300, "min_tokens": 2, "allowed_token_ids": [2]},
        {"temperature": 1, "allowed_token_ids": [700], "structured_outputs": {"choice": ["no"]}},
    ],
)
def test_extreme_settings_do_not_end_the_engine(client, settings):
    with contextlib.suppress(openai.APIStatusError):
        complete(client, [500, 501], **settings)
    assert len(complete(client, [5], ignore_eos=True)[0].token_ids) == 8


def test_a_client_that_hangs_up_gives_its_place_back(client):
    before = metric(client, "generation_tokens_total")
    ask = {"model": NAME, "prompt": "Once", "max_tokens": 390, "extra_body": {"ignore_eos": True}}
    with client.completions.create(**ask, stream=True) as stream:
        next(stream)
    complete(client, [5], max_tokens=390, ignore_eos=True)
    assert metric(client, "generation_tokens_total") - before < 2 * 390
    assert metric(client, "num_requests_running") == 0


def test_a_gguf_file_on_two_ranks_has_the_bytes_of_one(tmp_path):
    path = gguf_models.write(tmp_path / "a.gguf", "gemma3", layers=6)
    options = ["--tensor-parallel-size", 2, "--additional-config", '{"weights": "q4_0"}']
    with serving(path, *options, "--kv-cache-memory-bytes", "8M") as client:
        prompt = gguf_models.some_tokens(150).tolist()
        settings = SAMPLED | {"logprobs": 0, "max_tokens": 30, "ignore_eos": True}
        answer = complete(client, prompt, str(path), seed=1, **settings)[0]
        check_answer(load_decoder(path, "q4_0"), prompt, answer, 1)
        assert len(complete(client, prompt, str(path), **settings)[0].token_ids) == 30
        chat = client.chat.completions.create(
            model=str(path), messages=QUESTION, logit_bias={"4": 100}
        )
        assert (chat.usage.completion_tokens, chat.choices[0].finish_reason) == (1, "stop")


def test_settings_that_would_be_ignored_are_refused_at_the_start(interpreter):
    program = f"""
        from vllm import EngineArgs

        for name, value in {{
            "enable_lora": True,
            "kv_cache_dtype": "fp8",
            "block_size": 24,
            "disable_hybrid_kv_cache_manager": True,
            "pipeline_parallel_size": 2,
            "hf_overrides": {{"rms_norm_eps": 1.0}},
            "additional_config": {{"weight": "q4_0"}},
        }}.items():
            try:
                EngineArgs({NAME!r}, **{{name: value}}).create_engine_config()
            except ValueError as error:
                print("tilekey" in str(error))
    """
    assert interpreter(program, **ENVIRONMENT, VLLM_LOGGING_LEVEL="ERROR") == ["True"] * 7


def test_the_plug_in_does_nothing_unless_it_is_named(interpreter, monkeypatch):
    monkeypatch.delenv("VLLM_PLUGINS", raising=False)
    program = "from vllm.platforms import current_platform as p; print(type(p).__name__)"
    assert "TilekeyPlatform" not in interpreter(program)
