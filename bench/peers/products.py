"""The cases of matmul. Every contestant starts from f32 activations, unless its name says int8."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import gguf
import numpy as np
import torch
from numpy.typing import NDArray

import tilekey as tk
from peers import ggml_matmul, native
from peers.contest import Call, Case, Contest, in_turn

Array: TypeAlias = NDArray[Any]

COLD_BYTES = 256 << 20  # several times a last-level cache
SHAPES = [(4096, 4096), (28672, 4096), (4096, 14336), (3072, 576), (49152, 576)]
BLOCKS = ["q4_0", "q4_K", "q8_0", "q6_K", "q4_1", "q5_0", "q5_1", "q5_K", "mxfp4"]
BLOCKS += ["iq4_nl", "iq4_xs", "q3_K", "q2_K"]
FLOATS = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

rng = np.random.default_rng(0)


def agrees(ours: Any, theirs: Any) -> bool:
    """Peers quantise x in their own ways, and some round y to 16 bits."""
    a, b = (torch.as_tensor(y).float().flatten() for y in (ours, theirs))
    return bool((a - b).norm() < 0.03 * a.norm())


def rotating(make: Callable[[], Call], nbytes: int, cold: bool) -> Call:
    """Make a call on weights of its own; if cold, as many as leave the cache before their turn."""
    copies = 1 + COLD_BYTES // nbytes if cold else 1
    return in_turn(lambda call: call(), [(make(),) for _ in range(copies)])


def ggml_bytes(name: str, *shape: int) -> Array:
    """Random codes under ordinary scales."""
    length, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name.upper()]]
    blocks = rng.integers(0, 256, (*shape[:-1], shape[-1] // length, size), np.uint8)
    unusual = {"mxfp4": [0], "q6_K": [-1], "q3_K": [-1], "q2_K": [-3, -1]}
    tops = unusual.get(name, [1, 3] if name.endswith(("_1", "_K")) else [1])
    blocks[..., tops] = 120 if name == "mxfp4" else 0x20
    return blocks.reshape(*shape[:-1], -1)


def ours(pack: Callable[[], tk.PackedWeights], x: Array, cold: bool, **options: Any) -> Call:
    y = tk.matmul(x, w := pack(), **options)
    return rotating(lambda: partial(tk.matmul, x, pack(), out=y, **options), w.nbytes, cold)


def ggml_peers(name: str, data: Array, x: Array, cold: bool) -> dict[str, Call]:
    def make(repacked: bool) -> Any:
        product = ggml_matmul.Product(x, None, len(data))
        kind = gguf.GGMLQuantizationType[name.upper()]
        return product.take_weights(kind, data, repacked) and product

    forms = {"ggml": False, "ggml repacked": True} if native.ggml() else {}
    return {
        peer: rotating(partial(make, repacked), data.nbytes, cold)
        for peer, repacked in forms.items()
        if make(repacked)
    }


def onnx_runtime(data: Array, x: Array) -> Call:
    """MatMulNBits on the values of q4_0 blocks, with int8 arithmetic."""
    onnx, runtime = map(importlib.import_module, ["onnx", "onnxruntime"])
    blocks, (n, k) = data.reshape(len(data), -1, 18), (len(data), x.shape[1])
    codes = np.concatenate([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], axis=-1)
    tensors = {
        "w": codes[..., ::2] | codes[..., 1::2] << 4,
        "d": blocks[..., :2].view("f2").astype("f4").ravel(),
    }
    sizes = {"K": k, "N": n, "bits": 4, "block_size": 32, "accuracy_level": 4}
    node = onnx.helper.make_node(
        "MatMulNBits", ["x", *tensors], ["y"], domain="com.microsoft", **sizes
    )
    ends = [
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in "xy"
    ]
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in tensors.items()]
    sets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
    graph = onnx.helper.make_graph([node], "product", *ends, constants)
    model = onnx.helper.make_model(graph, opset_imports=sets, ir_version=10)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = runtime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"x": x})[0]


def blocks(name: str, rows: int, n: int, k: int) -> Contest:
    x, data, cold = rng.standard_normal((rows, k), np.float32), ggml_bytes(name, n, k), rows < 512
    call = ours(lambda: tk.pack_weights(data, source=name), x, cold)
    contest = Contest(call, agrees, ggml_peers(name, data, x, cold))
    if name == "q4_0" and not cold and importlib.util.find_spec("onnxruntime"):
        contest.peers["ONNX Runtime"] = onnx_runtime(data, x)
        contest.two_pools = True
    return contest


def int8(rows: int, n: int, k: int) -> Contest:
    """All three start from int8. Seven bits keep oneDNN from saturating where there is no VNNI."""
    x, codes = (torch.randint(-64, 64, (height, k), dtype=torch.int8) for height in (rows, n))
    scales, unsigned, cold = torch.ones(n), (x.short() + 128).byte(), rows < 512

    def onednn() -> Call:
        w = torch.ops.onednn.qlinear_prepack(codes, [rows, k])
        weights = w, scales, torch.zeros(n, dtype=torch.int64), None
        rest = 1.0, 0, torch.float32, "none", list[float](), ""
        return partial(torch.ops.onednn.qlinear_pointwise, unsigned, 1.0, 128, *weights, *rest)

    peers = {
        "oneDNN": rotating(onednn, n * k, cold),
        "torch._int_mm": rotating(lambda: partial(torch._int_mm, x, codes.clone().T), n * k, cold),
    }
    return Contest(ours(lambda: tk.pack_weights(codes, scales), x.numpy(), cold), agrees, peers)


def floats(name: str, rows: int, n: int, k: int) -> Contest:
    x, weight, cold = torch.randn(rows, k), torch.randn(n, k).to(FLOATS[name]), rows < 512
    narrow, y = x.to(weight.dtype), torch.empty(rows, n, dtype=weight.dtype)
    peers = ggml_peers(name, weight.view(torch.uint8).numpy(), x.numpy(), cold)
    peers["PyTorch"] = rotating(
        lambda: partial(torch.mm, narrow, weight.clone().T, out=y), weight.nbytes, cold
    )
    return Contest(ours(lambda: tk.pack_weights(weight), x.numpy(), cold), agrees, peers)


def experts(name: str, tokens: int, count: int = 128, n: int = 1536, k: int = 2048) -> Contest:
    """Eight experts to a token. Single tokens take different ones in turn, and so are cold."""
    x, data = rng.standard_normal((tokens, k), np.float32), ggml_bytes(name, count, n, k)
    order = rng.permuted(np.tile(np.arange(count, dtype=np.int32), (tokens, 1)), axis=1)
    turns = np.split(order, count // 8, axis=1)[: count // 8 if tokens == 1 else 1]
    w, y = tk.pack_weights(data, source=name), np.empty((8 * tokens, n), np.float32)
    places = np.argsort(np.argsort(turns[0], axis=None, kind="stable"))
    routes = [
        (np.argsort(ids, axis=None, kind="stable") // 8, np.bincount(ids.ravel(), minlength=count))
        for ids in turns
    ]

    def call(rows: Array, counts: Array) -> Any:
        return tk.matmul(x, w, rows=rows, group_index=counts, group_list_type="count", out=y)

    sets = [(ids.copy(),) for ids in turns]
    contest = Contest(in_turn(call, routes), lambda a, b: agrees(a[places], b))
    for peer, repacked in {"ggml": False, "ggml repacked": True}.items():
        product = native.ggml() and ggml_matmul.Product(x, turns[0], n)
        if product and product.take_weights(
            gguf.GGMLQuantizationType[name.upper()], data, repacked
        ):
            contest.peers[peer] = in_turn(product.with_choices, sets)
    return contest


def cases(everything: bool) -> Iterator[Case]:
    for n, k in SHAPES if everything else SHAPES[:1]:
        for name in [*BLOCKS, "int8", *FLOATS]:
            make = int8 if name == "int8" else partial(floats if name in FLOATS else blocks, name)
            usual = name in ("q4_0", "q4_K", "q8_0", "int8")
            for rows in (1, 4, 8, 32, 512) if everything or usual else (1, 512):
                if k % 256 == 0 or not name.endswith(("K", "xs")):
                    yield Case("matmul", f"{name} {rows}x{n}x{k}", partial(make, rows, n, k))
    for tokens in (1, 512):
        yield Case("matmul", f"q4_0 experts, {tokens} tokens", partial(experts, "q4_0", tokens))
