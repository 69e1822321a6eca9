"""vLLM reads a configuration and a tokenizer from a folder, so a GGUF file is given one."""

from __future__ import annotations

import atexit
import copy
import functools
import os
import shutil
import tempfile
from typing import Any

from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from vllm.engine.arg_utils import EngineArgs

from tilekey.models._gguf import from_gguf
from tilekey.vllm._platform import refuse_others

# vLLM fills these in for a recurrent model, so only its arguments show whether the user set them.
_STATE_SETTINGS: dict[str, tuple[Any, ...]] = {
    "mamba_block_size": (None,),
    "mamba_cache_dtype": ("auto", "float32"),
    "mamba_ssm_cache_dtype": ("auto", "float32"),
}


def _folder_for(path: str, with_tokenizer: bool) -> str:
    description = from_gguf(path).description
    folder = tempfile.mkdtemp(prefix="tilekey-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    config = description.config()
    config.architectures = [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[config.model_type]]
    config.save_pretrained(folder)
    description.generation_config().save_pretrained(folder)
    if with_tokenizer:
        description.tokenizer().save_pretrained(folder)
    return folder


@functools.cache
def adapt_engine_arguments() -> None:
    """vLLM has no hook between its arguments and the files that they name."""
    plain = EngineArgs.create_model_config

    def create_model_config(given: Any) -> Any:
        refuse_others(given, _STATE_SETTINGS)
        arguments = copy.copy(given)
        arguments.language_model_only = arguments.enforce_eager = True
        if os.path.isfile(given.model):
            own_tokenizer = given.tokenizer in (None, given.model)
            arguments.model = _folder_for(
                given.model, own_tokenizer and not given.skip_tokenizer_init
            )
            arguments.model_weights = os.path.abspath(given.model)
            arguments.served_model_name = given.served_model_name or given.model
            arguments.tokenizer = None if own_tokenizer else given.tokenizer
        return plain(arguments)

    EngineArgs.create_model_config = create_model_config
