"""What Transformers and other tools ask of a model."""

import contextlib
import copy
import itertools
import json
import pickle
import sys
import tracemalloc
import zlib

import lm_eval
import numpy as np
import pytest
import torch
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tiny_models import error, tiny, tokens
from transformers import AutoModelForCausalLM, pipeline

import gguf_models
from tilekey.transformers import PagedCache, accelerate, load

IDS = tokens(1, 8)


@pytest.fixture
def chatty(tmp_path):
    """A Gemma whose every token leads to the next of: ▁a, b, <end_of_turn>, c, c and so on."""
    words = gguf_models.vocabulary()["tokenizer.ggml.tokens"]
    tensors = gguf_models.random_tensors("gemma3")
    embedding, head = tensors["token_embd.weight"], np.zeros_like(tensors["output.weight"])
    chain = [
        words.index(word) for word in ("<start_of_turn>", "▁a", "b", "<end_of_turn>", "c", "c")
    ]
    for token, following in itertools.pairwise(chain):
        head[following] += embedding[token]
    changes = {name: 0 * values for name, values in tensors.items() if "post_" in name}
    keys = {"tokenizer.chat_template": gguf_models.TEMPLATE + "<start_of_turn>"}
    return gguf_models.write(tmp_path / "a.gguf", "gemma3", keys, changes | {"output.weight": head})


def test_a_pipeline_chats_with_a_gguf_file_s_tokenizer_and_stops(chatty):
    chat = pipeline("text-generation", load(chatty))(
        [{"role": "user", "content": "c"}], do_sample=False
    )
    assert chat[0]["generated_text"][-1]["content"].strip() == "ab"


def test_a_pipeline_of_another_model_still_needs_a_tokenizer(chatty):
    load(chatty)
    with pytest.raises(ValueError, match="tokenizer"):
        pipeline("text-generation", tiny())


def test_stop_strings_stop(chatty):
    model = load(chatty)
    t = model.packed.tokenizer
    made = model.generate(torch.tensor([[3]]), stop_strings=["b"], tokenizer=t, max_new_tokens=9)
    assert t.convert_ids_to_tokens(made[0, 1:]) == ["▁a", "b"]


def test_the_example_runs_without_pytorch_on_the_bytes_of_load_s_logits(chatty, interpreter, root):
    program = f"""
        import runpy, sys, zlib
        sys.modules["torch"] = None
        from tilekey.models import Decoder

        def step(*arguments, plain=Decoder.step):
            logits = plain(*arguments)
            print(zlib.crc32(logits))
            return logits

        Decoder.step, sys.argv = step, ["", {str(chatty)!r}, "c"]
        runpy.run_path({str(root / "examples/generate.py")!r})
    """
    model = load(chatty)
    chat = [{"role": "user", "content": "c"}]
    inputs = model.packed.tokenizer.apply_chat_template(chat, return_tensors="pt")
    steps = model.generate(
        **inputs, max_new_tokens=9, output_logits=True, return_dict_in_generate=True
    )
    assert interpreter(program) == [*(str(zlib.crc32(row.numpy())) for row in steps.logits), "ab"]


def test_lm_evaluation_harness_gets_transformers_results(chatty, tmp_path, monkeypatch):
    rows = [("The capital of France is", "Paris", "Rome"), ("Two plus two is", "four", "blue")]
    lines = [json.dumps({"text": text, "choices": choices}) for text, *choices in rows]
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    common = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": str(tmp_path / "rows.jsonl"), "cache_dir": str(tmp_path)},
        "test_split": "train",
        "doc_to_text": "text",
    }
    choice = {
        "task": "choice",
        "output_type": "multiple_choice",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
    }
    answer = {"task": "answer", "output_type": "generate_until", "doc_to_target": " {{choices[0]}}"}
    answer["generation_kwargs"] = {"until": [".", ","], "max_gen_toks": 3}
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    tiny(vocab_size=gguf_models.VOCABULARY).save_pretrained(tmp_path / "model")
    load(chatty).packed.tokenizer.save_pretrained(tmp_path / "model")

    def evaluate(model):
        results = lm_eval.simple_evaluate(
            HFLM(model, batch_size=2),
            tasks=[common | choice, common | answer],
            task_manager=TaskManager(include_defaults=False),
            bootstrap_iters=0,
        )
        scores, texts = (
            [s["filtered_resps"] for s in results["samples"][t]] for t in ("choice", "answer")
        )
        return np.array(scores), texts, results["config"]["model_num_parameters"]

    scores, *others = evaluate(load(tmp_path / "model", "f32"))
    expected_scores, *expected = evaluate(AutoModelForCausalLM.from_pretrained(tmp_path / "model"))
    np.testing.assert_allclose(scores, expected_scores, rtol=1e-3)
    assert others == expected


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_model_and_its_cache_are_pickled(again):
    model = accelerate(tiny("qwen3_moe"))
    other, cache = again((model, model(IDS[:, :5]).cache))
    assert type(other) is type(model)
    assert torch.equal(other(IDS[:, 5:], cache=cache).logits, model(IDS).logits[:, 5:])


def test_a_model_answers_what_tools_ask():
    count, model = tiny().num_parameters(), accelerate(tiny())
    expected = model(IDS).logits
    model.tie_weights()
    model.resize_token_embeddings(96)
    assert model.to("cpu").half().eval() is model
    assert (model.num_parameters(), next(model.parameters()).device.type) == (count, "cpu")
    assert torch.equal(
        model(IDS, is_causal=True, logits_to_keep=np.int64(2)).logits, expected[:, -2:]
    )
    for refused in (
        model.state_dict,
        lambda: model.load_state_dict({}),
        lambda: model.resize_token_embeddings(99),
    ):
        with pytest.raises(NotImplementedError, match="no float weights"):
            refused()
    with pytest.raises(ValueError, match="cannot move to meta"):
        model.to("meta")
    for name in ("is_causal", "an_option_of_the_future"):
        with pytest.raises(ValueError, match=f"{name}=False"):
            model(IDS, **{name: False})


def test_a_hook_on_a_layer_is_refused_and_one_on_the_model_stays():
    model, seen = tiny(), []
    model(IDS, output_hidden_states=True)  # for which Transformers leaves hooks of its own
    model.register_forward_hook(lambda *_: seen.append(1))
    hook = model.model.layers[1].mlp.register_forward_hook(lambda *_: None)
    with pytest.raises(ValueError, match=r"layers\.1\.mlp has a hook"):
        accelerate(model)
    hook.remove()
    accelerate(model)(IDS)
    assert seen == [1]


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_a_hole_in_the_mask_is_left_out_of_positions_and_windows(kind):
    ids, mask = tokens(1, 30), torch.tensor([[1] * 22 + [0, 0] + [1] * 6])
    got = accelerate(tiny(kind), "f32")(ids, mask).logits[mask > 0]
    assert error(got, tiny(kind)(ids[mask > 0][None]).logits[0]) < 1e-3


def test_padding_takes_no_second_copy_of_the_logits():
    model, ids = accelerate(tiny(vocab_size=40_000)), tokens(2, 100)
    mask = torch.ones_like(ids)
    mask[0, 0] = 0
    tracemalloc.start()
    size = model(ids, mask).logits.nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size < peak < 1.2 * size


def test_a_filled_cache_answers_as_transformers_own():
    ours, theirs = accelerate(tiny())(tokens(3, 5)).cache, tiny()(tokens(3, 5)).cache
    for ask in (
        bool,
        len,
        lambda c: (c.get_seq_length(), c.get_max_length(), c.get_mask_sizes(2, 0)),
        lambda c: (c.is_initialized, c.is_sliding, c.is_croppable, c.is_compileable),
    ):
        assert ask(ours) == ask(theirs)
    assert (ours.batch_size, bool(PagedCache())) == (3, False)


def test_an_interrupt_anywhere_leaves_a_cache_whole_or_refusing():
    model, ids = accelerate(tiny()), tokens(2, 140)
    ids[1, :60] = ids[0, :60]
    filled, expected = model(ids[:1, :60]).cache, model(ids).logits[:, -1]
    filled.batch_repeat_interleave(2)  # so the next call copies a page and grows the pool
    for stop in itertools.count():
        cache, lines = copy.deepcopy(filled), itertools.count()

        def trace(frame, *_, stop=stop, lines=lines):
            if frame.f_code.co_filename.endswith(("_cache.py", "_pool.py")):
                if next(lines) == stop:
                    raise KeyboardInterrupt
                return trace

        sys.settrace(trace)
        try:
            model(ids[:, 60:139], cache=cache)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        with contextlib.suppress(RuntimeError):
            logits = model(ids[:, cache.get_seq_length() :], cache=cache).logits
            assert torch.equal(logits[:, -1], expected)
    assert stop > 40
