"""What counts as a word's characters, a sentence's end and a word's stem."""

from functools import lru_cache

import regex

# Stands before each passage. Pointing at it means "no answer".
SENTINEL = "@@NO_ANSWER@@"
SENTENCE_ENDS = frozenset(".!?\u3002")

# spaCy sees one piece at a time. Its rules leave "1781\u20131790" and "city[3]" whole, leave text
# without spaces whole, and are quadratic in a piece's length, so those cuts are made here.
_GAP = r"\s\p{Cc}\p{Cs}\u200b\ufeff"
_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_ALONE += r"\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f\u2013\u2014\[\]()"
PIECE = regex.compile(rf"[^{_GAP}{_ALONE}]{{1,100}}|[{_ALONE}]\p{{M}}{{0,10}}")
_ENDING = regex.compile(r"(?<=..)(ing|ie[ds]|e[ds]?|(?<!s)s|y)$")


@lru_cache(maxsize=2**15)
def stem(word: str) -> str:
    """A rough stem, the same for "Founded", "founder" and "foundation". Numbers stay whole.

    Archives with `close_matches` were trained on these stems, so a change alters their answers.
    """
    word = word.lower()
    return _ENDING.sub("", word)[:5] if word.isalpha() else word
