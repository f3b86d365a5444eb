"""An exported transformer as the pipeline's verifier, or as its reader."""

from collections.abc import Sequence

import numpy as np

from qanet_reader.decoding.piece_scores import read_windows
from qanet_reader.errors import InputError
from qanet_reader.exported.model_file import Graph, ModelFile
from qanet_reader.protocols import PieceScores, WindowScores
from qanet_reader.text.pieces import Pieces
from qanet_reader.text.windower import WindowBatch
from qanet_reader.text.windows import Window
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


class TransformerReader:
    """A Hugging Face reader alone."""

    def __init__(self, model: ModelFile, threads: int) -> None:
        self._transformer, self._cutter = OnnxTransformer(model, threads), model.cutter()
        self._slope, self._intercept = model.settings["calibration"]
        self._max_length = model.settings["max_answer_length"]

    def score(self, batch: WindowBatch) -> list[WindowScores]:
        windows, words = batch.windows, batch.corpus.words
        results = read_windows(self._transformer, self._cutter, windows, words, self._max_length)
        return [
            s._replace(no_answer=self._slope * s.no_answer + self._intercept) for s, *_ in results
        ]

    def attention(self, batch: WindowBatch, window: Window) -> np.ndarray:
        raise InputError("A pretrained_reader has no passage-question attention to show.")
