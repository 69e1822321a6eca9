"""SIMD kernels for CPU inference, on NumPy arrays and PyTorch tensors, without copies."""

import sys

from tilekey import _core
from tilekey._attention import attention
from tilekey._core import Recording
from tilekey._encoder_layer import activate_quant, layer_norm_quant, pool
from tilekey._layer import Routing, combine, rms_norm_quant, rope, route
from tilekey._matrices import addr, matrix_diag
from tilekey._options import default_threads, isas, options, record, splits
from tilekey._quantisers import dequantize, quant_update_scatter, quantize, swiglu_quant
from tilekey._recurrent import causal_conv, gated_delta
from tilekey._sampling import Sampled, sample
from tilekey._study import explain, sweep
from tilekey._unique import unique
from tilekey._weights import PackedWeights, matmul, pack_weights, unpack_weights

__version__: str = _core.version
__all__ = [
    "PackedWeights",
    "Recording",
    "Routing",
    "Sampled",
    "activate_quant",
    "addr",
    "attention",
    "causal_conv",
    "combine",
    "default_threads",
    "dequantize",
    "explain",
    "gated_delta",
    "isas",
    "layer_norm_quant",
    "matmul",
    "matrix_diag",
    "options",
    "pack_weights",
    "pool",
    "quant_update_scatter",
    "quantize",
    "record",
    "rms_norm_quant",
    "rope",
    "route",
    "sample",
    "splits",
    "sweep",
    "swiglu_quant",
    "unique",
    "unpack_weights",
]

if sys.modules.get("torch") is not None:
    from tilekey import torch_ops as torch_ops
