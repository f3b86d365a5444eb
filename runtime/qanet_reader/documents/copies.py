"""Tells when two passages say the same, as a page's Markdown and its HTML do."""

import re

from qanet_reader.text.sentences import sentences

_LEAST_WORDS = 12  # A shorter passage may stand in a longer one by chance.
_MOST = 0.5


def wording(text: str) -> str:
    """The words, without the marks and the spacing that formats differ in."""
    return " ".join(re.findall(r"[^\W_]+", text))


class Wording:
    def __init__(self, text: str) -> None:
        self.whole = f" {wording(text)} "
        self.sentences = [f" {w} " for a, b in sentences(text) if (w := wording(text[a:b]))]

    def repeats(self, other: "Wording") -> bool:
        """Whether the other has each of its sentences. With another number, a version does not."""
        is_long = self.whole.count(" ") > max(_LEAST_WORDS, other.whole.count(" ") / 2)
        return self.whole == other.whole or (
            is_long and all(sentence in other.whole for sentence in self.sentences)
        )

    def overlaps(self, other: "Wording") -> bool:
        """Whether most of it repeats the other, and the rest only runs on past the other's ends."""
        shared = [at for at, sentence in enumerate(self.sentences) if sentence in other.whole]
        if not shared or len(shared) <= shared[-1] - shared[0]:
            return False
        starts_alike = shared[0] == 0 or other.sentences[0] in self.whole
        ends_alike = shared[-1] == len(self.sentences) - 1 or other.sentences[-1] in self.whole
        length = sum(len(self.sentences[at]) for at in shared)
        return starts_alike and ends_alike and length > _MOST * len(self.whole)
