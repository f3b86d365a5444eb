"""Turns a text into a vector of its meaning. recipes/embedder.py makes the graph."""

import base64
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from qanet_reader.exported.model_file import Graph

SHIPPED = Path(__file__).parent.parent / "pretrained" / "embedder.onnx"
TOKENIZER = "qanet.tokenizer"
MAX_PIECES = 512


class Embedder:
    """Each text is read alone, on the caller's thread. Several threads may share one."""

    def __init__(self, path: Path) -> None:
        self._graph = Graph(path, path)
        packed = base64.b64decode(self._graph.metadata.pop(TOKENIZER))
        self._tokenizer = Tokenizer.from_str(zlib.decompress(packed).decode())
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_PIECES)

    def embed(self, text: str) -> np.ndarray:
        """Its length is 1."""
        return self._graph.run(self._graph.outputs, {"ids": np.array([self._ids(text)], np.int64)})[
            0
        ]

    def knows(self, word: str) -> bool:
        """Whether the word is common enough to be one piece."""
        return len(self._ids(f" {word}")) == len(self._ids("")) + 1

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text.encode(errors="replace").decode()).ids


@cache
def shipped_embedder() -> Embedder:
    return Embedder(SHIPPED)
