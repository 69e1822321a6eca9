"""llama.cpp, through llama-cpp-python's bindings of its C interface."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as lib
import numpy as np

import tilekey as tk

F32, F16, Q4_0, Q8_0, BF16 = 0, 1, 2, 8, 30  # ggml's types
MOST_TOKENS = 512
KINDS = ["F16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "IQ4_NL", "IQ4_XS", "Q3_K_M", "Q2_K"]

_SILENT = lib.llama_log_callback(lambda *_: None)
_STOP_AT_ONCE = lib.ggml_backend_sched_eval_callback(lambda _, asking, __: asking)
lib.llama_log_set(_SILENT, ctypes.c_void_p())
lib.llama_backend_init()


class Setting(NamedTuple):
    flash_attention: bool = True
    cache: int = F16
    repack: bool = True
    unified: bool = False

    def __str__(self) -> str:
        flags = {
            "-fa off": not self.flash_attention,
            "-ctk q8_0 -ctv q8_0": self.cache == Q8_0,
            "--no-repack": not self.repack,
            "--kv-unified": self.unified,
        }
        return " ".join(flag for flag, wanted in flags.items() if wanted)


SETTINGS = [
    Setting(flash_attention, cache, repack)
    for repack in (True, False)
    for flash_attention, cache in [(True, F16), (False, F16), (True, Q8_0)]
]


def quantise(source: Path, target: Path, kind: str) -> Path:
    """As llama-quantize does, to a kind such as Q4_0 or Q4_K_M."""
    parameters = lib.llama_model_quantize_default_params()
    parameters.ftype = getattr(lib, f"LLAMA_FTYPE_MOSTLY_{kind}")
    if lib.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(parameters)) != 0:
        raise RuntimeError(f"llama.cpp could not quantise {source}")
    return target


class Model:
    def __init__(self, path: Path, repack: bool = True, **more: Any) -> None:
        p = lib.llama_model_default_params()
        for name, value in {"use_extra_bufts": repack, **more}.items():
            setattr(p, name, value)
        self.handle = lib.llama_model_load_from_file(bytes(path), p)
        if not self.handle:
            raise RuntimeError(f"llama.cpp could not load {path}")
        self.vocabulary = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(self.handle))

    def tokenize(self, text: str) -> Any:
        data = text.encode()
        ids, vocabulary = (lib.llama_token * len(data))(), lib.llama_model_get_vocab(self.handle)
        count = lib.llama_tokenize(vocabulary, data, len(data), ids, len(ids), False, False)
        return np.array(ids[:count])

    def __del__(self, free: Any = lib.llama_model_free) -> None:
        free(self.handle)


class Context:
    """Some sequences of equal length."""

    def __init__(
        self, model: Model, setting: Setting, sequences: int, room: int, **more: Any
    ) -> None:
        p = lib.llama_context_default_params()
        p.n_ctx, p.n_seq_max = sequences * -(-room // 256) * 256, sequences
        p.n_batch = MOST_TOKENS * sequences
        p.n_threads = p.n_threads_batch = tk.default_threads()
        p.kv_unified = setting.unified
        p.flash_attn_type = int(setting.flash_attention)
        p.type_k = p.type_v = setting.cache
        for name, value in more.items():
            setattr(p, name, value)
        self.model, self.setting, self.sequences, self.length = model, setting, sequences, 0
        self.start: tuple[int, list[Any]] = 0, []  # a length, and each sequence's saved state
        self.handle = lib.llama_init_from_model(model.handle, p)
        self.batch = lib.llama_batch_init(MOST_TOKENS * sequences, 0, 1)
        if not self.handle:
            raise RuntimeError("llama.cpp could not make a context")

    def __del__(self, free: Any = lib.llama_free, free_batch: Any = lib.llama_batch_free) -> None:
        free_batch(self.batch)
        free(self.handle)

    def decode(self, tokens: Sequence[tuple[int, int, int, bool]]) -> Any:
        """Each is a sequence, a position, an id, and whether its logits are to be returned."""
        b = self.batch
        b.n_tokens = len(tokens)
        for i, (sequence, position, token, wanted) in enumerate(tokens):
            b.token[i], b.pos[i], b.logits[i] = token, position, wanted
            b.n_seq_id[i], b.seq_id[i][0] = 1, sequence
        if status := lib.llama_decode(self.handle, b):
            raise RuntimeError(f"llama_decode returned {status}")
        shape = (sum(token[3] for token in tokens), self.model.vocabulary)
        logits = lib.llama_get_logits(self.handle)
        return np.ctypeslib.as_array(logits, shape) if shape[0] and logits else np.empty(shape)

    def forward(self, ids: Any, all_logits: bool = False) -> Any:
        """Add ids [sequences, tokens], and return the logits of all of them or of the last."""
        start, self.length = self.length, self.length + ids.shape[1]
        logits = self.decode(
            [
                (sequence, position, token, all_logits or position == self.length - 1)
                for sequence, row in enumerate(ids.tolist())
                for position, token in enumerate(row, start)
            ]
        )
        return logits.reshape(self.sequences, -1, self.model.vocabulary)

    def generate(self, ids: Any, tokens: int) -> None:
        for _ in range(tokens):
            ids = self.forward(ids).argmax(-1)

    def rewind(self) -> None:
        """Go back to the start. A recurrent state cannot be cropped, so it is loaded again."""
        self.length, _ = self.start
        if not lib.llama_memory_seq_rm(lib.llama_get_memory(self.handle), -1, self.length, -1):
            self._load_start()

    def _load_start(self) -> None:
        self.length, states = self.start
        lib.llama_memory_clear(lib.llama_get_memory(self.handle), False)
        for sequence, state in enumerate(states):
            if lib.llama_state_seq_set_data(self.handle, state, len(state), sequence) != len(state):
                raise RuntimeError("llama.cpp did not take the cache")

    def fill_with_zeros(self, length: int) -> None:
        """A long prefill would take minutes, so the cache is from a context that only pretends."""
        other = Context(self.model, self.setting, self.sequences, length, cb_eval=_STOP_AT_ONCE)
        for first in range(0, length, MOST_TOKENS):
            other.forward(np.zeros((self.sequences, min(MOST_TOKENS, length - first)), int))
        self.start = length, []
        for sequence in range(self.sequences):
            size = lib.llama_state_seq_get_size(other.handle, sequence)
            state = (ctypes.c_uint8 * size)()
            lib.llama_state_seq_get_data(other.handle, state, size, sequence)
            self.start[1].append(state)
        self._load_start()
