"""What vLLM's answers are compared with."""

import numpy as np

import gguf_models
import tilekey as tk


def check_against_the_decoder(decoder, prompt, tokens, logprobs, seed, **sampling):
    """The tokens and the log-probabilities must be the very ones that it gives alone."""
    logits = gguf_models.all_logits(decoder, [*prompt, *tokens])[len(prompt) - 1 : -1]
    drawn = tk.sample(logits, seed, len(prompt) + np.arange(len(logits)), top_n=0, **sampling)
    assert tokens == drawn.tokens.tolist()
    assert logprobs == drawn.logprobs[:, 0].tolist()
