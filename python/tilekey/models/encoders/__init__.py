"""BERT and its relatives, for embeddings and reranking. docs/encoders.md has the details."""
