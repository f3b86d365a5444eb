"""An exported QANet or BiDAF as the pipeline's reader."""

from functools import partial

import numpy as np

from qanet_reader.exported.model_file import VOCABULARY, ModelFile
from qanet_reader.protocols import WindowScores
from qanet_reader.text.arrays import UNKNOWN, Texts, by_length, distinct_passages
from qanet_reader.text.windower import WindowBatch
from qanet_reader.text.windows import Window
from qanet_reader.threads import threaded_map

_TOKENS_PER_PASS = 1200  # So that a pass stays in the processor's cache.


class OnnxReader:
    def __init__(self, model: ModelFile, threads: int) -> None:
        self._model, self._threads = model, threads
        self._slope, self._intercept = model.settings["calibration"]
        self._vocabularies = {}
        for name in model.settings["inputs"]:
            entries = model.metadata.pop(VOCABULARY + name).split("\n")
            self._vocabularies[name] = dict(zip(entries, range(len(entries)), strict=True))

    def score(self, batch: WindowBatch) -> list[WindowScores]:
        waiting, passes = [batch.windows[row] for row in by_length(batch.windows)], []
        while waiting:
            size = 1 + _TOKENS_PER_PASS // len(waiting[-1].passage.ids)
            passes.append([waiting.pop() for _ in range(min(size, len(waiting)))])
        tables = self._indexed(batch.corpus.words)
        run = partial(self._run, ["start", "end", "no_answer"], batch.corpus, tables)
        return [
            WindowScores(window, start, end, self._slope * float(no_answer) + self._intercept)
            for windows, outputs in zip(
                passes, threaded_map(run, passes, self._threads), strict=True
            )
            for window, start, end, no_answer in zip(windows, *outputs, strict=True)
        ]

    def attention(self, batch: WindowBatch, window: Window) -> np.ndarray:
        tables = self._indexed(batch.corpus.words)
        return self._run(["attention"], batch.corpus, tables, [window])[0][0]

    def _run(
        self,
        outputs: list[str],
        corpus: Texts,
        tables: dict[str, np.ndarray],
        windows: list[Window],
    ) -> list[np.ndarray]:
        passages, index = distinct_passages(windows)
        questions = [window.question.ids for window in windows]
        used, inputs = corpus.arrays([text.ids for text in passages], index, questions)
        return self._model.run(outputs, inputs | {name: t[used] for name, t in tables.items()})

    def _indexed(self, words: list[str]) -> dict[str, np.ndarray]:
        """The graph's inputs that have a row for each word."""
        tables = {}
        for name, indexer in self._model.settings["inputs"].items():
            known = self._vocabularies[name]
            if indexer["type"] == "cased_word":
                rows = [known.get(word) or known.get(word.lower(), UNKNOWN) for word in words]
                tables[name] = np.array(rows, np.int64)
                continue
            tables[name] = np.zeros((len(words), width := indexer["max_length"]), np.int64)
            for row, word in zip(tables[name], words, strict=True):
                row[: len(word)] = [known.get(character, UNKNOWN) for character in word[:width]]
        return tables
