"""Reads AllenNLP's own batches of our instances."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from allennlp.data import Batch, Instance, Vocabulary
from allennlp.nn.util import move_to_device
from torch import Tensor

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.corpus import Corpus
from qanet_plugin.data.instances import SOURCE, Source
from qanet_plugin.data.placing import placed
from qanet_plugin.errors import InputError
from qanet_plugin.tensors import RunningText, map_tensors, select_rows
from qanet_reader.text.windows import UNLABELLED, Window, cut_windows
from qanet_reader.text.words import SENTINEL

_OWN_FIELDS = ("passage", "question", "span_start", "span_end", "metadata")


def batch_of_instances(
    instances: Sequence[Instance], vocab: Vocabulary, device: torch.device
) -> QuestionBatch:
    """The instances must have their token indexers."""
    batch = Batch(instances)
    batch.index_instances(vocab)
    return batch_of_fields(move_to_device(batch.as_tensor_dict(), device), vocab, device)


def batch_of_fields(
    fields: dict[str, Any], vocab: Vocabulary, device: torch.device
) -> QuestionBatch:
    """The windows of some instances, with the fields' own tensors.

    Only if a passage needs several windows are the batch's tokens indexed again, window by window.
    """
    sources = _sources(fields)
    tokens = [source.question for source in sources]
    for source in sources:
        tokens.append(placed(source.passage[1:], source.example.contexts[source.context_index]))
    corpus = Corpus(range(len(tokens)), tokenizer=tokens.__getitem__)
    windows, rows = [], []
    for row, source in enumerate(sources):
        for window in cut_windows(
            source.example,
            source.context_index,
            corpus[row],
            corpus[len(sources) + row],
            size=source.windower.size,
            overlap=source.windower.overlap,
            question_truncated=source.question_truncated,
        ):
            windows.append(window._replace(no_answer_offset=source.no_answer_offset))
            rows.append(row)

    examples = list({id(source.example): source.example for source in sources}.values())
    indexers, form = sources[0].indexers or {}, sources[0].windower.form
    added = select_rows({k: v for k, v in fields.items() if k not in _OWN_FIELDS}, rows)
    if not windows:
        return QuestionBatch(examples, windows, corpus, indexers, form, added)
    width = max(len(source.passage) for source in sources)
    added = map_tensors(added, lambda field: _along_windows(field, windows, width))
    batch = QuestionBatch(examples, windows, corpus, indexers, form, added)
    if len(set(rows)) < len(rows):
        return batch

    passages = [window.passage.ids for window in windows]
    inputs = batch.word_tensors(passages, list(range(len(rows))), vocab, device)
    passage, question = (RunningText(select_rows(fields[n], rows), {}) for n in _OWN_FIELDS[:2])
    labels = batch.labels(device)
    if "span_start" in fields:
        spans = torch.cat([fields["span_start"], fields["span_end"]], dim=1)[rows]
        labels = labels._replace(spans=spans.masked_fill(spans < 0, UNLABELLED[0]))
    inputs = inputs._replace(running=(passage, question))
    return replace(batch, given_inputs=inputs, given_labels=labels)


def _sources(fields: dict[str, Any]) -> list[Source]:
    sources = [dict(metadata).get(SOURCE) for metadata in fields.get("metadata", [{}])]
    if all(isinstance(s, Source) and s.passage and s.passage[0].text == SENTINEL for s in sources):
        return sources  # type: ignore[return-value]
    raise InputError(
        f"span_reader needs passages that start with {SENTINEL}, and their source in the metadata, "
        'which this dataset reader does not give. Set dataset_reader.type to "squad_v2": it takes '
        "the same tokenizer and token_indexers."
    )


def _along_windows(field: Any, windows: list[Window], width: int) -> Any:
    """A field that has a value for each token of the passage is cut as the passage is."""
    if not isinstance(field, Tensor) or field.shape[1:2] != (width,):
        return field
    kept = [
        torch.cat([row[:1], row[1 + w.first_token :][: len(w.passage.ids)]])
        for row, w in zip(field, windows, strict=True)
    ]
    return torch.nn.utils.rnn.pad_sequence(kept, batch_first=True)
