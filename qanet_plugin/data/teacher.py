"""Lays a teacher's stored scores over a student's tokens."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from allennlp.common import FromParams

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.scores import STATE_SHAPE, STATE_STEP, ScoreFile, Scores
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import local_path
from qanet_plugin.tensors import TeacherScores
from qanet_reader.text.windows import UNLABELLED, Window

logger = logging.getLogger(__name__)

_NEVER = -1e3


class Teacher(FromParams):
    """The loader's `teacher`. docs/components.md describes the settings."""

    def __init__(
        self,
        scores: str,
        temperature: float = 2.0,
        span_weight: float = 0.5,
        answerability_weight: float = 1.0,
        states_weight: float = 10.0,
    ) -> None:
        self._weights = (span_weight, answerability_weight, states_weight)
        if temperature <= 0 or min(self._weights) < 0:
            raise InputError("teacher: the temperature must be above 0, and no weight below 0.")
        self._location, self._temperature = scores, temperature

    def open(self, windows: Sequence[Window]) -> None:
        self._file = ScoreFile(local_path(self._location))
        known = [window for window in windows if window.example in self._file]
        if not any(map(self._scores, known)):
            raise InputError(
                f"{self._location}: it holds none of the training windows. Run squad-teach on the "
                "training data, and use the teacher's window_size and window_overlap."
            )
        logger.info("The teacher has read %d of the %d windows", len(known), len(windows))

    def scores_for(self, batch: QuestionBatch) -> TeacherScores:
        size = len(batch.windows)
        passage = 1 + max(len(window.passage.ids) for window in batch.windows)
        question = max(len(window.question.ids) for window in batch.windows)
        is_scored, no_answer = np.zeros(size, bool), np.zeros(size, np.float32)
        scores = np.full((size, passage, 2), _NEVER, np.float32)
        has_state = np.zeros((size, passage + question), bool)
        states = []
        for row, window in enumerate(batch.windows):
            if not (stored := self._scores(window)):
                continue
            is_scored[row], no_answer[row] = True, stored.no_answer
            ours, theirs = window.passage.offsets, stored.offsets
            # A start goes to our token that holds its first character, and an end to its last's.
            holding = (
                ours[:, 1].searchsorted(theirs[:, 0], side="right"),
                ours[:, 0].searchsorted(theirs[:, 1]) - 1,
            )
            inside = (theirs[:, 1] > ours[0, 0]) & (theirs[:, 0] < ours[-1, 1])
            for side, tokens in enumerate(holding):
                np.logaddexp.at(scores[row, 1:, side], tokens[inside], stored.scores[inside, side])
            if len(stored.states) and self._weights[2]:
                words = (batch.corpus.words[number].lower() for number in window.question.ids)
                same = np.flatnonzero([*map(str.__eq__, words, stored.question)])
                has_state[row, 1 : 1 + len(ours)] = has_state[row, passage + same] = True
                rows = theirs[:, 1].searchsorted(ours[:, 0], side="right").clip(max=len(theirs) - 1)
                states += [stored.states[rows], stored.states[len(theirs) + same]]
        joined = np.concatenate([np.empty((0, *STATE_SHAPE), np.float32), *states]) * STATE_STEP
        arrays = (is_scored, scores, no_answer, np.flatnonzero(has_state), joined)
        tensors = map(torch.as_tensor, arrays)
        return TeacherScores(*tensors, self._temperature, *self._weights)  # type: ignore[call-arg,arg-type]

    def _scores(self, window: Window) -> Scores | None:
        """The teacher's window that holds nine tenths of this one, and its answer."""
        ours, (first, last) = window.passage.offsets, window.label
        for stored in self._file.of(window.example) if window.label != UNLABELLED else ():
            inside = (ours[:, 0] >= stored.offsets[0, 0]) & (ours[:, 1] <= stored.offsets[-1, 1])
            if inside.mean() >= 0.9 and inside[max(0, first - 1) : last].all():
                return stored
        return None
