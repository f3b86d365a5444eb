"""A question as text, before any tokenising."""

import re
from dataclasses import dataclass
from typing import NamedTuple


class Answer(NamedTuple):
    text: str
    start: int | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """One question about one or more documents. Gold answers refer to the first document."""

    id: str | int | None
    question: str
    contexts: tuple[str, ...]
    answers: tuple[Answer, ...] | None = None  # Empty if unanswerable, None if unlabelled.
    plausible_answers: tuple[Answer, ...] = ()
    is_impossible: bool | None = None  # The file's own flag, where it has one.
    top_k: int = 1
    always_answer: bool | None = None  # None leaves it to the model's setting.
    attention: bool = False

    @property
    def gold_texts(self) -> list[str]:
        return [answer.text for answer in self.answers or ()]


def locate(answer: Answer, context: str) -> Answer | None:
    """The occurrence of the answer's text that is nearest to its stated start, if there is one."""
    start = answer.start or 0
    if start >= 0 and context.startswith(answer.text, start):
        return Answer(answer.text, start)
    # Converters change line ends and trim spaces, so any white space matches any other.
    pattern = r"\s+".join(map(re.escape, answer.text.split()))
    start += len(answer.text) - len(answer.text.lstrip())
    found = (Answer(match[1], match.start()) for match in re.finditer(f"(?=({pattern}))", context))
    return min(found, key=lambda occurrence: abs((occurrence.start or 0) - start), default=None)
