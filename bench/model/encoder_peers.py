"""MiniLM in int8 under ONNX Runtime and OpenVINO. Their files are made once, and kept."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

EXPORTED = "Xenova/all-MiniLM-L6-v2"

Forward = Callable[[dict[str, Any]], Any]  # from a padded batch to its tokens' states


def _inputs(tokenizer: Any, texts: list[str]) -> dict[str, Any]:
    return dict(tokenizer(texts, padding=True, truncation=True, return_tensors="np"))


def _encode(forward: Forward, tokenizer: Any, texts: list[str], batch_size: int) -> Any:
    """Texts are sorted by their tokens, so that batches have the least padding."""
    found = tokenizer(texts, truncation=True)
    lengths = np.array([len(ids) for ids in found["input_ids"]])
    order, parts = np.argsort(-lengths), []
    for first in range(0, len(texts), batch_size):
        chosen = order[first : first + batch_size]
        mask = np.arange(lengths[chosen[0]]) < lengths[chosen, None]
        inputs = {name: np.zeros(mask.shape, np.int64) for name in found}
        for name, padded in inputs.items():
            padded[mask] = np.concatenate([found[name][i] for i in chosen])
        parts.append(np.einsum("btc,bt->bc", forward(inputs), np.float32(mask)))
    sums = np.concatenate(parts)[np.argsort(order)]
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def _onnx_runtime(file: str | Path, threads: int) -> Forward:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def _fused_and_quantised(folder: Path) -> Path:
    """ONNX Runtime's optimiser for transformers, and then its dynamic quantiser."""
    from onnx import TensorProto, helper
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    path = folder / "minilm-fused-int8.onnx"
    if not path.exists():
        fused = optimize_model(hf_hub_download(EXPORTED, "onnx/model.onnx"), opt_level=0).model
        fused.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        extra = {"DefaultTensorType": TensorProto.FLOAT}
        quantize_dynamic(fused, path, per_channel=True, extra_options=extra)
    return path


def _openvino(calibration: list[dict[str, Any]], threads: int, folder: Path) -> Forward:
    """NNCF's static quantisation, as sentence-transformers exports it."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so it reports to no one
    import openvino

    path, core = folder / "minilm-int8.xml", openvino.Core()
    if not path.exists():
        import nncf

        model = core.read_model(hf_hub_download(EXPORTED, "onnx/model.onnx"))
        kind, data = nncf.ModelType.TRANSFORMER, nncf.Dataset(calibration)
        quantised = nncf.quantize(model, data, model_type=kind, subset_size=len(calibration))
        openvino.save_model(quantised, path, compress_to_fp16=False)
    compiled = core.compile_model(path, "CPU", {"INFERENCE_NUM_THREADS": threads})
    return lambda inputs: compiled(inputs, share_outputs=True)[0]


def peers(plain: Any, calibration: list[str], threads: int, folder: Path) -> dict[str, Any]:
    """Return functions of texts and a `batch_size`. `plain` is the SentenceTransformer."""
    folder.mkdir(parents=True, exist_ok=True)
    published = hf_hub_download(EXPORTED, "onnx/model_quantized.onnx")
    samples = [_inputs(plain.tokenizer, [text]) for text in calibration]
    forwards = {
        "ONNX Runtime int8, as published": _onnx_runtime(published, threads),
        "ONNX Runtime int8, fused": _onnx_runtime(_fused_and_quantised(folder), threads),
        "OpenVINO int8, static": _openvino(samples, threads, folder),
    }
    return {name: partial(_encode, forward, plain.tokenizer) for name, forward in forwards.items()}
