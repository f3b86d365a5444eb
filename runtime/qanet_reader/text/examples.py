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
    distinct: bool = False
    aliases: tuple[str, ...] = ()  # If there are any, they are scored in place of the answers.
    headings: tuple[str, ...] = ()  # What each context stands under, if that is known.
    priors: tuple[float, ...] = ()  # A search's log-odds that each context holds the answer.

    def heading(self, context_index: int) -> str:
        return self.headings[context_index] if self.headings else ""

    @property
    def gold_texts(self) -> list[str]:
        return [*self.aliases] or [answer.text for answer in self.answers or ()]


def locate(answer: Answer, context: str) -> Answer | None:
    """The answer at its stated start, or else the nearest occurrence: a whole word if any is."""
    if not answer.text.strip():
        return None
    start = answer.start or 0
    if answer.start is not None and start >= 0 and context.startswith(answer.text, start):
        return answer
    # Converters change line ends and trim spaces, so any white space matches any other.
    pattern = r"\s+".join(map(re.escape, answer.text.split()))
    start += len(answer.text) - len(answer.text.lstrip())
    nearest = min(
        re.finditer(f"(?=({pattern}))", context),
        key=lambda match: (_cuts_a_word(context, *match.span(1)), abs(match.start() - start)),
        default=None,
    )
    return nearest and Answer(nearest[1], nearest.start())


def _cuts_a_word(text: str, *edges: int) -> bool:
    return any(0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum() for edge in edges)
