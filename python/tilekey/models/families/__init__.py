"""The families of decoders. Each has a file, which says how it differs from the plain decoder."""

from tilekey.models.families import gemma, gemma4, gpt_oss, llama, qwen, qwen3_5
from tilekey.models.families.plain import Family

_ALL = (
    *llama.FAMILIES,
    *qwen.FAMILIES,
    *qwen3_5.FAMILIES,
    *gemma.FAMILIES,
    *gemma4.FAMILIES,
    *gpt_oss.FAMILIES,
)

__all__ = ["BY_GGUF_NAME", "BY_MODEL_TYPE", "Family"]

BY_MODEL_TYPE: dict[str, Family] = {family.model_type: family for family in _ALL}
BY_GGUF_NAME: dict[str, Family] = {family.gguf.name: family for family in _ALL if family.gguf}
