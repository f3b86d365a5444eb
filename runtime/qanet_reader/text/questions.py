"""Gives a question the letter case of its passage and one question mark, however it was typed."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import regex

from qanet_reader.text.cleaning import Cleaned, IsWord
from qanet_reader.text.examples import Example
from qanet_reader.text.words import SENTENCE_ENDS

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_WORD_OR_END = regex.compile(rf"{_WORD.pattern}|[.!?](?=\s)|\n\s*\n")
_FINAL_MARKS = regex.compile(r"(?r)[\s.!?,;:\u2026\u3002\uff01\uff1f]+\Z")
# A capital at the start of a sentence says nothing about these.
_FUNCTION_WORDS = frozenset(
    regex.findall(
        r"\w+",
        """a about after all also although an and another any are as at because before being
        between both but by can did do does during each even following for from had has have he her
        his how however if in into is it its many more most much no not of on once one only or
        other over she since so some such that the their then there these they this those through
        to two under until was we were what when where which while who why with within without""",
    )
)
_MOST_PLACES = 200  # A word's first so many occurrences settle its spelling.


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.upper().casefold())


class Spellings:
    """How some documents write their words."""

    def __init__(self, documents: Sequence[str]) -> None:
        text = unicodedata.normalize("NFC", " . ".join(["", *documents, ""]))
        self._words: list[str] = _WORD_OR_END.findall(text)
        self._folded = folded("\0".join(self._words)).split("\0")
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, word in enumerate(self._folded):
            self._places[word].append(place)

    def of(self, word: str, before: str, after: str) -> str:
        """The spelling of a folded word, preferably where it has the same neighbours."""
        places = self._places.get(word, ())[:_MOST_PLACES]
        if len(places) == 1 and word not in _FUNCTION_WORDS:
            return self._words[places[0]]
        votes: dict[str, float] = defaultdict(float)
        for place in places:
            starts_sentence = not self._words[place - 1][0].isalnum()
            neighbours = (self._folded[place - 1] == before) + (self._folded[place + 1] == after)
            if word not in _FUNCTION_WORDS:
                votes[self._words[place]] += 0.001 if starts_sentence else 10**neighbours
            elif neighbours and not starts_sentence:
                votes[self._words[place]] += 10**neighbours
        return max(votes, key=votes.__getitem__, default=word)


def has_telling_case(question: str) -> bool:
    """Whether its capitals mark names, as they do not in lower case, capitals or Title Case."""
    if question in (question.lower(), question.upper()):
        return False
    later = [word for word in _WORD.findall(question)[1:] if word[0].isalpha()]
    if any(word[0].islower() and len(word) > 3 for word in later):
        return True
    # In "Who is Oskar Venn?", the long words are names. Title Case goes further than that.
    short = [word for word in later if word.lower() in _FUNCTION_WORDS and len(word) > 2]
    return any(word[0].islower() for word in later) and not any(map(str.istitle, short))


def with_question_mark(question: str) -> str:
    body = _FINAL_MARKS.sub("", question)
    # The last full stop of "U.S." is part of the word.
    return f"{body}.?" if regex.search(r"(?r)\b\p{L}\.\p{L}\Z", body[-9:]) else f"{body}?"


def recased(question: str, spellings: Spellings) -> str:
    """It depends on the question's letters alone, and not on their case."""
    text = folded(question)
    words = ["", *_WORD.findall(text), ""]
    spelt = [spellings.of(w, a, b) for a, w, b in zip(words, words[1:-1], words[2:], strict=False)]
    if spelt:
        spelt[0] = spelt[0][0].upper() + spelt[0][1:]
    in_order = iter(spelt)
    return _WORD.sub(lambda _: next(in_order), text)


def as_read(examples: Sequence[Example], text_version: int, is_word: IsWord) -> list[str]:
    """Each question in the form that a model reads. docs/formats.md describes the versions."""

    @lru_cache(maxsize=4)  # Questions about one passage follow each other.
    def spellings(contexts: tuple[str, ...]) -> Spellings:
        return Spellings([Cleaned(context, is_word).text for context in contexts])

    def prepared(example: Example) -> str:
        if not (question := Cleaned(example.question, is_word).text).strip():
            return example.question
        if text_version == 1 and has_telling_case(question):
            return question
        question = Cleaned(folded(example.question), is_word).text  # Cleaning looks at case too.
        return with_question_mark(recased(question, spellings(example.contexts)))

    return list(map(prepared, examples))


def first_read(words: Sequence[str | None], limit: int) -> int:
    """A question that is too long is read from the first sentence of its end that asks."""
    if (first := len(words) - limit) <= 0:
        return 0
    for index, word in enumerate(words[first:-1], start=first):
        if word == "?":
            break
        if word in SENTENCE_ENDS:
            first = index + 1
    return first
