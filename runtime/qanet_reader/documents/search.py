"""Finds the passages that may answer a question, and says how well each fits it."""

import operator
from itertools import pairwise
from typing import NamedTuple

from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.sentences import sentences
from qanet_reader.text.terms import COMMON, plain_words, rarity, share, stems
from qanet_reader.text.words import stem

_MOST_TERMS = 32
# Only passages that have one of the rarest terms are ranked, so time hardly grows with the folder.
_MOST_RANKED = 2500
_CANDIDATES = 20
_RANKED = "SELECT bm25(words, 2, 1), rowid FROM words WHERE words MATCH ? ORDER BY 1 LIMIT ?"
_COUNTED = "SELECT count(*) FROM words WHERE words MATCH ?"


class Fit(NamedTuple):
    """Each is from 0 to 1. A share counts each of the question's terms by its rarity."""

    bm25: float  # Over the best passage's.
    share: float  # Of the terms, in the passage or its title.
    in_sentence: float  # The same for its best sentence.
    in_opening: float  # The same for its title and first words, which tend to name its subject.
    pairs: float  # The share of neighbouring terms that are neighbours in the passage too.


# The log-odds that each adds. `python -m benchmarks.folders fit` fits them.
WEIGHTS = Fit(bm25=6.2, share=2.31, in_sentence=1.99, in_opening=2.86, pairs=0.37)


class Hit(NamedTuple):
    passage: Document
    fit: Fit

    @property
    def log_odds(self) -> float:
        return sum(map(operator.mul, WEIGHTS, self.fit))


def search(index: Index, question: str) -> list[Hit]:
    """From the best down."""
    words = plain_words(Cleaned(question, lambda _: False).text)
    terms = list(dict.fromkeys([w for w in words if w not in COMMON] or words))[-_MOST_TERMS:]
    with index.database as database:
        database.execute("BEGIN")  # One view, whatever another process writes.
        total = database.execute("SELECT passages FROM total").fetchone()[0]
        counts = {t: database.execute(_COUNTED, (_any([t]),)).fetchone()[0] for t in terms}
        ranked = [
            hit
            for query in _queries(counts)
            for hit in database.execute(_RANKED, (query, _CANDIDATES))
        ]
        best = [(score, index.passage(row)) for score, row in sorted(ranked)[:_CANDIDATES]]
    weights = {stem(t): rarity(n, total) for t, n in counts.items()}
    asked = set(pairwise(map(stem, terms)))

    def fit(score: float, passage: Document) -> Fit:
        title, text = index.searched_words(passage)
        named, by_sentence = stems(title), [stems(text[a:b]) for a, b in sentences(text)]
        running = [term for sentence in by_sentence for term in sentence]
        return Fit(
            score / best[0][0],
            share(weights, named + running),
            max((share(weights, sentence) for sentence in by_sentence), default=0),
            share(weights, named + running[:8]),
            len(asked.intersection(pairwise(named + running))) / max(1, len(asked)),
        )

    hits = (Hit(passage, fit(score, passage)) for score, passage in best)
    return sorted(hits, key=lambda hit: -hit.log_odds)


def _queries(counts: dict[str, int]) -> list[str]:
    """Together they match each passage that has a rare term once, and score it by all terms."""
    common = sorted(filter(counts.get, counts), key=counts.__getitem__)
    rare: list[str] = []
    while common and (not rare or sum(counts[t] for t in (*rare, common[0])) <= _MOST_RANKED):
        rare.append(common.pop(0))
    if not common:
        return [_any(rare)] if rare else []
    return [f"{_any(rare)} {joint} {_any(common)}" for joint in ("AND", "NOT")]


def _any(terms: list[str]) -> str:
    """A term is letters and digits, in quotes, so it is never the query's syntax."""
    return "(" + " OR ".join(f'"{term}"' for term in terms) + ")"
