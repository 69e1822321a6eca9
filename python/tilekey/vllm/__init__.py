"""A platform for vLLM, which runs its models on tilekey. docs/vllm.md has the details."""

import os


def register() -> str | None:
    """vLLM calls this wherever tilekey is installed, so it does nothing unless it is named."""
    named = "tilekey" in os.environ.get("VLLM_PLUGINS", "").split(",")
    return "tilekey.vllm._platform.TilekeyPlatform" if named else None
