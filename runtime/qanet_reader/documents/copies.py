"""Tells when two passages say the same, as a page's Markdown and its HTML do."""

import re

from qanet_reader.text.sentences import sentences

_LEAST_WORDS = 12  # A shorter passage may stand in a longer one by chance.


def wording(text: str) -> str:
    """The words, without the marks and the spacing that formats differ in."""
    return " ".join(re.findall(r"[^\W_]+", text))


class Wording:
    def __init__(self, text: str) -> None:
        self.whole = f" {wording(text)} "
        self._sentences = [f" {w} " for a, b in sentences(text) if (w := wording(text[a:b]))]

    def repeats(self, other: "Wording") -> bool:
        """Whether the other has each of its sentences. With another number, a version does not."""
        is_long = self.whole.count(" ") > max(_LEAST_WORDS, other.whole.count(" ") / 2)
        return self.whole == other.whole or (
            is_long and all(sentence in other.whole for sentence in self._sentences)
        )
