"""How well a model predicts text."""

import pydoc_data.topics
from pathlib import Path

import numpy as np

from model import llama

WINDOWS, WINDOW = 4, 512


def perplexity(path: Path) -> float:
    """On the start of Python's reference manual, which every installation has."""
    model, losses = llama.Model(path), []
    ids = model.tokenize("\n".join(pydoc_data.topics.topics.values())[: 8 * WINDOWS * WINDOW])
    for window in ids[: WINDOWS * WINDOW].reshape(WINDOWS, 1, WINDOW):
        context = llama.Context(model, llama.Setting(), 1, WINDOW)
        logits = context.forward(window, all_logits=True)[0, :-1]
        chosen = logits[np.arange(WINDOW - 1), window[0, 1:]]
        losses.append(np.log(np.exp(logits - chosen[:, None]).sum(-1)))
    return float(np.exp(np.mean(losses)))
