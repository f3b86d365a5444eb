"""Draws passages with some questions about each, changed in many ways."""

import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from qanet_plugin.data.augment.sentences import WORD, content_stems, sentences
from qanet_reader.text.examples import Answer, Example
from recipes.gpu.shelf import Passage
from recipes.variations import asking_words, statement

_NAME = re.compile(r"(?<=\s)(?:[A-Z]\w+|\d+)")

# A question with its example's label, if any, and how far that label counts beside the teacher's.
Asked = tuple[Example, float]


def read_questions(path: Path) -> dict[int, str]:
    with path.open(encoding="utf-8") as file:
        rows = (line.rstrip("\n").partition("\t") for line in file)
        return {int(number): questions for number, _, questions in rows if questions}


@dataclass
class Mixture:
    """`kinds` gives each kind of passage its share, and `trust` each kind of label its weight."""

    passages: list[Passage]
    kinds: dict[str, float]
    trust: dict[str, float]

    def __post_init__(self) -> None:
        counts = Counter(passage.kind for passage in self.passages)
        shares = (self.kinds.get(own.kind, 0) / counts[own.kind] for own in self.passages)
        self._ends = list(accumulate(shares))

    def draw(self, chooser: random.Random) -> list[Asked]:
        """Some labelled questions about one passage."""
        passage = self.passages[self._number(chooser)]
        return self._labelled(passage, passage.text, 3, chooser.random() < 0.45, chooser)

    def _number(self, chooser: random.Random) -> int:
        return chooser.choices(range(len(self.passages)), cum_weights=self._ends)[0]

    def _labelled(
        self, passage: Passage, text: str, count: int, unanswerable: int, chooser: random.Random
    ) -> list[Asked]:
        found: list[Asked] = []
        for question, start, size in _some(passage.labelled, count, chooser):
            answers = (Answer(text[start : start + size], start),) if size else ()
            found.append((Example(None, question, (text,), answers), self.trust[passage.kind]))
        for question in _some(passage.unanswerable, unanswerable, chooser):
            found.append((Example(None, question, (text,), ()), self.trust["unanswerable"]))
        return found


@dataclass
class VariedMixture(Mixture):
    """Mostly the generator's questions, which only a teacher can answer."""

    questions: dict[int, str]
    similar_words: dict[str, list[str]]
    count: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._answers: dict[str, list[str]] = defaultdict(list)
        self._names: dict[bool, list[str]] = defaultdict(list)
        for passage in (own for own in self.passages if own.kind == "squad"):
            for question, start, size in passage.labelled[:3]:
                if 0 < size < 40:
                    self._answers[asking_words(question)].append(passage.text[start : start + size])
                for name in _NAME.findall(question):
                    self._names[name.isdigit()].append(name)

    def draw(self, chooser: random.Random) -> list[Asked]:
        number = self._number(chooser)
        passage = self.passages[number]
        number -= passage.back
        text = passage.text.lower() if chooser.random() < 0.05 else passage.text
        found = self._labelled(passage, text, 3, chooser.random() < 0.5, chooser)
        asked = self._made(number, self.count, chooser)
        if not passage.back and chooser.random() < 0.15:
            text = self._reshaped(number, text, chooser)
            asked, found = [example.question for example, _ in found] + asked, []
        elif not passage.back and chooser.random() < 0.08:
            asked, found = [example.question for example, _ in found] + asked, []
            for question in asked[: chooser.randint(1, 3)]:
                text = self._distracting(question, text, chooser)
        for at, question in enumerate(asked):
            if (luck := chooser.random()) < 0.06:  # A neighbour is mostly from the same article.
                near = number + chooser.choice((-1, 1)) * chooser.randint(1, 6)
                other = near % len(self.passages) if luck < 0.045 else self._number(chooser)
                asked[at] = (self._made(other - self.passages[other].back, 1, chooser) or asked)[0]
            elif luck < 0.13:
                asked[at] = self._reworded(question, text, chooser)
            elif luck < 0.15:
                asked[at] = _clipped(question, chooser)
        found += [(Example(None, question, (text,)), 0.0) for question in asked]
        return found[: self.count]

    def _made(self, number: int, count: int, chooser: random.Random) -> list[str]:
        own = self.questions.get(number)
        return _some(own.split("\t"), count, chooser) if own else []

    def _reshaped(self, number: int, text: str, chooser: random.Random) -> str:
        """Fewer sentences, or a window that runs into other text, as in a long document."""
        if chooser.random() < 0.55:
            places = sentences(text)
            first = chooser.randrange(len(places))
            return text[places[first][0] : places[first : first + chooser.randint(1, 4)][-1][1]]
        other = (number + chooser.randint(1, 9)) % len(self.passages)
        other -= self.passages[other].back
        parts = [text] if other == number else [text, self.passages[other].text]
        words = " ".join(chooser.sample(parts, len(parts))).split(" ")
        first = chooser.randrange(1 + len(words) // 6)
        return " ".join(words[first : first + chooser.choice((170, 170, 330))])

    def _distracting(self, question: str, text: str, chooser: random.Random) -> str:
        """The text with a sentence that answers a question about something else."""

        def renamed(name: re.Match[str]) -> str:
            others = self._names[name[0].isdigit()]
            return chooser.choice(others) if others and chooser.random() < 0.8 else name[0]

        other = _NAME.sub(renamed, question)
        for _ in range(2 if other == question else chooser.randint(0, 1)):
            other = self._reworded(other, text, chooser)
        answers = self._answers[asking_words(question)]
        if other == question or not answers:
            return text
        at = chooser.choice([len(text), chooser.choice(sentences(text))[0]])
        parts = (text[:at].rstrip(), statement(other, chooser.choice(answers)), text[at:])
        return " ".join(filter(None, parts))

    def _reworded(self, question: str, text: str, chooser: random.Random) -> str:
        """One of the passage's words becomes a similar one: a rewording, or else a near miss."""
        shared = [m for m in WORD.finditer(question) if m[0] in self.similar_words and m[0] in text]
        if not shared:
            return question
        old = chooser.choice(shared)
        new = chooser.choice(self.similar_words[old[0]][: chooser.choice((6, 60))])
        return question[: old.start()] + new + question[old.end() :]


def _clipped(question: str, chooser: random.Random) -> str:
    """As people type into a search box."""
    first, *words = question.split()
    kept = [word for word in words if content_stems(word) or chooser.random() < 0.3]
    return " ".join([first] * (chooser.random() < 0.6 or not kept) + kept)


def _some(items: list, count: int, chooser: random.Random) -> list:
    return chooser.sample(items, min(count, len(items)))
