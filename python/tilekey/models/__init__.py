"""Models from their files to their outputs, without PyTorch. docs/models.md has the details."""

from tilekey.models.encoders._encoder import Encoder
from tilekey.models.encoders._loading import load_encoder

__all__ = ["Encoder", "load_encoder"]
