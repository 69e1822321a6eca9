"""Published encoders in the default format, against sentence-transformers in f32."""

import numpy as np
import pytest
from sentence_transformers import CrossEncoder, SentenceTransformer

from tilekey.models import load_encoder
from tilekey.transformers import accelerate

TEXTS = [
    "Bring the water to a boil, lower the eggs in, and leave them for seven minutes.",
    "The treaty was signed in the autumn, after four years of talks that nearly failed twice.",
    "A cache line is the unit in which memory moves between a processor and its caches.",
    "",
    "東京は日本の首都です。 Москва большая. مرحبا 🙂",
    "and so on, " * 300,
]


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_embeddings(name):
    model, got = SentenceTransformer(name), load_encoder(name).encode(TEXTS)
    cosines = (got * model.encode(TEXTS, batch_size=1)).sum(1)
    assert cosines[:3].min() > 0.9995
    assert 0.998 < cosines.min() <= cosines.max() < 1.00001  # the empty text has the least
    assert accelerate(model).encode(TEXTS).tobytes() == got.tobytes()


def test_reranking():
    name, pairs = "cross-encoder/ms-marco-MiniLM-L6-v2", [("how to boil an egg", t) for t in TEXTS]
    model, got = CrossEncoder(name), load_encoder(name).score(pairs)
    np.testing.assert_allclose(got, model.predict(pairs, batch_size=1), atol=0.1)
    assert got.argmax() == 0
    assert accelerate(model).predict(pairs).tobytes() == got.tobytes()
