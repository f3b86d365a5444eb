"""Stores what a teacher makes of some questions, for a student to learn from."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch
from more_itertools import chunked
from tqdm.auto import tqdm

from qanet_plugin.archives.locating import files_of
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.scores import STATE_SHAPE, STATE_STEP, ScoreFile, Scores, key_of
from qanet_plugin.errors import InputError
from qanet_plugin.models.pretrained_reader import PretrainedReader
from qanet_plugin.modules.distillation import principal_components
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_plugin.storage.weights import fingerprint
from qanet_reader.decoding.answers import SpanCandidates, candidates_of, decide
from qanet_reader.decoding.spans import log_softmax
from qanet_reader.files.writing import atomic_write
from qanet_reader.protocols import WindowScores
from qanet_reader.text.examples import Example
from qanet_reader.text.windows import UNLABELLED, Text, Window

_PIECE = 256  # Questions between two commits.
_SURE = 0.5  # The least probability of a span that becomes a label.


def teach(
    teacher: str,
    data: str,
    output: str,
    *,
    labelled: str | None = None,
    states: bool = True,
    cuda_device: int | None = None,
    overrides: dict[str, Any] | None = None,
) -> dict[str, int]:
    """Add the questions that `output` lacks. `labelled` gets those with no answers, answered."""
    refuse_to_overwrite([output, labelled], [*files_of(teacher), data])
    examples = read_examples(data, needs_answers=False)
    loaded = SpanReaderPredictor.load(teacher, cuda_device, overrides)
    if loaded.reader.makes_own_instances:
        raise InputError(f"{teacher}: a teacher's dataset reader may not make its own instances.")
    with closing(ScoreFile(output, create=True)) as store:
        if store.settle("teacher", digest := fingerprint(loaded.model)) != digest:
            raise InputError(f"{output}: these are another teacher's scores. Name another file.")
        distinct = list({key_of(example): example for example in examples}.values())
        taught = 0
        for piece in chunked(tqdm(distinct, unit="question", disable=None), _PIECE):
            if wanted := [example for example in piece if example not in store]:
                store.add(_scored(loaded, wanted, store, states))
                taught += len(wanted)
        counts = {"taught": taught, "already_taught": len(distinct) - taught}
        if labelled:
            lines = list(_labelled(examples, store, loaded))
            with atomic_write(labelled) as partial:
                partial.write_text("".join(json.dumps(line) + "\n" for line in lines))
            counts["model_labelled"] = len(lines)
    return counts


@torch.no_grad()
def _scored(
    loaded: SpanReaderPredictor, examples: Sequence[Example], store: ScoreFile, with_states: bool
) -> list[tuple[Example, Scores]]:
    model, pipeline, rows = loaded.model, loaded.pipeline, []
    batch: Any = pipeline.cut(examples)
    if with_states and isinstance(model, PretrainedReader):
        with model.autocast():
            results = model.read_windows(batch, with_states=True)
        slope, intercept = model.calibration
        scored = [
            (s._replace(no_answer=slope * s.no_answer + intercept), states)
            for s, _, states in results
        ]
    else:
        windows = pipeline.reader.score(batch)
        if pipeline.verification:
            verified = pipeline.verification.verify(
                windows, batch.corpus.words, model.max_answer_length
            )
            windows = [result.scores for result in verified]
        scored = [(scores, None) for scores in windows]
    for (window, start, end, no_answer), states in scored:
        offsets = window.passage.offsets
        pointers = np.stack([log_softmax(p[1 : 1 + len(offsets)]) for p in (start, end)], axis=1)
        question = [word.lower() for word in batch.corpus.spelt(window.question)]
        states = np.empty(0) if states is None else states
        rows.append(
            (window.example, Scores(no_answer, offsets, pointers.clip(-1e3), question, states))
        )
    if not (samples := [s.states for _, s in rows if len(s.states)]):
        return rows
    stored = store.setting("components") or store.settle("components", _components(samples))
    layers, count = STATE_SHAPE
    table = np.frombuffer(stored, "<f4").reshape(layers, -1, count)  # type: ignore[call-overload]

    def reduced(states: np.ndarray) -> np.ndarray:
        values = (states.swapaxes(0, 1) @ table[:, :-1] + table[:, -1:]).swapaxes(0, 1)
        return (values / STATE_STEP).round().clip(-127, 127)

    return [(e, s._replace(states=reduced(s.states)) if len(s.states) else s) for e, s in rows]


def _components(samples: list[np.ndarray]) -> bytes:
    """For each layer, the affine map to its standardised states' principal components."""
    maps, count = [], STATE_SHAPE[1]
    for states in torch.from_numpy(np.concatenate(samples)).float().unbind(1):
        table = torch.vstack(principal_components(states, count)).numpy()
        maps.append(np.pad(table, ((0, 0), (0, count - table.shape[1]))))
    return np.stack(maps).astype("<f4").tobytes()


def _labelled(
    examples: Sequence[Example], store: ScoreFile, loaded: SpanReaderPredictor
) -> Iterator[dict[str, Any]]:
    """The unlabelled questions that the teacher declines, or answers with some confidence."""
    for example in (example for example in examples if example.answers is None):
        span_candidates = _span_candidates(
            example, store.of(example), loaded.model.max_answer_length
        )
        prediction = decide(example, span_candidates, loaded.model.threshold)
        if prediction.candidates and (not prediction.answer or prediction.score >= _SURE):
            answers = (
                [{"text": prediction.answer, "answer_start": prediction.start}]
                if prediction.answer
                else []
            )
            asked = {"id": example.id, "question": example.question, "context": example.contexts[0]}
            yield asked | {"answers": answers, "model_labelled": True}


def _span_candidates(example: Example, stored: list[Scores], max_length: int) -> SpanCandidates:
    words: list[str] = []

    def text(tokens: list[str], offsets: np.ndarray) -> Text:
        ids = np.arange(len(words), len(words) + len(tokens))
        words.extend(tokens)
        return Text(ids, offsets, ids)

    scored, context = [], example.contexts[0]
    for scores in stored:
        question = text(scores.question, np.empty((0, 2)))  # Its offsets are not read.
        passage = text([context[start:end] for start, end in scores.offsets], scores.offsets)
        window = Window(example, 0, 0, question, passage, UNLABELLED, UNLABELLED)
        start, end = np.pad(scores.scores, ((1, 0), (0, 0))).T
        scored.append(WindowScores(window, start, end, scores.no_answer))
    return candidates_of(scored, words, max_length)
