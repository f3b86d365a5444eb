"""Answers questions with an exported model, under ONNX Runtime."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qanet_reader.api import BaseReader
from qanet_reader.decoding.answers import (
    Attention,
    Findings,
    Prediction,
    WindowScores,
    decide,
    findings_of,
)
from qanet_reader.errors import InputError
from qanet_reader.files.streams import found
from qanet_reader.model_file import ModelFile
from qanet_reader.text.arrays import RESERVED, Texts, by_length, distinct_passages, numbered_tokens
from qanet_reader.text.examples import Example
from qanet_reader.text.questions import as_read, first_read
from qanet_reader.text.records import checked
from qanet_reader.text.tokens import Placed, tokenize_cleaned
from qanet_reader.text.windows import Window, cut_windows
from qanet_reader.text.words import SENTINEL

DEFAULT_MODEL = Path(__file__).parent / "pretrained" / "qanet-distilled.onnx"

_TOKENS_PER_PASS = 1200  # So that a pass stays in the processor's cache.
_QUESTIONS_PER_STEP = 96  # The next are tokenised while these are read.
_OVERRIDES = {
    "model.threshold": (float, int),
    "model.always_answer": (bool,),
    "model.max_answer_length": (int,),
}


class _Step(NamedTuple):
    examples: Sequence[Example]
    texts: Texts
    tables: dict[str, np.ndarray]
    passes: deque[tuple[list[Window], Future]]


class Reader(BaseReader):
    """Answers questions with a trained model. Several threads may share one."""

    def __init__(self, model: ModelFile, threads: int) -> None:
        self._model, self._settings, self._threads = model, model.settings, threads

    @classmethod
    def load(
        cls,
        path: str | os.PathLike = DEFAULT_MODEL,
        *,
        cuda_device: int = -1,
        overrides: dict[str, Any] | None = None,
        threads: int | None = None,
    ) -> "Reader":
        """Open a file from `allennlp export-onnx`. `overrides`: `{"model.threshold": 0.3}`."""
        if cuda_device != -1:
            raise InputError("qanet_reader runs on the CPU. For a GPU, use qanet_plugin.")
        if threads is not None and checked(threads, "threads", int) < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        is_default = path == DEFAULT_MODEL.stem and not os.path.isfile(path)
        model = ModelFile(DEFAULT_MODEL if is_default else found(path))
        for key, value in (overrides or {}).items():
            if key not in _OVERRIDES:
                raise InputError(f'An exported model can change {list(_OVERRIDES)}, not "{key}".')
            model.settings[key.removeprefix("model.")] = checked(value, key, *_OVERRIDES[key])
        if not 0 <= (threshold := model.settings["threshold"]) <= 1:
            raise InputError(f"model: threshold is a probability from 0 to 1, not {threshold}.")
        if model.settings["max_answer_length"] < 1:
            raise InputError("model: max_answer_length must be at least 1.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cls(model, threads or min(cores or 1, 8))

    def _threshold(self, always_answer: bool | None) -> float:
        always = self._settings["always_answer"] if always_answer is None else always_answer
        return 1.0 if always else self._settings["threshold"]

    def _tokenize(self, text: str) -> Iterator[Placed]:
        return tokenize_cleaned(text, self._model.rules.split, self._model.is_word)

    def _answer_all(
        self, examples: Sequence[Example], batch_size: int, progress: bool
    ) -> list[Prediction]:
        predictions = self._predictions(examples, min(batch_size, _QUESTIONS_PER_STEP))
        if progress:
            from tqdm.auto import tqdm

            return list(tqdm(predictions, total=len(examples), unit="question"))
        return list(predictions)

    def _predictions(self, examples: Sequence[Example], size: int) -> Iterator[Prediction]:
        pool, steps = ThreadPoolExecutor(self._threads), deque[_Step]()
        try:
            for first in range(0, len(examples), size):
                steps.append(self._started(examples[first : first + size], pool))
                if len(steps) > 2:
                    yield from self._finished(steps.popleft())
            for step in steps:
                yield from self._finished(step)
        finally:
            pool.shutdown(cancel_futures=True)

    def _started(self, examples: Sequence[Example], pool: ThreadPoolExecutor) -> _Step:
        questions = as_read(examples, self._settings["text_version"], self._model.is_word)
        keys = list(dict.fromkeys([*questions, *(text for e in examples for text in e.contexts)]))
        words, arrays = numbered_tokens(map(self._tokenize, keys))
        texts = Texts(keys, RESERVED + words, arrays)
        step = _Step(examples, texts, self._model.indexed(texts.words), deque())
        pairs = zip(examples, questions, strict=True)
        windows = [w for example, asked in pairs for w in self._windows(example, asked, texts)]
        waiting = [windows[row] for row in by_length(windows)]
        while waiting:
            longest = len(waiting[-1].passage.ids)
            own = [waiting.pop() for _ in range(min(len(waiting), 1 + _TOKENS_PER_PASS // longest))]
            outputs = ["start", "end", "no_answer"]
            step.passes.append((own, pool.submit(self._run, step, own, outputs)))
        return step

    def _windows(self, example: Example, asked: str, texts: Texts) -> Iterator[Window]:
        question, settings = texts[asked], self._settings
        first = first_read([texts.words[i] for i in question.ids], settings["max_question_length"])
        for index, context in enumerate(example.contexts if len(question.ids) else ()):
            yield from cut_windows(
                example,
                index,
                question.cut(first, len(question.ids)),
                texts[context],
                size=settings["window_size"],
                overlap=settings["window_overlap"],
                question_truncated=first > 0,
            )

    def _run(self, step: _Step, windows: list[Window], outputs: list[str]) -> list[np.ndarray]:
        passages, index = distinct_passages(windows)
        questions = [window.question.ids for window in windows]
        used, inputs = step.texts.arrays([text.ids for text in passages], index, questions)
        return self._model.run(outputs, inputs | {k: t[used] for k, t in step.tables.items()})

    def _finished(self, step: _Step) -> Iterator[Prediction]:
        scored: dict[int, list[WindowScores]] = {id(example): [] for example in step.examples}
        slope, intercept = self._settings["calibration"]
        while step.passes:
            windows, running = step.passes.popleft()
            if any(np.isnan(scores).any() for scores in running.result()):
                raise InputError("The model's scores are NaN: its weights are damaged.")
            for window, start, end, no_answer in zip(windows, *running.result(), strict=True):
                calibrated = slope * float(no_answer) + intercept
                scored[id(window.example)].append(WindowScores(window, start, end, calibrated))
        longest = self._settings["max_answer_length"]
        for example in step.examples:
            own = findings_of(scored[id(example)], step.texts.words, longest)
            prediction = decide(example, own, self._threshold(example.always_answer))
            if example.attention:
                prediction = replace(prediction, attention=self._attention(step, own))
            yield prediction

    def _attention(self, step: _Step, findings: Findings) -> Attention:
        if (window := findings.window) is None:
            return Attention([], [], [], [])
        return Attention(
            [SENTINEL, *(step.texts.words[i] for i in window.passage.ids)],
            [(0, 0), *map(tuple, window.passage.offsets.tolist())],
            [step.texts.words[i] for i in window.question.ids],
            self._run(step, [window], ["attention"])[0][0].tolist(),
        )
