"""The methods that the plugin's `Reader` and the runtime's share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qanet_reader.decoding.answers import Prediction
from qanet_reader.errors import InputError
from qanet_reader.text.examples import Example
from qanet_reader.text.requests import parse_request
from qanet_reader.text.tokens import Placed

Context = str | Sequence[str]


class BaseReader:
    _error: type[InputError] = InputError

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
        options = {
            "top_k": top_k,
            "always_answer": always_answer,
            "distinct": distinct,
            "attention": attention,
        }
        return self._answer_all([self._example(question, context, options)], 1, False)[0]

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
        options = {
            "top_k": top_k,
            "always_answer": always_answer,
            "distinct": distinct,
            "attention": attention,
        }
        examples = []
        for index, pair in enumerate(pairs):
            try:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise InputError("expected (question, context).")
                examples.append(self._example(pair[0], pair[1], options))
            except InputError as error:
                raise self._error(f"pair {index}: {error}") from None
        if batch_size < 1:
            raise self._error(f"batch_size must be at least 1, not {batch_size}.")
        return self._answer_all(examples, batch_size, progress)

    def _answer_all(
        self, examples: Sequence[Example], batch_size: int, progress: bool
    ) -> list[Prediction]:
        raise NotImplementedError

    def _threshold(self, always_answer: bool | None) -> float:
        """The `no_answer_probability` above which a question is declined."""
        raise NotImplementedError

    def _tokenize(self, text: str) -> Iterator[Placed]:
        raise NotImplementedError

    def _example(self, question: str, context: Context, options: dict[str, Any]) -> Example:
        is_list = isinstance(context, list | tuple)
        text = {"contexts": list(context)} if is_list else {"context": context}
        try:
            return parse_request({"question": question, **text, **options})
        except InputError as error:
            raise self._error(str(error)) from None
