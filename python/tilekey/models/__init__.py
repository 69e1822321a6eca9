"""Models from their files to their outputs, without PyTorch. docs/models.md has the details."""
