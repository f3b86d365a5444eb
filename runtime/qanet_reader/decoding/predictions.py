"""What a caller gets back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Attention:
    """How each token of one window attends to the question. The first token is the sentinel."""

    passage_tokens: list[str]
    token_offsets: list[tuple[int, int]]
    question_tokens: list[str]
    passage_question_attention: list[list[float]]  # (passage, question); each row sums to 1


@dataclass(frozen=True)
class Candidate:
    """A span. `score` is the probability that there is an answer and that this is it."""

    answer: str
    start: int
    end: int
    score: float
    context_index: int


class RankedExcerpt(NamedTuple):
    """A stretch of text that was weighed for the answer."""

    context_index: int
    start: int
    end: int
    log_weight: float  # How likely the question is about it, beside the other excerpts.
    features: dict[str, float]  # What a verifier made of it. Empty without one.


@dataclass(frozen=True)
class Prediction:
    """An answer, or `answer == ""` with no offsets. `score` is then `no_answer_probability`."""

    answer: str
    start: int | None
    end: int | None
    score: float
    no_answer_probability: float
    candidates: tuple[Candidate, ...]
    context_index: int | None
    attention: Attention | None = None
    question_truncated: bool = False  # Only its end was read.
    excerpts: tuple[RankedExcerpt, ...] = field(
        default=(), repr=False, compare=False
    )  # Best first.

    @property
    def best_span_str(self) -> str:
        return self.answer

    @property
    def best_candidate(self) -> str:
        """The answer under a threshold of 1."""
        return self.candidates[0].answer if self.candidates else ""

    def to_json(self, *, with_context_index: bool = False) -> dict[str, Any]:
        left_out = {"attention": True, "excerpts": True, "context_index": not with_context_index}
        left_out["question_truncated"] = not self.question_truncated

        def fields(item: "Candidate | Prediction") -> dict[str, Any]:
            return {k: v for k, v in vars(item).items() if not left_out.get(k)}

        candidates = [fields(candidate) for candidate in self.candidates]
        attention = vars(self.attention) if self.attention else {}
        return {**fields(self), "candidates": candidates, "best_span_str": self.answer, **attention}
