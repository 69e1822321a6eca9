"""Many requests at once, under vLLM and Transformers."""
