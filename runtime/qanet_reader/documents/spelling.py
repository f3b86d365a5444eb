"""Matches a word that the documents lack to a near spelling that they have."""

import json
import re
from collections import defaultdict
from string import ascii_lowercase

from qanet_reader.documents.index import Index
from qanet_reader.documents.terms import stems_of, terms
from qanet_reader.exported.embedder import shipped_embedder

_WORD = re.compile(r"(?<![\w./'\u2019-])[A-Za-z][a-z]{3,19}(?![\w/'\u2019-]|\.\w)")
_MOST_WORDS, _MOST_TRIED = 8, 5
# A common word is no slip, so its match must mean the same, as "tyres" does and "sent" for "rent"
# does not. This is the least cosine of the two.
_SAME_MEANING = 0.84
_HELD = "SELECT term, doc FROM vocabulary WHERE term IN (SELECT value FROM json_each(?))"
_SAMPLE = "SELECT rowid FROM words WHERE words MATCH ? LIMIT 1"


def near_spellings(index: Index, question: str) -> dict[str, str]:
    """Each is one letter added, dropped or changed, or two letters swapped."""
    stems = {word: term for word in _WORD.findall(question) for term in terms(word)}
    lacking = [word for word, term in stems.items() if _sample(index, term) is None]
    matches = {word: _nearest(index, word.lower()) for word in lacking[-_MOST_WORDS:]}
    return {word: match for word, match in matches.items() if match}


def respelt(question: str, spellings: dict[str, str], *, names: bool) -> str:
    """A name that is near another may be someone else's, so only a search should take it."""

    def replacement(word: re.Match) -> str:
        is_name = word[0][0].isupper() and word.start() > 0
        return word[0] if is_name and not names else spellings.get(word[0], word[0])

    return _WORD.sub(replacement, question)


def _sample(index: Index, term: str) -> int | None:
    return next((row for (row,) in index.database.execute(_SAMPLE, (f'"{term}"',))), None)


def _nearest(index: Index, word: str) -> str | None:
    edits, by_term = _edits(word), defaultdict(list)
    for edit, term in zip(edits, stems_of(list(edits)), strict=True):
        by_term[term].append(edit)
    counts = dict(index.database.execute(_HELD, (json.dumps(list(by_term)),)))
    if not counts:
        return None
    embedder, options = shipped_embedder(), []
    for term in sorted(counts, key=lambda term: -counts[term])[:_MOST_TRIED]:
        passage = index.passage(row := _sample(index, term) or 0)
        written = set(re.findall("[a-z]+", f"{index.title(row, passage)} {passage.text}".lower()))
        # What is no word can still have a word's stem.
        words = (edit for edit in by_term[term] if edit in written or embedder.knows(edit))
        options += [(edits[edit], -counts[term], edit) for edit in words]
    if embedder.knows(word):
        meaning = embedder.embed(word)
        options = [o for o in options if embedder.embed(o[-1]) @ meaning >= _SAME_MEANING]
    return min(options)[-1] if options else None


def _edits(word: str) -> dict[str, int]:
    """With the rank of each kind of slip. The first letter is seldom the wrong one."""
    edits: dict[str, int] = {}
    for at in range(len(word) + 1):
        head, tail = word[:at], word[at:]
        edits |= {head + letter + tail[1:]: 2 for letter in ascii_lowercase if at and tail}
        edits |= {head + letter + tail: 1 for letter in ascii_lowercase if at}
        edits |= {head + tail[1:]: 1, head + tail[1::-1] + tail[2:]: 0}
    return {edit: rank for edit, rank in edits.items() if edit != word}
