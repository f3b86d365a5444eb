"""Finds the passages that may answer a question, and says how well each fits it."""

import operator
from itertools import pairwise
from typing import NamedTuple

from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.documents.terms import terms
from qanet_reader.text.sentences import sentences
from qanet_reader.text.terms import rarity, share

_MOST_TERMS = 32
# Only passages that have one of the rarest terms are ranked, so time hardly grows with the folder.
_MOST_RANKED = 2500
_RANKED = "SELECT bm25(words, 2, 1), rowid FROM words WHERE words MATCH ? ORDER BY 1 LIMIT ?"
_COUNTED = "SELECT count(*) FROM words WHERE words MATCH ?"


class Fit(NamedTuple):
    """Each is from 0 to 1. A share counts each of the question's terms by its rarity."""

    bm25: float = 0  # Over the best passage's.
    share: float = 0  # Of the terms, in the passage or its title.
    in_sentence: float = 0  # The same for its best sentence.
    in_opening: float = 0  # The same for its title and first words, which tend to name its subject.
    pairs: float = 0  # The share of neighbouring terms that are neighbours in the passage too.


# The log-odds that each adds. `python -m benchmarks.folders fit` fits them.
WEIGHTS = Fit(bm25=4.0, share=3.18, in_sentence=1.66, in_opening=1.78, pairs=2.54)


class Hit(NamedTuple):
    passage: Document
    fit: Fit

    @property
    def log_odds(self) -> float:
        return sum(map(operator.mul, WEIGHTS, self.fit))


def search(index: Index, question: str, count: int, *, or_any: bool = False) -> list[Hit]:
    """The best of three times as many by BM25. `or_any` fills up with ones that do not match."""
    asked = list(dict.fromkeys(terms(question)))[-_MOST_TERMS:]
    with index.database as database:
        database.execute("BEGIN")  # One view, whatever another process writes.
        total = database.execute("SELECT passages FROM total").fetchone()[0]
        counts = {t: database.execute(_COUNTED, (_any([t]),)).fetchone()[0] for t in asked}
        ranked = [
            hit for q in _queries(counts) for hit in database.execute(_RANKED, (q, 3 * count))
        ]
        scores = {row: score for score, row in sorted(ranked)[: 3 * count]}
        first_rows = database.execute("SELECT id FROM passages LIMIT ?", (count * or_any,))
        others = [
            Hit(index.passage(row), Fit()) for (row,) in first_rows.fetchall() if row not in scores
        ]
        matching = [(score, index.passage(row)) for row, score in scores.items()]
    weights = {term: rarity(holding, total) for term, holding in counts.items()}
    pairs = set(pairwise(asked))

    def fit(score: float, passage: Document) -> Fit:
        named = terms(index.title(passage))
        by_sentence = [terms(passage.text[start:end]) for start, end in sentences(passage.text)]
        running = [term for sentence in by_sentence for term in sentence]
        return Fit(
            score / matching[0][0],
            share(weights, named + running),
            max((share(weights, sentence) for sentence in by_sentence), default=0),
            share(weights, named + running[:8]),
            len(pairs.intersection(pairwise(named + running))) / max(1, len(pairs)),
        )

    hits = (Hit(passage, fit(score, passage)) for score, passage in matching)
    return [*sorted(hits, key=lambda hit: -hit.log_odds), *others][:count]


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
