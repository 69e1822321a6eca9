"""`accelerate` on tiny encoders, against the same models as they were."""

import copy

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tiny_encoders import FAMILIES, PAIRS, TEXTS, WIDTH, error, save, tiny_encoder, tokenizer

from tilekey.models import load_encoder
from tilekey.transformers import accelerate

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def batch(family, **options):
    texts = map(list, zip(*PAIRS, strict=True))
    return tokenizer(family)(*texts, padding=True, truncation=True, return_tensors="pt", **options)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("head", ["", "ForSequenceClassification", "ForMaskedLM"])
def test_bare_models_give_their_own_outputs(family, head):
    model, inputs = tiny_encoder(family, getattr(transformers, f"AutoModel{head}")), batch(family)
    wanted = model(**inputs)
    assert accelerate(model, "f32") is model
    got, kept = model(**inputs), inputs["attention_mask"].bool()
    assert (type(got), got.keys()) == (type(wanted), wanted.keys())
    for name, values in wanted.items():
        part = kept if values.ndim == 3 else ...
        assert error(got[name][part], values[part]) < 2e-3
    assert torch.equal(model(**inputs, return_dict=False)[0], got[0])
    assert torch.equal(copy.deepcopy(model)(**inputs)[0], got[0])
    assert sum(p.numel() for p in model.base_model.parameters()) == 0


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_masks_with_holes_and_given_positions(family):
    model, inputs = tiny_encoder(family), batch(family, padding_side="left")
    inputs["attention_mask"][:, -3] = 0
    kept = inputs["attention_mask"].bool()
    calls = [{**inputs}, {**inputs, "position_ids": torch.arange(48).flip(0)[None]}]
    wanted = [model(**call)[0][kept] for call in calls]
    accelerate(model, "f32")
    for call, states in zip(calls, wanted, strict=True):
        assert error(model(**call)[0][kept], states) < 2e-3


def test_rows_and_batches_with_no_tokens():
    model, ids = accelerate(tiny_encoder()), torch.tensor([[0, 5, 2], [0, 6, 2]])
    assert not model(ids, torch.zeros_like(ids))[0].any()
    states = model(ids, torch.tensor([[0, 0, 0], [1, 1, 1]]))[0]
    assert torch.equal(states[1:], model(ids[1:])[0])
    assert model(ids[:0])[0].shape == (0, 3, WIDTH)


def test_a_cross_encoder_has_the_logits_of_load_encoder(tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    path = save(tmp_path, tiny_encoder("bert", kind, num_labels=2))
    got = accelerate(CrossEncoder(path)).predict(PAIRS, batch_size=3)
    assert got.tobytes() == load_encoder(path).score(PAIRS).tobytes()


def test_modules_that_are_not_known_go_on_running(tmp_path):
    dense = modules.Dense(WIDTH, WIDTH, activation_function=torch.nn.Mish(), use_residual=True)
    chain = [modules.Transformer(save(tmp_path, tiny_encoder())), modules.Pooling(WIDTH), dense]
    model = SentenceTransformer(modules=chain)

    def outputs():
        tokens = model.encode(TEXTS, output_value="token_embeddings")
        return model.encode(TEXTS), np.concatenate(tokens)

    wanted = outputs()
    accelerate(model, "f32")
    assert max(map(error, outputs(), wanted)) < 1e-3


def test_a_model_in_bf16_keeps_its_dtype():
    model = accelerate(tiny_encoder(kind=transformers.AutoModelForMaskedLM).bfloat16())
    assert model(**batch("bert")).logits.dtype == torch.bfloat16


def test_what_would_not_be_obeyed_is_refused(tmp_path):
    model = tiny_encoder(kind=transformers.AutoModelForSequenceClassification)
    ids, hook = torch.tensor([[0, 5, 2]]), model.classifier.register_forward_hook(print)
    with pytest.raises(ValueError, match="classifier has a hook"):
        accelerate(model)
    hook.remove()
    model(ids, output_hidden_states=True)  # Transformers leaves hooks of its own
    with pytest.raises(ValueError, match="cache is given"):
        accelerate(model, cache="int8")
    accelerate(model)
    for call, words in [
        (lambda: accelerate(model), "accelerated already"),
        (lambda: model(ids, output_attentions=True), "output_attentions is given"),
        (lambda: model(ids, labels=ids[:, 0]), "labels is given"),
        (lambda: model(ids + 140), "input_ids has 145, but the model's vocab_size is 140"),
        (lambda: model(ids, token_type_ids=ids), "type_vocab_size is 2"),
        (lambda: model(ids.repeat(1, 17)), "max_position_embeddings is 50"),
        (lambda: model(ids, ids.sign()), "hides the first token"),
        (lambda: model(ids, torch.ones(1, 3, 3)), "attention_mask must have the shape"),
        (lambda: model.save_pretrained(tmp_path), "no float weights"),
        (lambda: model.load_state_dict({}, strict=False), "no float weights"),
        (lambda: torch.enable_grad()(model.train())(ids), "cannot be trained"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=words):
            call()
