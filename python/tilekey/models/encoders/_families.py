"""The families of encoders, which are one layer under several names, and their configurations."""

from __future__ import annotations

from typing import NamedTuple

from tilekey._encoder_layer import Activation
from tilekey.models._settings import Settings


class LayerNames(NamedTuple):
    query: str
    key: str
    value: str
    output: str
    attention_norm: str
    up: str
    down: str
    mlp_norm: str


class Keys(NamedTuple):
    """What config.json calls each setting. The defaults are BERT's."""

    width: str = "hidden_size"
    middle: str = "intermediate_size"
    heads: str = "num_attention_heads"
    layers: str = "num_hidden_layers"
    activation: str = "hidden_act"
    types: str | None = "type_vocab_size"
    eps: str | None = "layer_norm_eps"


class Family(NamedTuple):
    prefix: str  # of the encoder's tensors, in a model that has a head
    layers: str
    names: LayerNames
    keys: Keys
    head: tuple[str, Activation, str]  # a classifier's two dense layers, and what is between
    positions_follow_padding: bool = False  # they count from pad_token_id + 1, and skip that token


_BERT = Family(
    "bert",
    "encoder.layer",
    LayerNames(
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
    ),
    Keys(),
    ("pooler.dense", "tanh", "classifier"),
)
_ROBERTA = _BERT._replace(
    prefix="roberta",
    head=("classifier.dense", "tanh", "classifier.out_proj"),
    positions_follow_padding=True,
)
_DISTILBERT = Family(
    "distilbert",
    "transformer.layer",
    LayerNames(
        "attention.q_lin",
        "attention.k_lin",
        "attention.v_lin",
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    ),
    Keys("dim", "hidden_dim", "n_heads", "n_layers", "activation", None, None),
    ("pre_classifier", "relu", "classifier"),
)
FAMILIES = {
    "bert": _BERT,
    "camembert": _ROBERTA,
    "distilbert": _DISTILBERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}

_ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_fast": "gelu_tanh",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_MUST_BE_OFF = (
    "add_cross_attention",
    "auto_map",
    "is_causal",
    "is_decoder",
    "pruned_heads",
    "quantization_config",
)
_MOST_HEAD_CHANNELS = 512


class Architecture(NamedTuple):
    family: Family
    width: int
    middle: int
    heads: int
    layers: int
    vocabulary: int
    types: int  # 0 if there is no embedding for a token's type
    positions: int
    first_position: int
    activation: Activation
    eps: float

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


def architecture_of(config: Settings) -> Architecture:
    """`config` has Transformers' defaults filled in."""
    family = FAMILIES[config.choice("model_type", FAMILIES)]
    for key in _MUST_BE_OFF:
        if config.get(key, None):
            raise config.unsupported(key)
    config.choice("position_embedding_type", ["absolute"], "absolute")
    keys = family.keys
    width, heads = config.count(keys.width), config.count(keys.heads)
    if width % heads or width // heads > _MOST_HEAD_CHANNELS:
        rule = f"a divisor of {keys.width} that leaves at most {_MOST_HEAD_CHANNELS} channels"
        raise config.wrong(keys.heads, rule)
    positions, first = config.count("max_position_embeddings"), 0
    if family.positions_follow_padding:
        first = config.count("pad_token_id", least=0, most=positions - 2) + 1
    return Architecture(
        family,
        width,
        config.count(keys.middle),
        heads,
        config.count(keys.layers),
        config.count("vocab_size"),
        config.count(keys.types) if keys.types else 0,
        positions,
        first,
        _ACTIVATIONS[config.choice(keys.activation, _ACTIVATIONS)],
        config.number(keys.eps, above=None) if keys.eps else 1e-12,
    )
