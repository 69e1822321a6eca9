"""Models from their files to their outputs, without PyTorch. docs/models.md has the details."""

from tilekey.models._decoder import Decoder
from tilekey.models._layout import Layout
from tilekey.models._loading import load_decoder
from tilekey.models._pool import Pool
from tilekey.models.encoders._encoder import Encoder
from tilekey.models.encoders._loading import load_encoder

__all__ = ["Decoder", "Encoder", "Layout", "Pool", "load_decoder", "load_encoder"]
