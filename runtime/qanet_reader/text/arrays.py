"""Texts as arrays of numbers, with each distinct word and each distinct passage stored once."""

from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from qanet_reader.text.windows import Text, Window
from qanet_reader.text.words import SENTENCE_ENDS, SENTINEL, stem

# The first two words of every corpus.
PADDING_ID, SENTINEL_ID = 0, 1
UNKNOWN = 1  # A vocabulary's index for a word outside it, as in AllenNLP. Padding is 0.
RESERVED = ["@@PADDING@@", SENTINEL]


def numbered(forms: Iterable[str]) -> np.ndarray:
    """Equal numbers for equal strings."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(form, len(numbers)) for form in forms], np.int64)


def numbered_tokens(
    texts: Iterable[Iterable[tuple[Any, int, int]]],
) -> tuple[list[Any], dict[str, np.ndarray]]:
    """The distinct tokens, and the texts laid end to end."""
    forms: dict[Any, int] = {}
    ids, offsets, bounds = array("i"), array("i"), array("q", [0])
    for text in texts:
        for form, start, end in text:
            ids.append(forms.setdefault(form, len(forms) + len(RESERVED)))
            offsets.extend((start, end))
        bounds.append(len(ids))
    return list(forms), {
        "ids": np.asarray(ids),
        "offsets": np.asarray(offsets).reshape(-1, 2),
        "bounds": np.asarray(bounds),
    }


class Texts:
    """Tokenised texts. `texts[key]` gives one, as rows of `words`."""

    def __init__(
        self,
        keys: Sequence[Hashable],
        words: list[str],
        arrays: dict[str, np.ndarray],
        spellings: np.ndarray | None = None,  # The word of each form, if tokens have tags.
    ) -> None:
        self.words = words
        self._numbers = {key: number for number, key in enumerate(keys)}
        self._forms, self._offsets = arrays["ids"], arrays["offsets"]
        self._ids = self._forms if spellings is None else spellings[self._forms]
        self._bounds: list[int] = arrays["bounds"].tolist()
        self.folded = numbered(map(str.lower, words))
        self.stems = numbered(map(stem, words))
        self.ends_sentence = np.array([word in SENTENCE_ENDS for word in words])

    def __getitem__(self, key: Hashable) -> Text:
        number = self._numbers[key]
        part = slice(self._bounds[number], self._bounds[number + 1])
        ids = self._ids[part]
        return Text(
            ids, self._offsets[part], ids if self._ids is self._forms else self._forms[part]
        )

    def spelt(self, text: Text) -> list[str]:
        return [self.words[number] for number in text.ids.tolist()]

    def arrays(
        self, passages: list[np.ndarray], index: list[int], questions: list[np.ndarray]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The words that a batch uses, and a network's inputs other than those words' indices."""
        padded, asked = _padded(passages, lead=1), _padded(questions)
        padded[:, 0] = SENTINEL_ID
        used = np.unique(np.concatenate([[PADDING_ID], padded.ravel(), asked.ravel()]))
        rows = np.empty(len(self.words), dtype=np.int64)
        rows[used] = np.arange(len(used))
        return used, {
            "folded": self.folded[used],
            "stems": self.stems[used],
            "ends_sentence": self.ends_sentence[used],
            "passages": rows[padded],
            "passage_index": np.array(index, np.int64),
            "questions": rows[asked],
        }


def distinct_passages(windows: Sequence[Window]) -> tuple[list[Text], list[int]]:
    """The passages, and which of them each window reads."""
    distinct = {window.passage.forms.tobytes(): window.passage for window in windows}
    numbers = {key: number for number, key in enumerate(distinct)}
    return list(distinct.values()), [numbers[window.passage.forms.tobytes()] for window in windows]


def by_length(windows: Sequence[Window]) -> list[int]:
    """An order that keeps the windows of one passage together."""
    keys = [(len(w.passage.ids), w.passage.ids[:9].tolist()) for w in windows]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _padded(rows: list[np.ndarray], lead: int = 0) -> np.ndarray:
    padded = np.full((len(rows), lead + max(map(len, rows))), PADDING_ID)
    for target, row in zip(padded, rows, strict=True):
        target[lead : lead + len(row)] = row
    return padded
