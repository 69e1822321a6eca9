"""Encoders with random weights, saved as people's folders are."""

import json
import string

import numpy as np
import torch
import transformers

TEXTS = [
    "a cat sat on the mat",
    "",
    "  Hello, World! ",
    "x",
    "Ünïcödé 東京 привет 🙂",
    "one [PAD] within, and a [SEP]",
    "long " * 200,
    "the quick brown fox jumps",
]
PAIRS = list(zip(TEXTS, TEXTS[3:] + TEXTS[:3], strict=True))
FAMILIES = ["bert", "roberta", "xlm-roberta", "camembert", "distilbert"]
WIDTH = 64


def tokenizer(family):
    letters = string.ascii_letters + "東京приве"
    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    kind = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
    return kind({word: i for i, word in enumerate(words)}, do_lower_case=False, model_max_length=48)


def tiny_encoder(family="bert", kind=transformers.AutoModel, **changes):
    torch.manual_seed(0)
    middle = "hidden_dim" if family == "distilbert" else "intermediate_size"
    settings = {
        "vocab_size": 140,
        "hidden_size": WIDTH,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 50,
        "pad_token_id": 1,
        middle: 96,
    }
    model = kind.from_config(transformers.AutoConfig.for_model(family, **settings | changes))
    for name, parameter in model.named_parameters():
        scales = name.lower().endswith("norm.weight")
        parameter.data.normal_(1 if scales else 0, 0.15)
    return model.eval()


def save(folder, model):
    model.save_pretrained(folder)
    tokenizer(model.config.model_type).save_pretrained(folder)
    return str(folder)


def edit(file, **changes):
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | changes))


def error(got, wanted):
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
