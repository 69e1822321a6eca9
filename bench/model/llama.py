"""llama.cpp, through llama-cpp-python's bindings of its C interface."""

import ctypes
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as lib
import numpy as np
import torch

F16, Q8_0 = 1, 8  # ggml's types
MOST_TOKENS = 512

_SILENT = lib.llama_log_callback(lambda *_: None)
_STOP_AT_ONCE = lib.ggml_backend_sched_eval_callback(lambda _, asking, __: asking)
lib.llama_log_set(_SILENT, ctypes.c_void_p())
lib.llama_backend_init()


class Setting(NamedTuple):
    name: str
    flash_attention: bool
    cache: int


SETTINGS = [
    Setting("flash attention, f16", True, F16),
    Setting("plain attention, f16", False, F16),
    Setting("flash attention, q8_0", True, Q8_0),
]


def quantise(source: Path, target: Path, kind: str) -> Path:
    """As llama-quantize does, to a kind such as Q4_0 or Q4_K_M."""
    parameters = lib.llama_model_quantize_default_params()
    parameters.ftype = getattr(lib, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if lib.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(parameters)) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source}")
    return target


class Model:
    def __init__(self, path: Path) -> None:
        self.handle = lib.llama_model_load_from_file(bytes(path), lib.llama_model_default_params())
        if not self.handle:
            raise RuntimeError(f"llama.cpp could not load {path}")
        self.vocabulary = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(self.handle))

    def __del__(self, free: Any = lib.llama_model_free) -> None:
        free(self.handle)


class Context:
    """Some sequences of equal length."""

    def __init__(
        self, model: Model, setting: Setting, sequences: int, room: int, computes: bool = True
    ) -> None:
        p = lib.llama_context_default_params()
        p.n_ctx, p.n_seq_max = sequences * -(-room // 256) * 256, sequences
        p.n_batch = MOST_TOKENS * sequences
        p.n_threads = p.n_threads_batch = torch.get_num_threads()
        p.flash_attn_type = int(setting.flash_attention)
        p.type_k = p.type_v = setting.cache
        if not computes:
            p.cb_eval = _STOP_AT_ONCE
        self.model, self.setting, self.sequences, self.length = model, setting, sequences, 0
        self.handle = lib.llama_init_from_model(model.handle, p)
        self.batch = lib.llama_batch_init(MOST_TOKENS * sequences, 0, 1)

    def __del__(self, free: Any = lib.llama_free, free_batch: Any = lib.llama_batch_free) -> None:
        free_batch(self.batch)
        free(self.handle)

    def forward(self, ids: Any, all_logits: bool = False) -> Any:
        """Add ids [sequences, tokens], and return the logits of all of them or of the last."""
        b, tokens = self.batch, ids.shape[1]
        b.n_tokens = self.sequences * tokens
        for i, token in enumerate(ids.flatten().tolist()):
            b.token[i], b.pos[i] = token, self.length + i % tokens
            b.n_seq_id[i], b.seq_id[i][0] = 1, i // tokens
            b.logits[i] = all_logits or i % tokens == tokens - 1
        if lib.llama_decode(self.handle, b) != 0:
            raise RuntimeError("llama_decode failed")
        self.length += tokens
        shape = (self.sequences, tokens if all_logits else 1, self.model.vocabulary)
        return np.ctypeslib.as_array(lib.llama_get_logits(self.handle), shape)

    def generate(self, ids: Any, tokens: int) -> None:
        for _ in range(tokens):
            ids = self.forward(ids).argmax(-1)

    def crop(self, length: int) -> None:
        lib.llama_memory_seq_rm(lib.llama_get_memory(self.handle), -1, length, -1)
        self.length = length

    def fill_with_zeros(self, length: int) -> None:
        """A long prefill would take minutes, so the cache is from a context that only pretends."""
        other = Context(self.model, self.setting, self.sequences, length, computes=False)
        for first in range(0, length, MOST_TOKENS):
            other.forward(np.zeros((self.sequences, min(MOST_TOKENS, length - first)), int))
        for sequence in range(self.sequences):
            size = lib.llama_state_seq_get_size(other.handle, sequence)
            state = (ctypes.c_uint8 * size)()
            lib.llama_state_seq_get_data(other.handle, state, size, sequence)
            if lib.llama_state_seq_set_data(self.handle, state, size, sequence) != size:
                raise RuntimeError("llama.cpp did not take the cache")
        self.length = length
