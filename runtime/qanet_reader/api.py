"""What the plugin's `Reader` and the runtime's share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from qanet_reader.decoding.predictions import Prediction
from qanet_reader.errors import InputError
from qanet_reader.pipeline import Pipeline
from qanet_reader.text.examples import Example
from qanet_reader.text.requests import parse_request

Context = str | Sequence[str]


class BaseReader:
    """Answers questions with a trained model. Several threads may share one."""

    error_type: type[InputError] = InputError

    @property
    def pipeline(self) -> Pipeline:
        raise NotImplementedError

    def answer(
        self,
        question: str,
        context: Context,
        *,
        top_k: int = 1,
        always_answer: bool | None = None,
        distinct: bool = False,
        attention: bool = False,
    ) -> Prediction:
        """Ask one question of a document, or of a list of documents."""
        options = {"always_answer": always_answer, "distinct": distinct, "attention": attention}
        with self.errors():
            return self.pipeline.answer([_example(question, context, top_k=top_k, **options)])[0]

    def answer_batch(
        self,
        pairs: Iterable[tuple[str, Context]],
        *,
        top_k: int = 1,
        always_answer: bool | None = None,
        distinct: bool = False,
        attention: bool = False,
        batch_size: int = 256,
        progress: bool = False,
    ) -> list[Prediction]:
        """Answer (question, context) pairs, in order. All are checked before any is answered."""
        options = {"always_answer": always_answer, "distinct": distinct, "attention": attention}
        examples = []
        for index, pair in enumerate(pairs):
            with self.errors(f"pair {index}: "):
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise InputError("expected (question, context).")
                examples.append(_example(pair[0], pair[1], top_k=top_k, **options))
        with self.errors():
            return self.pipeline.answer(examples, batch_size, progress)

    @contextmanager
    def errors(self, place: str = "") -> Iterator[None]:
        """Raise an `InputError` as the one that this reader's package exports."""
        try:
            yield
        except InputError as error:
            raise self.error_type(f"{place}{error}") from None


def _example(question: str, context: Context, **options: Any) -> Example:
    text = (
        {"contexts": list(context)} if isinstance(context, list | tuple) else {"context": context}
    )
    return parse_request({"question": question, **text, **options})
