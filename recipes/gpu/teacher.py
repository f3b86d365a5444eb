"""A RoBERTa reader that scores a student's words, after learning the labels that it lacks."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForQuestionAnswering

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.tensors import Labels, send
from qanet_plugin.modules.basics import look_up, masked
from qanet_plugin.modules.distillation import principal_components
from qanet_plugin.modules.joined import take
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.spans import sentinel_log_odds
from recipes.gpu.devices import half_precision
from recipes.gpu.lessons import Lesson
from recipes.gpu.pieces import PADDING, Pieces, Speller

_LONGEST_ANSWER = 30


class Opinion(NamedTuple):
    scores: Tensor  # (batch, passage, 2): log-probabilities of start and end
    no_answer: Tensor  # (batch,), log-odds
    states: Tensor  # (layers, batch, passage + question, components), in the order of `Joined`
    has_state: Tensor  # (batch, passage + question)


def _read(network: Any, pieces: Pieces, mask: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    ids = pieces.ids
    # Given a mask of two dimensions, transformers would wait for the device to look at it.
    seen = (ids != PADDING)[:, None, None].expand(-1, 1, ids.size(1), -1)
    # Autocast would run the norms of a bfloat16 network in float32.
    with half_precision(ids.device) if network.dtype == torch.float32 else nullcontext():
        found = network(ids, attention_mask=seen, output_hidden_states=True)
    scores = [take(found.start_logits, pieces.first), take(found.end_logits, pieces.last)]
    return masked(torch.stack(scores, 2), mask.unsqueeze(2)).log_softmax(1), found.hidden_states


def _mask(lesson: Lesson) -> Tensor:
    return look_up(lesson.inputs.passages, lesson.inputs.passage_index) > 0


class Teacher:
    def __init__(self, name: str, device: torch.device) -> None:
        self.speller, self._name, self._device = Speller(name), name, device
        self._precision = torch.bfloat16 if device.type == "cuda" else torch.float32
        self._network = self._loaded().to(self._precision)
        self._maps: dict[int, tuple[Tensor, Tensor]] = {}

    def _loaded(self) -> Any:
        return AutoModelForQuestionAnswering.from_pretrained(self._name).to(self._device)

    def learn(self, lessons: Iterator[Lesson], steps: int, rate: float) -> None:
        """Learn from labels as far as they are trusted, and otherwise keep today's scores."""
        network = self._loaded()
        optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        for step, lesson in enumerate(islice(lessons, steps), start=1):
            optimizer.param_groups[0]["lr"] = rate * min(step / 50, 1 - (step - 1) / steps)
            with torch.no_grad():
                before, _ = _read(self._network, lesson.pieces, _mask(lesson))
            labels = functional.one_hot(lesson.spans.clamp(min=0), before.size(1)).mT
            wanted = before.exp().lerp(labels.float(), lesson.trust.view(-1, 1, 1))
            scores, _ = _read(network, lesson.pieces, _mask(lesson))
            optimizer.zero_grad()
            (-(wanted * scores).sum() / len(scores)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
        self._network = network.to(self._precision)

    @torch.no_grad()
    def choose_states(self, lessons: list[Lesson], layers: list[int], count: int) -> None:
        read = [
            (own.pieces.joined, _read(self._network, own.pieces, _mask(own))) for own in lessons
        ]
        for layer in layers:
            rows = [
                take(states[layer], joined.clamp(min=0))[joined >= 0]
                for joined, (_, states) in read
            ]
            self._maps[layer] = principal_components(torch.cat(rows).float(), count)

    @torch.no_grad()
    def opinion(self, lesson: Lesson) -> Opinion:
        pieces, places, reduced = lesson.pieces, lesson.pieces.joined.clamp(min=0), []
        scores, states = _read(self._network, pieces, _mask(lesson))
        with half_precision(self._device):
            for layer, (weight, bias) in self._maps.items():
                reduced.append(take(functional.linear(states[layer], weight.T, bias), places))
        no_answer = sentinel_log_odds(scores[:, :, 0], scores[:, :, 1], _LONGEST_ANSWER)
        return Opinion(scores, no_answer, torch.stack(reduced), pieces.joined >= 0)

    def read(self, batch: QuestionBatch, _: Optional[Labels], table: np.ndarray) -> Reading:
        """In place of a student's own `read`, to measure the teacher."""
        lengths = np.array([1 + len(window.passage.ids) for window in batch.windows])
        question = max(len(window.question.ids) for window in batch.windows)
        pieces = self.speller.pieces(table, batch.windows, lengths.max(), question)
        mask = send(np.arange(lengths.max()) < lengths[:, None], self._device)
        sent = Pieces(*(send(array, self._device) for array in pieces))
        start, end = _read(self._network, sent, mask)[0].unbind(2)
        no_answer = sentinel_log_odds(start, end, _LONGEST_ANSWER)
        return Reading(start, end, no_answer, start.new_zeros(()))

    @torch.no_grad()
    def word_vectors(self, words: list[str], count: int) -> Tensor:
        """From the mean of each word's pieces, as it is and with a capital."""
        table = self._network.get_input_embeddings().weight.float()
        halves = []
        for forms in (words, [word.capitalize() for word in words]):
            ids = send(self.speller.inside_a_sentence(forms), self._device)
            means = functional.embedding_bag(ids, table, mode="mean", padding_idx=PADDING)
            halves.append(functional.normalize(means, dim=1))
        rows = torch.cat(halves, dim=1)
        weight, bias = principal_components(rows, count)
        return functional.normalize(rows @ weight + bias, dim=1)
