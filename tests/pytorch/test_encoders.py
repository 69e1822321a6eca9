"""`load_encoder` on tiny models, against sentence-transformers."""

import json
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny_encoders import FAMILIES, PAIRS, TEXTS, WIDTH, edit, error, save, tiny_encoder
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification

import tilekey as tk
from tilekey.models import load_encoder
from tilekey.transformers import accelerate

EXACT = 1e-3  # with f32 weights, only queries, keys and values are rounded


@pytest.fixture
def bare(tmp_path):
    return save(tmp_path / "bare", tiny_encoder())


@pytest.fixture
def folder(bare, tmp_path):
    chain = [modules.Pooling(WIDTH), modules.Dense(WIDTH, 24), modules.Normalize()]
    SentenceTransformer(modules=[modules.Transformer(bare), *chain]).save(
        str(tmp_path / "full"), create_model_card=False
    )
    return tmp_path / "full"


def reranker(path, family="bert", labels=1):
    return save(path, tiny_encoder(family, AutoModelForSequenceClassification, num_labels=labels))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_vectors_and_scores_of_sentence_transformers(tmp_path, family):
    path = save(tmp_path / "lm", tiny_encoder(family, AutoModelForMaskedLM))
    wanted = SentenceTransformer(path).encode(TEXTS)
    assert error(load_encoder(path, "f32").encode(TEXTS), wanted) < EXACT
    for labels in (1, 3):
        path = reranker(tmp_path / str(labels), family, labels)
        wanted = CrossEncoder(path).predict(PAIRS)
        assert error(load_encoder(path, "f32").score(PAIRS), wanted) < EXACT


@pytest.mark.parametrize(
    ("weights", "bound", "changes"),
    [
        ("q8_0", 0.02, {}),
        ("q8_0", 0.02, {"hidden_size": 52, "intermediate_size": 70}),
        ("int8", 0.03, {}),
        ("q4_0", 0.3, {}),
        ("bf16", 0.01, {}),
        ("f16", EXACT, {}),
        ("f32", EXACT, {"hidden_act": "relu", "layer_norm_eps": 0.5}),
        ("f32", EXACT, {"hidden_act": "gelu_new", "num_attention_heads": 1}),
        ("f32", EXACT, {"hidden_act": "silu"}),
    ],
)
def test_formats_and_settings(tmp_path, weights, bound, changes):
    path = save(tmp_path, tiny_encoder(**changes))
    wanted = SentenceTransformer(path).encode(TEXTS)
    assert error(load_encoder(path, weights).encode(TEXTS), wanted) < bound


@pytest.mark.parametrize("factor", [2.0**17, 2.0**-24])
def test_keys_outside_the_range_of_f16(tmp_path, factor):
    model = tiny_encoder()
    attention = model.encoder.layer[0].attention.self
    for linear, by in (attention.key, factor), (attention.query, 1 / factor):
        linear.weight.data *= by
        linear.bias.data *= by
    path = save(tmp_path, model)
    wanted = SentenceTransformer(path).encode(TEXTS)
    assert error(load_encoder(path, "f32").encode(TEXTS), wanted) < 0.005
    assert error(load_encoder(path).encode(TEXTS), wanted) < 0.02


def test_large_channels_are_smoothed(tmp_path):
    """Each norm adds a large bias to one channel, which the next products all but ignore."""
    model = tiny_encoder(num_hidden_layers=1)
    layer = model.encoder.layer[0]
    for norm in model.embeddings.LayerNorm, layer.attention.output.LayerNorm:
        norm.bias.data[[3, 40]] = 100
    for linear in layer.attention.output.dense, layer.output.dense:
        linear.bias.data[[3, 40]] = -100
    attention = layer.attention.self
    for linear in attention.query, attention.key, attention.value, layer.intermediate.dense:
        linear.weight.data[:, [3, 40]] /= 100
    path = save(tmp_path, model)
    assert error(load_encoder(path).encode(TEXTS), SentenceTransformer(path).encode(TEXTS)) < 0.04


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    "modes", [("cls",), ("cls", "lasttoken", "max", "weightedmean", "mean_sqrt_len_tokens", "mean")]
)
def test_the_folders_recipe_is_obeyed_with_the_same_bytes_as_accelerate(
    bare, tmp_path, modes, include_prompt
):
    norm = modules.LayerNorm(40)
    norm.norm.bias.data.normal_()
    chain = [
        modules.Transformer(bare),
        modules.Pooling(WIDTH, modes, include_prompt),
        modules.Dense(WIDTH * len(modes), 40),
        modules.Dropout(),
        norm,
        modules.Dense(40, 20, bias=False, activation_function=torch.nn.Identity()),
        modules.Normalize(),
    ]
    prompts = {"query": "Ask: ", "other": "b "}
    path = str(tmp_path / "full")
    SentenceTransformer(modules=chain, prompts=prompts, default_prompt_name="query").save(
        path, create_model_card=False
    )
    edit(tmp_path / "full/sentence_bert_config.json", max_seq_length=20, do_lower_case=True)
    edit(tmp_path / "full/config_sentence_transformers.json", truncate_dim=16)
    theirs, ours = SentenceTransformer(path), load_encoder(path, "f32")
    for options in [
        {},
        {"prompt_name": "other"},
        {"prompt": ""},
        {"truncate_dim": 5, "normalize_embeddings": True},
    ]:
        assert error(ours.encode(TEXTS, **options), theirs.encode(TEXTS, **options)) < 2 * EXACT
    accelerated = accelerate(theirs, "f32").encode(TEXTS, batch_size=3)
    assert accelerated.tobytes() == ours.encode(TEXTS).tobytes()


@pytest.mark.parametrize("weights", ["q8_0", "int8", "f32"])
def test_the_first_token_is_the_same_when_the_last_layer_computes_no_other(bare, tmp_path, weights):
    vectors = []
    for modes in ("cls",), ("cls", "mean"):
        path = str(tmp_path / str(len(modes)))
        chain = [modules.Transformer(bare), modules.Pooling(WIDTH, modes)]
        SentenceTransformer(modules=chain).save(path, create_model_card=False)
        vectors.append(load_encoder(path, weights).encode(TEXTS)[:, :WIDTH].tobytes())
    assert vectors[0] == vectors[1]


def test_an_old_folder(bare, tmp_path):
    """Its transformer is in a subfolder, its pooling is flags, and its norms say gamma and beta."""
    (tmp_path / "1_Pooling").mkdir()
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}
    edit(tmp_path / "1_Pooling/config.json", word_embedding_dimension=WIDTH, **flags)
    listed = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (path, kind) in enumerate([("bare", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    (tmp_path / "modules.json").write_text(json.dumps(listed))
    edit(tmp_path / "bare/sentence_roberta_config.json", max_seq_length=9)
    wanted = SentenceTransformer(str(tmp_path)).encode(TEXTS)
    file = tmp_path / "bare/model.safetensors"
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values.copy()
        for name, values in safetensors.numpy.load_file(file).items()
    }
    file.unlink()
    safetensors.numpy.save_file(renamed, file)
    assert error(load_encoder(tmp_path, "f32").encode(TEXTS), wanted) < EXACT


def test_the_scores_activation_is_found_wherever_it_is_kept(tmp_path):
    def check(path):
        wanted = CrossEncoder(str(path)).predict(PAIRS)
        assert error(load_encoder(path, "f32").score(PAIRS), wanted) < 3 * EXACT

    path = reranker(tmp_path / "old")
    edit(tmp_path / "old/config.json", sbert_ce_default_activation_function="torch.nn.Identity")
    check(path)
    edit(tmp_path / "old/config.json", sentence_transformers={"activation_fn": "torch.nn.Tanh"})
    check(path)
    model = CrossEncoder(path, activation_fn=torch.nn.SiLU(), prompts={"q": "is "})
    model.default_prompt_name = "q"
    model.save(str(tmp_path / "new"), create_model_card=False)
    check(tmp_path / "new")

    score = modules.Dense(WIDTH, 1, module_output_name="scores")
    chain = [modules.Transformer(path), modules.Pooling(WIDTH), score]
    CrossEncoder(modules=chain).save(str(tmp_path / "pooled"), create_model_card=False)
    check(tmp_path / "pooled")


@pytest.mark.parametrize("method", ["encode", "score"])
def test_a_result_has_the_same_bytes_in_any_batch_and_on_any_target(tmp_path, rng, method):
    encoder = load_encoder(reranker(tmp_path))
    run, inputs = getattr(encoder, method), TEXTS if method == "encode" else PAIRS
    alone = np.array([run(one) for one in inputs])
    for threads, isa in enumerate([*tk.isas(), *tk.isas()[:1] * 2]):
        order = rng.integers(len(inputs), size=rng.integers(1, 80))
        with tk.options(isa=isa, threads=1 + threads % 3):
            for _ in range(2):  # the second time, the programs have been recorded
                assert run([inputs[i] for i in order]).tobytes() == alone[order].tobytes()
    with ThreadPoolExecutor(4) as threads:
        assert np.array(list(threads.map(run, inputs * 4))).tobytes() == alone.tobytes() * 4
    assert getattr(pickle.loads(pickle.dumps(encoder)), method)(inputs).tobytes() == alone.tobytes()


def test_memory_grows_only_by_the_vectors(bare):
    encoder = load_encoder(bare)

    def peak(count):
        tracemalloc.start()
        vectors = encoder.encode(["a few short words"] * count, truncate_dim=4)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - vectors.nbytes

    peak(1024)
    assert peak(4096) < 1.25 * peak(1024)


def test_texts_come_in_many_forms(bare, capsys):
    encoder = load_encoder(bare)
    wanted = encoder.encode(TEXTS)
    assert (wanted.dtype, capsys.readouterr().err.count("text")) == (np.float32, 0)
    for texts in iter(TEXTS), tuple(TEXTS), np.array(TEXTS):
        assert np.array_equal(encoder.encode(texts), wanted)
    assert encoder.encode([]).shape == (0, WIDTH)
    encoder.encode(TEXTS, show_progress_bar=True)
    assert "8/8" in capsys.readouterr().err


def test_bad_arguments_are_named(folder, tmp_path):
    encoder, scorer = load_encoder(folder), load_encoder(reranker(tmp_path / "pairs"))
    for call, words in [
        (lambda: encoder.encode(["a", None]), r"texts\[1\] is a NoneType"),
        (lambda: encoder.encode(["\ud800"]), r"texts\[0\] is not valid Unicode"),
        (lambda: encoder.encode({"a": "b"}), "texts is a mapping"),
        (lambda: encoder.encode("a", prompt_name="x"), "has only: query, document"),
        (lambda: encoder.encode("a", prompt="x", prompt_name="query"), "both given"),
        (lambda: encoder.encode("a", truncate_dim=0), "truncate_dim is 0"),
        (lambda: encoder.score(PAIRS), "no head that scores pairs"),
        (lambda: scorer.score([("a", "b"), "ab"]), r"pairs\[1\] must be a pair"),
        (lambda: scorer.score([("a", 1)]), r"pairs\[0\]\[1\] is a int"),
        (lambda: load_encoder(folder, "q3"), "weights is 'q3'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            call()
    encoder.max_length = 51
    with pytest.raises(ValueError, match="max_length is 51, but it must be from 3 to 50"):
        encoder.encode("a")


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("config.json", "model_type", "mpnet"),
        ("config.json", "is_decoder", True),
        ("config.json", "position_embedding_type", "relative_key"),
        ("config.json", "hidden_act", "mish"),
        ("config.json", "num_attention_heads", 3),
        ("config.json", "auto_map", {"AutoModel": "other.Model"}),
        ("config.json", "quantization_config", {"quant_method": "gptq"}),
        ("config_sentence_transformers.json", "model_type", "SparseEncoder"),
        ("config_sentence_transformers.json", "default_prompt_name", "absent"),
        ("config_sentence_transformers.json", "novelty", 1),
        ("sentence_bert_config.json", "transformer_task", "fill-mask"),
        ("sentence_bert_config.json", "processing_kwargs", {"text": {"max_length": 3}}),
        ("1_Pooling/config.json", "pooling_mode", "median"),
        ("2_Dense/config.json", "use_residual", True),
        ("2_Dense/config.json", "in_features", 3),
        ("2_Dense/config.json", "activation_function", "torch.nn.Mish"),
        ("2_Dense/config.json", "module_input_name", "token_embeddings"),
    ],
)
def test_a_setting_that_would_not_be_obeyed_is_refused_by_name(folder, file, key, value):
    edit(folder / file, **{key: value})
    with pytest.raises(ValueError, match=f"{file}.*{key}"):
        load_encoder(folder)


def test_files_that_would_not_be_obeyed_are_refused_by_name(folder):
    def refused(words):
        with pytest.raises((FileNotFoundError, ValueError), match=words):
            load_encoder(folder)

    file = folder / "model.safetensors"
    tensors = safetensors.numpy.load(file.read_bytes())
    file.unlink()
    safetensors.numpy.save_file(tensors | {"encoder.layer.1.gate": np.ones(1)}, file)
    refused("encoder.layer.1.gate, which is not supported")
    edit(folder / "config.json", num_hidden_layers=10**9)
    refused("no tensor encoder.layer.2.attention")
    edit(folder / "config.json", vocab_size=141)
    refused(r"word_embeddings.weight has shape \[140, 64\]")
    (folder / "2_Dense/model.safetensors").rename(folder / "2_Dense/pytorch_model.bin")
    refused("2_Dense/pytorch_model.bin")
    edit(folder / "adapter_config.json")
    refused("adapter_config.json")
    listed = folder / "modules.json"
    listed.write_text(listed.read_text().replace('.Dense"', '.Router"'))
    refused("module 2 is .*Router")


def test_pytorch_is_not_needed(folder):
    program = (
        "import sys; sys.modules['torch'] = None; from tilekey.models import load_encoder;"
        "print(load_encoder(sys.argv[1]).encode('a cat').tobytes().hex())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, folder], text=True)
    assert printed.strip() == load_encoder(folder).encode("a cat").tobytes().hex()
