"""How well a folder answers and declines, and the fit of its weights.

python -m benchmarks.folders declining '$SQUAD_DIR/dev-v2.0.json'
python -m benchmarks.folders score questions.jsonl --folders documents/
python -m benchmarks.folders fit questions.jsonl everyday.jsonl --folders documents/
"""

import argparse
import json
import os
import random
import re
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from qanet_plugin.data.formats.squad import read_examples
from qanet_reader import Folder, Reader
from qanet_reader.decoding.verification import RANKING_FEATURES
from qanet_reader.documents import results
from qanet_reader.documents.results import Signs
from qanet_reader.documents.search import Fit
from qanet_reader.reader import DEFAULT_MODEL
from qanet_reader.text.examples import Example

Question = dict[str, Any]


def declining(reader: Reader, examples: list[Example], folder: Path) -> dict[str, float]:
    """Of 100 questions of each kind, given their passage, and given a folder of all passages."""
    folder.mkdir()
    for number, text in enumerate(dict.fromkeys(example.contexts[0] for example in examples)):
        (folder / f"{number}.txt").write_text(text)
    documents, figures = Folder(reader, folder), {}
    documents.refresh()
    for kind, has_answer in (("unanswerable", False), ("answerable", True)):
        fitting = [example for example in examples if bool(example.answers) == has_answer]
        asked = random.Random(0).sample(fitting, min(100, len(fitting)))
        alone = reader.answer_batch((example.question, example.contexts) for example in asked)
        figures[f"{kind}, declined alone, %"] = 100 * mean(not p.answer for p in alone)
        answers = (documents.answer(example.question)["answer"] for example in asked)
        figures[f"{kind}, declined in the folder, %"] = 100 * mean(not answer for answer in answers)
    return figures


def _softmax_regression(groups: list[tuple[Any, list[bool]]]) -> list[float]:
    """Each group has its choices' features, and which are right. A first choice, none, is added."""
    features = pad_sequence([torch.tensor([[0.0] * len(f[0]), *f]) for f, _ in groups], True)
    right = pad_sequence([torch.tensor([not any(r), *r]).float() for _, r in groups], True)
    is_padding = ~features.any(2)
    is_padding[:, 0] = False
    spread = features[~is_padding & features.any(2)].std(0)  # Cosines differ very little.
    features = features / (spread := spread.masked_fill(spread == 0, 1))
    weights = torch.zeros(features.size(2), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        chances = (features @ weights).masked_fill(is_padding, -1e4).softmax(1)
        total = -((chances * right).sum(1) + 1e-9).log().mean() + 1e-6 * weights.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return [round(weight, 2) for weight in (weights / spread).tolist()]


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", text.lower()) if word not in ("a", "an", "the")]


def _holds(file: str, text: str, question: dict[str, Any]) -> bool:
    """Four in five of the evidence's words, since a table may be laid out anew."""
    wanted, there = Counter(_words(question["evidence"])), Counter(_words(text))
    return file.endswith(question["file"]) and (wanted & there).total() >= 0.8 * wanted.total()


def _is_right(answer: str, question: dict[str, Any]) -> bool:
    said = _words(answer)
    for gold in filter(None, map(_words, question["answers"])):
        is_inside = f" {' '.join(gold)} " in f" {' '.join(said)} " and len(said) - len(gold) <= 12
        if is_inside or 4 * (Counter(said) & Counter(gold)).total() >= len(said) + len(gold):
            return True
    return False


def _with_folders(
    reader: Reader, questions: list[Question], root: Path
) -> Iterator[tuple[Question, Folder]]:
    for name, group in groupby(sorted(questions, key=itemgetter("folder")), itemgetter("folder")):
        (folder := Folder(reader, root / name)).refresh()
        yield from ((question, folder) for question in group)


def score(reader: Reader, questions: list[Question], root: Path) -> dict[str, float]:
    """docs/results.md says what each figure is."""
    outcomes, seconds = defaultdict[str, list[bool]](list), []
    for question, folder in _with_folders(reader, questions, root):
        start = time.process_time()
        result = folder.answer(question["question"])
        seconds.append(time.process_time() - start)
        is_right = _is_right(result["answer"], question)
        if result["answer"]:
            outcomes["short answers shown that are right"].append(is_right)
            outcomes[f"the same, {'sure' if result['is_sure'] else 'guesses'}"].append(is_right)
        if not question["answers"]:
            outcomes["unanswerable questions declined"].append(not result["answer"])
            continue
        held = [_holds(p["file"], p["text"], question) for p in result["passages"]]
        outcomes["a right short answer"].append(is_right)
        outcomes["evidence in the first passage"].append(any(held[:1]))
        outcomes["evidence in the first three"].append(any(held))
    figures = {f"{name}, %": round(100 * mean(values), 1) for name, values in outcomes.items()}
    return dict(sorted(figures.items())) | {"processor-seconds": round(median(seconds), 2)}


def fit(reader: Reader, questions: list[Question], root: Path) -> dict[str, dict[str, float]]:
    """`search.WEIGHTS`, the model's `ranking` and `results.WEIGHTS`. Each rests on those before."""
    searched, verified, answered = [], [], []
    for question, folder in _with_folders(reader, questions, root):
        text = question["question"]
        hits, prediction, _ = folder.weigh(Example(None, text, (), always_answer=True))
        answer = results.answer(Example(None, text, ()), hits, prediction)["answer"]
        answered.append(([[*Signs.of(prediction)]], [_is_right(answer, question)]))
        if not question["answers"]:
            continue
        read = [hits[excerpt.context_index].passage for excerpt in prediction.excerpts]
        if any(gold := [_holds(passage.name, passage.text, question) for passage in read]):
            rows = [[*map(e.features.get, RANKING_FEATURES), 1] for e in prediction.excerpts]
            verified.append((rows, gold))
        hits = folder.shelf.search(text, 30, None).hits
        if any(gold := [_holds(hit.passage.name, hit.passage.text, question) for hit in hits]):
            searched.append(([[*hit.fit, 1] for hit in hits], gold))
    return {
        "search": dict(zip(Fit._fields, _softmax_regression(searched), strict=False)),
        "ranking": dict(zip(RANKING_FEATURES, _softmax_regression(verified), strict=False)),
        "results": dict(zip(Signs._fields, _softmax_regression(answered), strict=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("declining", "score", "fit"))
    parser.add_argument(
        "data", nargs="+", help="lines with folder, question, answers, file, evidence"
    )
    parser.add_argument("--folders", type=Path, default=Path(), help="where those folders are")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    reader, figures = Reader.load(args.model), dict[str, Any]()
    with tempfile.TemporaryDirectory() as name:
        os.environ.setdefault("QANET_CACHE", str(Path(name, "cache")))
        if args.job == "declining":
            figures |= declining(reader, read_examples(args.data[0]), Path(name, "documents"))
        else:
            sets = {
                path: [*map(json.loads, Path(path).read_text().splitlines())] for path in args.data
            }
            if args.job == "fit":
                figures |= fit(reader, [q for lines in sets.values() for q in lines], args.folders)
            else:
                figures |= {
                    path: score(reader, lines, args.folders) for path, lines in sets.items()
                }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
