"""An exported transformer as the pipeline's verifier."""

from collections.abc import Sequence

import numpy as np

from qanet_reader.exported.model_file import Graph
from qanet_reader.protocols import PieceScores
from qanet_reader.text.pieces import Pieces
from qanet_reader.threads import threaded_map


class OnnxTransformer:
    """Reads each input alone. In int8 a pass shares its scales, so batch mates would matter."""

    def __init__(self, graph: Graph, threads: int) -> None:
        self._graph, self._threads = graph, threads

    def score(self, inputs: Sequence[Pieces]) -> list[PieceScores]:
        return list(threaded_map(self._score, inputs, self._threads))

    def _score(self, pieces: Pieces) -> PieceScores:
        inputs = {name: np.array([row], np.int64) for name, row in pieces.named().items()}
        outputs = zip(
            self._graph.outputs, self._graph.run(self._graph.outputs, inputs), strict=True
        )
        return PieceScores(**{name: output[0] for name, output in outputs})
