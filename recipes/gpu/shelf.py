"""The file of passages that the recipe's steps share: a line of JSON for each."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Passage:
    kind: str  # "squad", "others", a kind of unlabelled text, or "variation".
    text: str
    # People's questions: each with its answer's start and length, which is 0 for no answer.
    labelled: list[tuple[str, int, int]] = field(default_factory=list)
    unanswerable: list[str] = field(default_factory=list)  # By the way that they were made.
    back: int = 0  # A variation follows its original, at this distance.


def write(passages: list[Passage], path: Path) -> None:
    path.write_text("".join(json.dumps(asdict(passage)) + "\n" for passage in passages))


def read(path: Path) -> list[Passage]:
    with path.open() as file:
        return [Passage(**json.loads(line)) for line in file]
