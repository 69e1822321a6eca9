"""examples/layer.c against Transformers' layers, on the same made-up weights."""

import subprocess

import numpy as np
import torch
from transformers import LlamaConfig, LlamaModel, MixtralConfig, MixtralModel

WIDTH, MIDDLE, EXPERTS, TOKENS = 256, 192, 4, 42
CONFIG = {
    "hidden_size": WIDTH,
    "intermediate_size": MIDDLE,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-6,
    "vocab_size": 8,
    "rope_parameters": {"rope_type": "default", "rope_theta": 0.75**-32},
}


def generator():
    state = 0
    while True:
        state = (state * 1664525 + 1013904223) % 2**32
        yield (state >> 8) * 2.0**-23 - 1


@torch.no_grad()
def test_both_kinds_of_layer_agree_with_transformers(build, tmp_path):
    layer, numbers = build / "examples" / "layer", generator()
    digest = subprocess.check_output([layer], text=True).strip()
    subprocess.run([layer, "2", digest, tmp_path / "out"], check=True)
    got = torch.tensor(np.fromfile(tmp_path / "out", np.float32)).view(2, TOKENS, WIDTH)

    def made_up(*shape, reach=0.125):
        return reach * torch.tensor(np.fromiter(numbers, np.float32, np.prod(shape))).view(shape)

    norms, qkv = 1 + made_up(3, WIDTH, reach=0.5), made_up(512, WIDTH)
    projection, router = made_up(WIDTH, WIDTH), made_up(EXPERTS, WIDTH)
    dense = LlamaModel(LlamaConfig(**CONFIG))
    mlp = dense.layers[0].mlp
    for linear in (mlp.gate_proj, mlp.up_proj, mlp.down_proj):
        linear.weight.copy_(made_up(*linear.weight.shape))
    sparse = MixtralModel(MixtralConfig(num_local_experts=EXPERTS, num_experts_per_tok=2, **CONFIG))
    mlp = sparse.layers[0].mlp
    mlp.gate.weight.copy_(router)
    for weight in (mlp.experts.gate_up_proj, mlp.experts.down_proj):
        weight.copy_(made_up(*weight.shape))

    for model, ours in zip((dense, sparse), got, strict=True):
        block, a = model.layers[0], model.layers[0].self_attn
        modules = [block.input_layernorm, block.post_attention_layernorm, model.norm]
        modules += [a.q_proj, a.k_proj, a.v_proj, a.o_proj]
        weights = [*norms, *qkv.split([256, 128, 128]), projection]
        for module, weight in zip(modules, weights, strict=True):
            module.weight.copy_(weight)
        theirs = model.eval()(inputs_embeds=made_up(1, TOKENS, WIDTH, reach=1)).last_hidden_state[0]
        errors = (ours - theirs).norm(dim=1) / theirs.norm(dim=1)
        # Rounding to 8 bits may tip a near tie between two experts.
        assert (errors > 0.04).sum() <= (model is sparse), errors
