"""Questions as AllenNLP instances, with the fields that allennlp-models' readers give."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from allennlp.data import Field, Instance, Token
from allennlp.data.fields import IndexField, MetadataField, TextField

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.examples import Answer, Example
from qanet_plugin.data.tokens import SENTINEL, tokenize
from qanet_plugin.data.windows import NO_ANSWER, Span, Window, covering_tokens

Batcher = Callable[[Sequence[Example]], QuestionBatch]


class QuestionMetadata(dict[str, Any]):
    """The usual metadata, with what our models need to batch the question in their own way."""

    example: Example
    batcher: Batcher


def batch_of(metadata: Sequence[QuestionMetadata]) -> QuestionBatch:
    return metadata[0].batcher([item.example for item in metadata])


def make_instance(example: Example, batcher: Batcher) -> Instance:
    context = example.contexts[0]
    question, (passage, shared) = _tokens(example.question), _passage(context)
    metadata = QuestionMetadata(shared, id=example.id, question_tokens=[t.text for t in question])
    metadata.example, metadata.batcher = example, batcher
    passage_field = TextField(passage)
    fields: dict[str, Field] = {
        "question": TextField(question),
        "passage": passage_field,
        "metadata": MetadataField(metadata),
    }
    if example.answers is not None:
        metadata["answer_texts"] = example.gold_texts or [""]
        offsets = np.array(shared["token_offsets"])  # The sentinel's are (0, 0).
        spans = (covering_tokens(answer, context, offsets) for answer in example.answers)
        # -1 is AllenNLP's "no index": an answer that is not in its context has no label.
        first, last = next(filter(None, spans), (-1, -1) if example.answers else NO_ANSWER)
        fields["span_start"] = IndexField(first, passage_field)
        fields["span_end"] = IndexField(last, passage_field)
    return Instance(fields)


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
        plausible_answers=answers(window.plausible),
    )


def _tokens(text: str) -> list[Token]:
    return [Token(*token) for token in tokenize(text)]


@lru_cache(maxsize=8)  # Questions about one passage follow each other, and share its tokens.
def _passage(context: str) -> tuple[list[Token], dict[str, Any]]:
    tokens = [Token(SENTINEL, 0, 0), *_tokens(context)]
    return tokens, {
        "original_passage": context,
        "passage_tokens": [token.text for token in tokens],
        "token_offsets": [(token.idx, token.idx_end) for token in tokens],
    }
