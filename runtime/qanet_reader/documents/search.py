"""Finds the passages that may answer a question, by its words and by its meaning."""

import json
import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from qanet_reader.documents.copies import Wording
from qanet_reader.documents.document import Document
from qanet_reader.documents.index import Index
from qanet_reader.documents.terms import terms
from qanet_reader.documents.vectors import Job, Vectors
from qanet_reader.exported.embedder import shipped_embedder
from qanet_reader.text.sentences import sentences
from qanet_reader.text.terms import rarity, share

_MOST_TERMS = 32
# Only passages that have one of the rarest terms are ranked, so time hardly grows with the folder.
_MOST_RANKED = 2500
_RIVAL_COPIES, _MOST_COPIES = 3, 20  # That compete by their titles, and that are listed.
_RANKED = """SELECT bm25(words, 2, 1), rowid FROM words WHERE words MATCH ?1
    AND (?2 IS NULL OR +rowid IN (SELECT value FROM json_each(?2))) ORDER BY 1 LIMIT ?3"""
_COUNTED = "SELECT count(*) FROM words WHERE words MATCH ?"
_COPIES = "SELECT id FROM passages WHERE wording = (SELECT wording FROM passages WHERE id = ?)"


class Fit(NamedTuple):
    """A share counts each of the question's terms by its rarity."""

    share: float = 0  # Of the terms, in the passage or its title.
    in_sentence: float = 0  # The same for its best sentence.
    pairs: float = 0  # The share of neighbouring terms that are neighbours in the passage too.
    cosine: float = 0  # Of the question's vector and the passage's closest.


# The log-odds that each adds. `python -m benchmarks.folders fit` fits them.
WEIGHTS = Fit(share=4.15, in_sentence=1.69, pairs=1.29, cosine=72.61)


class Hit(NamedTuple):
    row: int
    passage: Document
    fit: Fit
    copies: tuple[Document, ...] = ()

    @property
    def log_odds(self) -> float:
        return sum(map(operator.mul, WEIGHTS, self.fit))


class Search:
    """`rows` narrows it to those passages. It is used within one transaction."""

    def __init__(
        self, index: Index, vectors: Vectors, question: str, count: int, rows: set[int] | None
    ) -> None:
        self._count, self.share_without_vectors = count, 0.0
        self._index, self._vectors, self._question, self._rows = index, vectors, question, rows
        self._asked = list(dict.fromkeys(terms(question)))[-_MOST_TERMS:]
        execute = index.database.execute
        self._total = execute("SELECT passages FROM total").fetchone()[0]
        counts = {term: execute(_COUNTED, (_any([term]),)).fetchone()[0] for term in self._asked}
        self._weights = {term: rarity(holding, self._total) for term, holding in counts.items()}
        among = None if rows is None else json.dumps(list(rows))
        queries = _queries(counts, _MOST_RANKED if rows is None else len(counts) * self._total)
        ranked = sorted(hit for q in queries for hit in execute(_RANKED, (q, among, _MOST_RANKED)))
        by_bm25 = (row for _, row in ranked)
        self._hits = {row: self._hit(row) for row in self._distinct(by_bm25, 2 * count)}

    def lacking_vectors(self) -> list[Job]:
        """Those of the best by words. A passage without vectors cannot be ranked."""
        best = sorted(self._hits, key=lambda row: -self._hits[row].log_odds)[: self._count]
        return self._vectors.jobs(best) if self._total > 1 else []

    def best(self) -> list[Hit]:
        hits, count = self._hits, self._count
        if self._total < 2:  # Then the embedder is not even loaded.
            only = self._index.database.execute("SELECT id FROM passages").fetchall()
            return [self._hit(row) for (row,) in only if self._rows is None or row in self._rows]
        rows, cosines = self._vectors.cosines(shipped_embedder().embed(self._question))
        if self._rows is not None:
            is_wanted = np.isin(rows, list(self._rows))
            rows, cosines = rows[is_wanted], cosines[is_wanted]
        wanted = self._total if self._rows is None else len(self._rows)
        self.share_without_vectors = 1 - len(rows) / wanted if wanted else 0.0
        closest = rows[np.lexsort((rows, -cosines))[:_MOST_RANKED]].tolist()
        hits |= {r: self._hit(r) for r in self._distinct(closest, 2 * count) if r not in hits}
        chosen = np.isin(rows, list(hits))
        ranked = [
            hits[row]._replace(fit=hits[row].fit._replace(cosine=cosine))
            for row, cosine in zip(rows[chosen].tolist(), cosines[chosen].tolist(), strict=True)
        ]
        return self._without_copies(sorted(ranked, key=lambda h: (-h.log_odds, h.row)), count)

    def _distinct(self, rows: Iterable[int], count: int) -> Iterator[int]:
        """The first rows, up to `count` wordings."""
        seen = Counter[bytes]()
        for row in rows:
            query = "SELECT wording FROM passages WHERE id = ?"
            (wording,) = self._index.database.execute(query, (row,)).fetchone()
            seen[wording] += 1
            if len(seen) > count:
                return
            if seen[wording] <= _RIVAL_COPIES:
                yield row

    def _hit(self, row: int) -> Hit:
        passage, weights = self._index.passage(row), self._weights
        named = terms(self._index.title(row, passage))
        by_sentence = [terms(passage.text[start:end]) for start, end in sentences(passage.text)]
        running = [term for sentence in by_sentence for term in sentence]
        pairs = set(pairwise(self._asked))
        fit = Fit(
            share(weights, named + running),
            max((share(weights, sentence) for sentence in by_sentence), default=0),
            len(pairs.intersection(pairwise(named + running))) / max(1, len(pairs)),
        )
        return Hit(row, passage, fit)

    def _without_copies(self, ranked: list[Hit], count: int) -> list[Hit]:
        groups: list[tuple[Wording, Hit, list[int]]] = []
        for hit in ranked:
            wording = Wording(hit.passage.text)
            for at, (other, first, rows) in enumerate(groups):
                if wording.repeats(other):
                    rows.append(hit.row)
                    break
                if other.repeats(wording):  # The fuller one is shown.
                    groups[at] = (wording, hit._replace(fit=first.fit), [*rows, hit.row])
                    break
            else:
                groups += [(wording, hit, [hit.row])] * (len(groups) < count)
        return [hit._replace(copies=self._copies(hit.row, rows)) for _, hit, rows in groups]

    def _copies(self, shown: int, rows: list[int]) -> tuple[Document, ...]:
        alike = (
            row for first in rows for (row,) in self._index.database.execute(_COPIES, (first,))
        )
        wanted = (r for r in alike if r != shown and (self._rows is None or r in self._rows))
        listed = set(islice(wanted, _MOST_COPIES))
        return tuple(map(self._index.passage, sorted(listed)))


def _queries(counts: dict[str, int], most: int) -> list[str]:
    """Together they match each passage that has a rare term once, and score it by all terms."""
    common = sorted(filter(counts.get, counts), key=counts.__getitem__)
    rare: list[str] = []
    while common and (not rare or sum(counts[t] for t in (*rare, common[0])) <= most):
        rare.append(common.pop(0))
    if not common:
        return [_any(rare)] if rare else []
    return [f"{_any(rare)} {joint} {_any(common)}" for joint in ("AND", "NOT")]


def _any(terms: list[str]) -> str:
    """A term is letters and digits, in quotes, so it is never the query's syntax."""
    return "(" + " OR ".join(f'"{term}"' for term in terms) + ")"
