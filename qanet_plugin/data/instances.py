"""Questions as AllenNLP instances, with the fields that allennlp-models' readers give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from allennlp.data import Instance, Token, TokenIndexer
from allennlp.data.fields import IndexField, MetadataField, TextField

from qanet_plugin.data.windower import IndexingWindower
from qanet_reader.text.examples import Answer, Example
from qanet_reader.text.windows import NO_ANSWER, Span, Window, covering_tokens

SOURCE = "source"


@dataclass(frozen=True)
class Source:
    """The part of an instance's metadata that leads from its tensors back to text."""

    example: Example
    windower: IndexingWindower
    context_index: int = 0
    no_answer_offset: float = 0.0
    question_truncated: bool = False
    # What the instance's fields held when they were last given their indexers.
    question: Sequence[Token] = ()
    passage: Sequence[Token] = ()
    indexers: dict[str, TokenIndexer] | None = None

    def to_json(self) -> str | int | None:
        return self.example.id


def metadata_of(instance: Instance) -> dict[str, Any]:
    return cast(MetadataField, instance["metadata"]).metadata


def text_field(instance: Instance, name: str) -> TextField:
    return cast(TextField, instance[name])


def update_source(instance: Instance, **changes: Any) -> None:
    metadata = metadata_of(instance)
    instance.fields["metadata"] = MetadataField(
        metadata | {SOURCE: replace(metadata[SOURCE], **changes)}
    )


def make_instance(source: Source, question: list[Token], passage: list[Token]) -> Instance:
    """An instance without labels. The passage starts with the sentinel."""
    metadata = {
        "id": source.example.id,
        "original_passage": source.example.contexts[0],
        "question_tokens": [token.text for token in question],
        "passage_tokens": [token.text for token in passage],
        "token_offsets": [(token.idx, token.idx_end) for token in passage],
        SOURCE: source,
    }
    return Instance(
        {
            "question": TextField(question),
            "passage": TextField(passage),
            "metadata": MetadataField(metadata),
        }
    )


def attach(instance: Instance, example: Example, **source: Any) -> Instance:
    """Give an instance the id, the labels and the options of the example that it was made from."""
    update_source(instance, example=example, **source)
    metadata = metadata_of(instance)
    metadata["id"] = example.id
    if example.answers is not None:
        metadata["answer_texts"] = example.gold_texts or [""]
        offsets = np.array(metadata["token_offsets"])  # The sentinel's are (0, 0).
        spans = (covering_tokens(a, example.contexts[0], offsets) for a in example.answers)
        # -1 is AllenNLP's "no index": an answer that is not in its context has no label.
        first, last = next(filter(None, spans), (-1, -1) if example.answers else NO_ANSWER)
        instance.add_field("span_start", IndexField(first, text_field(instance, "passage")))
        instance.add_field("span_end", IndexField(last, text_field(instance, "passage")))
    return instance


def as_example(window: Window) -> Example:
    """A labelled window as a question about just that stretch of text."""
    offsets = window.passage.offsets.tolist()
    context, shift = window.example.contexts[0], offsets[0][0]

    def answers(span: Span) -> tuple[Answer, ...]:
        if span == NO_ANSWER:
            return ()
        start, end = offsets[span[0] - 1][0], offsets[span[1] - 1][1]
        return (Answer(context[start:end], start - shift),)

    return replace(
        window.example,
        contexts=(context[shift : offsets[-1][1]],),
        answers=answers(window.label),
        aliases=(),
        plausible_answers=answers(window.plausible),
    )
