"""Splits text into tokens, with offsets into the text as it was given."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from qanet_reader.text.cleaning import Cleaned, IsWord
from qanet_reader.text.words import PIECE

Placed = tuple[str, int, int]
Split = Callable[[str], Iterable[Placed]]


def tokenize(text: str, split: Split) -> Iterator[Placed]:
    """Each word, in Unicode's composed form, with its start and end. White space is dropped."""
    for piece in PIECE.finditer(text):
        offset = piece.start()
        for word, start, end in split(piece[0]):
            yield word, offset + start, offset + end


def tokenize_cleaned(text: str, split: Split, is_word: IsWord) -> Iterator[Placed]:
    """The words of the cleaned text, with their offsets in the text as it was given."""
    clean = Cleaned(text, is_word)
    words = tokenize(clean.text, split)
    return ((w, *clean.source(a, b)) for w, a, b in words) if clean.is_changed else words


class Rules:
    """Splits a piece as spaCy does, by spaCy's own rules. docs/model-files.md has their form."""

    def __init__(self, rules: dict[str, Any]) -> None:
        self._prefix, self._suffix, self._infix, self._url = (
            re.compile(rules[name]) for name in ("prefix", "suffix", "infix", "url")
        )
        self._exceptions: dict[str, list[str]] = rules["exceptions"]
        self._longest = max(map(len, self._exceptions))
        self.split = lru_cache(maxsize=2**16)(self._split)

    def _split(self, piece: str) -> tuple[Placed, ...]:
        if piece.isascii() and piece.isalpha() and piece not in self._exceptions:
            return ((piece, 0, len(piece)),)
        words = self._rejoined(self._peeled(piece, self._exceptions))
        return tuple(
            (unicodedata.normalize("NFC", word), end - len(word), end)
            for word, end in zip(words, accumulate(map(len, words)), strict=True)
        )

    def _peeled(self, core: str, exceptions: dict[str, list[str]]) -> list[str]:
        before: list[str] = []
        after: list[str] = []
        while core and core not in exceptions:
            head = match[0] if (match := self._prefix.search(core)) else ""
            tail = match[0] if (match := self._suffix.search(core[len(head) :])) else ""
            if head and core[len(head) :] in exceptions:
                tail = ""
            elif tail and core[: -len(tail)] in exceptions:
                head = ""
            if not head and not tail:
                break
            core = core[len(head) : len(core) - len(tail)]
            before, after = [*before, head], [tail, *after]
        inside = exceptions.get(core) or self._at_infixes(core)
        return [word for word in (*before, *inside, *after) if word]

    def _at_infixes(self, core: str) -> list[str]:
        infixes = () if self._url.match(core) else self._infix.finditer(core)
        cuts = [0, *(cut for match in infixes if match.start() for cut in match.span()), len(core)]
        return [core[start:end] for start, end in pairwise(cuts)]

    def _rejoined(self, words: list[str]) -> list[str]:
        """An exception that the patterns have cut up inside a piece is put together again."""
        runs = [
            range(first, stop)
            for first in range(len(words))
            for stop in range(first + 1, min(len(words), first + self._longest) + 1)
            if self._is_cut_exception(words[first:stop])
        ]
        seen, chosen = set[int](), []
        for run in sorted(runs, key=lambda run: (-len(run), run.start)):
            if run[0] not in seen and run[-1] not in seen:
                chosen.append(run)
            seen.update(run)
        for run in sorted(chosen, key=lambda run: -run.start):
            words[run.start : run.stop] = self._exceptions["".join(words[run.start : run.stop])]
        return words

    def _is_cut_exception(self, words: list[str]) -> bool:
        return (
            (text := "".join(words)) in self._exceptions
            and any(pattern.search(text) for pattern in (self._prefix, self._suffix, self._infix))
            and self._peeled(text, {}) == words
        )
