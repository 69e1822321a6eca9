"""A real model's weights and activations. The first run downloads SmolLM2-135M, 270 MB."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilekey as tk

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS = [0, 11, 29]  # the middle one has the model's largest outliers


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).requires_grad_(False)


@pytest.fixture(scope="module")
def ids(request):
    text = (request.config.rootpath / "LICENSE").read_text()
    return AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids[:, :512]


@pytest.fixture(scope="module")
def mlp_inputs(model, ids):
    seen = []
    hooks = [
        layer.mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0]))
        for layer in model.model.layers
    ]
    model.model(ids)
    for hook in hooks:
        hook.remove()
    return seen


def relative_error(y, exact):
    return float((y - exact).norm() / exact.norm())


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(("name", "loss"), [("int8", 0.2), ("q8_0", 0.03), ("q4_0", 0.25)])
def test_an_mlp_is_within_the_bound_from_python_and_from_c(
    command, model, mlp_inputs, layer, name, loss
):
    mlp, x = model.model.layers[layer].mlp, mlp_inputs[layer]
    up = tk.pack_weights(torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]), format=name)
    down = tk.pack_weights(mlp.down_proj.weight, format=name)
    block_size = None if name == "int8" else 32
    both = tk.matmul(x, up)
    codes, scale = tk.swiglu_quant(both, block_size=block_size)
    y = tk.matmul(codes, down, scale=scale)

    values = tk.dequantize(codes, scale, per_row=not block_size, block_size=block_size)
    assert relative_error(y, values.double() @ tk.unpack_weights(down).double().T) < 1e-5
    assert relative_error(y, mlp(x)) < loss
    assert torch.equal(tk.matmul(codes[77], down, scale=scale[77]), y[77])

    def in_c(w, **arrays):
        packing = [word for key, value in w.packing.items() for word in (f"--{key}", value)]
        return command.run("matmul", *packing, w=w.data.numpy(), **arrays)["y"]

    blocks = ["--block-size", 32] if block_size else []
    middle = command.run("swiglu_quant", *blocks, x=in_c(up, x=x.numpy()))
    np.testing.assert_array_equal(in_c(down, x=middle["y"], scale=middle["scale"]), y.numpy())
