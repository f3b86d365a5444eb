"""What the plugin's `Reader` and the runtime's share."""

import functools
import json
import os
import zlib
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
    threads: int | None = None  # The most that a folder may use. None is one for each core.
    _origin: tuple[str, int | None, str] | None = None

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

    def remember(self, model: str | os.PathLike, **options: Any) -> None:
        """What `load` was given. It is all that a pickle holds."""
        name = os.path.abspath(model) if os.path.exists(model) else os.fspath(model)
        self._origin = (name, _stamp(name), json.dumps(options))

    def __reduce__(self) -> tuple[Any, ...]:
        if self._origin is None:
            raise TypeError("Only a reader from `Reader.load` can be pickled.")
        return _restored, (type(self), *self._origin)

    @contextmanager
    def errors(self, place: str = "") -> Iterator[None]:
        """Raise an `InputError` as the one that this reader's package exports."""
        try:
            yield
        except InputError as error:
            raise self.error_type(f"{place}{error}") from None


def _stamp(name: str) -> int | None:
    """A checksum, so that a copy on another machine has the same."""
    if not os.path.isfile(name):
        return None
    with open(name, "rb") as file:
        return functools.reduce(
            lambda c, part: zlib.crc32(part, c), iter(lambda: file.read(2**20), b""), 0
        )


@functools.lru_cache(maxsize=2)  # A worker gets the same reader with each of its tasks.
def _restored(kind: Any, name: str, stamp: int | None, options: str) -> BaseReader:
    reader = kind.load(name, **json.loads(options))
    if _stamp(name) != stamp:
        raise kind.error_type(f"{name}: this is not the model that the pickled reader had.")
    return reader


def _example(question: str, context: Context, **options: Any) -> Example:
    text = (
        {"contexts": list(context)} if isinstance(context, list | tuple) else {"context": context}
    )
    return parse_request({"question": question, **text, **options})
