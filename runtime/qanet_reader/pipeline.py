"""The one way from a question to its answer. docs/architecture.md walks through it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qanet_reader.decoding.answers import SpanCandidates, candidates_of, decide
from qanet_reader.decoding.predictions import Attention, Prediction
from qanet_reader.decoding.verification import Verification
from qanet_reader.errors import InputError
from qanet_reader.protocols import WindowReader, WindowScores
from qanet_reader.text.examples import Example
from qanet_reader.text.windower import WindowBatch
from qanet_reader.text.words import SENTINEL
from qanet_reader.threads import threaded_map


@dataclass(frozen=True)
class Decision:
    """When to decline, and how long an answer may be. `min_score` is the best span's least."""

    threshold: float
    always_answer: bool
    max_answer_length: int
    min_score: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(
                f"model: threshold is a probability from 0 to 1, not {self.threshold}."
            )
        if not 0 <= self.min_score < 1:
            raise InputError(
                f"model: min_score must be at least 0 and below 1, not {self.min_score}."
            )
        if self.max_answer_length < 1:
            raise InputError("model: max_answer_length must be at least 1.")

    def is_too_unlikely(self, prediction: Prediction) -> bool:
        """Whether its best span is declined under any threshold below 1."""
        return not prediction.candidates or prediction.candidates[0].score < self.min_score

    def threshold_for(self, example: Example) -> float:
        always = self.always_answer if example.always_answer is None else example.always_answer
        return 1.0 if always else self.threshold


@dataclass(frozen=True)
class Pipeline:
    """It changes no state, so threads may share one."""

    cut: Callable[[Sequence[Example]], WindowBatch]
    reader: WindowReader
    decision: Decision
    verification: Verification | None = None
    threads: int = 1

    def answer(
        self, examples: Sequence[Example], batch_size: int = 256, progress: bool = False
    ) -> list[Prediction]:
        """One prediction for each example, in order."""
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        if self.threads > 1:  # Small enough that no thread waits long for the last.
            batch_size = min(batch_size, 1 + len(examples) // (4 * self.threads))
        batches = [examples[at : at + batch_size] for at in range(0, len(examples), batch_size)]
        answered = threaded_map(lambda b: self.answer_windows(self.cut(b)), batches, self.threads)
        predictions: Iterator[Prediction] = (p for batch in answered for p in batch)
        if not progress:
            return list(predictions)
        from tqdm.auto import tqdm  # It takes long to import.

        return list(tqdm(predictions, total=len(examples), unit="question"))

    def answer_windows(self, batch: WindowBatch) -> list[Prediction]:
        """For questions that are already cut into windows, as a data loader's are."""
        predictions = []
        for example, span_candidates in zip(
            batch.examples, self.span_candidates(batch), strict=True
        ):
            prediction = decide(
                example,
                span_candidates,
                self.decision.threshold_for(example),
                self.decision.min_score,
            )
            if example.attention:
                prediction = replace(prediction, attention=self._attention(batch, span_candidates))
            predictions.append(prediction)
        return predictions

    def span_candidates(self, batch: WindowBatch) -> list[SpanCandidates]:
        """Each question's best spans and its probability of no answer, before any threshold."""
        by_question: dict[int, list[WindowScores]] = {id(e): [] for e in batch.examples}
        for scores in self.reader.score(batch):
            if np.isnan(scores.no_answer + scores.start.sum() + scores.end.sum()):
                raise InputError(
                    "The model's scores are NaN: its weights are damaged, or overflow."
                )
            by_question[id(scores.window.example)].append(scores)
        words, longest = batch.corpus.words, self.decision.max_answer_length
        questions = [by_question[id(example)] for example in batch.examples]
        if self.verification:
            return self.verification.span_candidates(questions, words, longest)
        return [candidates_of(scored, words, longest) for scored in questions]

    def _attention(self, batch: WindowBatch, span_candidates: SpanCandidates) -> Attention:
        if (window := span_candidates.window) is None:
            return Attention([], [], [], [])
        passage, question = map(batch.corpus.spelt, (window.passage, window.question))
        return Attention(
            [SENTINEL, *passage],
            [(0, 0), *map(tuple, window.passage.offsets.tolist())],
            question,
            self.reader.attention(batch, window)[: 1 + len(passage), : len(question)].tolist(),
        )
