"""The dataset reader for language-model pre-training."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, Optional, cast

from allennlp.data import DatasetReader, Instance, Token, TokenIndexer
from allennlp.data.fields import TextField
from more_itertools import chunked
from overrides import overrides

from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.formats.text import read_text
from qanet_plugin.data.indexers import CasedWordIndexer
from qanet_plugin.data.tokens import tokenize
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr, expand


@DatasetReader.register("running_text")
class RunningTextReader(DatasetReader):
    """Cuts text into pieces of `length` words.

    A JSON, CSV, TSV or Parquet file is read as labelled data, each passage followed by its
    questions. Any other file is plain text.
    """

    def __init__(
        self,
        *,
        token_indexers: Optional[dict[str, TokenIndexer]] = None,
        length: int = 96,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._token_indexers = token_indexers or {"tokens": CasedWordIndexer()}
        self._length = length

    @overrides
    def _read(self, file_path: PathOrStr) -> Iterator[Instance]:
        name = expand(file_path)
        if name.removesuffix(".gz").endswith((".json", ".jsonl", ".csv", ".tsv", ".parquet")):
            questions = defaultdict(list)
            for example in read_examples(file_path):
                questions[example.contexts[0]].append(example.question)
            text = "\n".join(" ".join([passage, *asked]) for passage, asked in questions.items())
        else:
            text = read_text(file_path)
        token = cache(Token)  # One object for each distinct word.
        words = [token(word) for word, _, _ in tokenize(text)]
        if len(words) < 2:
            raise InputError(f"{name}: the data set is empty: it holds fewer than two words.")
        pieces = chunked(words, self._length)
        return (Instance({"text": TextField(piece)}) for piece in pieces if len(piece) > 1)

    @overrides
    def apply_token_indexers(self, instance: Instance) -> None:
        cast(TextField, instance["text"]).token_indexers = self._token_indexers
