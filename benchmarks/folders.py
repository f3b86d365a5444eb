"""How a folder declines, and the fit of the weights that rank its passages.

python -m benchmarks.folders declining '$SQUAD_DIR/dev-v2.0.json'
python -m benchmarks.folders fit questions.jsonl --folders documents/
"""

import argparse
import json
import os
import random
import re
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from qanet_plugin.data.formats.squad import read_examples
from qanet_reader import Folder, Reader
from qanet_reader.decoding.verification import RANKING_FEATURES
from qanet_reader.documents.search import Fit, Hit, search
from qanet_reader.reader import DEFAULT_MODEL
from qanet_reader.text.examples import Example


def declining(reader: Reader, examples: list[Example], folder: Path) -> dict[str, float]:
    """Of 100 questions of each kind, given their passage, and given a folder of all passages."""
    folder.mkdir()
    for number, text in enumerate(dict.fromkeys(example.contexts[0] for example in examples)):
        (folder / f"{number}.txt").write_text(text)
    documents, figures = Folder(reader, folder), {}
    for kind, has_answer in (("unanswerable", False), ("answerable", True)):
        fitting = [example for example in examples if bool(example.answers) == has_answer]
        asked = random.Random(0).sample(fitting, min(100, len(fitting)))
        alone = reader.answer_batch((example.question, example.contexts) for example in asked)
        figures[f"{kind}, declined alone, %"] = 100 * mean(not p.answer for p in alone)
        answers = (documents.answer(example.question)["answer"] for example in asked)
        figures[f"{kind}, declined in the folder, %"] = 100 * mean(not answer for answer in answers)
    return figures


def _softmax_regression(groups: list[tuple[Any, list[float]]]) -> list[float]:
    """Each group has its choices' features, and which are right. A first choice, none, is added."""
    features = pad_sequence([torch.tensor([[0.0] * len(f[0]), *f]) for f, _ in groups], True)
    right = pad_sequence([torch.tensor([not any(r), *r]).float() for _, r in groups], True)
    is_padding = ~features.any(2)
    is_padding[:, 0] = False
    weights = torch.zeros(features.size(2), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        chances = (features @ weights).masked_fill(is_padding, -1e4).softmax(1)
        total = -((chances * right).sum(1) + 1e-9).log().mean() + 1e-4 * weights.square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return [round(weight, 2) for weight in weights.tolist()]


def _holds(hit: Hit, question: dict[str, Any]) -> bool:
    """Four in five of the evidence's words, since a table may be laid out anew."""
    wanted, there = (
        Counter(re.findall(r"[^\W_]+", t.lower())) for t in (question["evidence"], hit.passage.text)
    )
    return (
        hit.passage.name.endswith(question["file"])
        and (wanted & there).total() >= 0.8 * wanted.total()
    )


def fit(reader: Reader, questions: list[dict[str, Any]], root: Path) -> dict[str, dict[str, float]]:
    """`search.WEIGHTS`, and then with those in place the model's `ranking`."""
    folders = {name: Folder(reader, root / name) for name in {q["folder"] for q in questions}}
    searched, verified = [], []
    for question in (question for question in questions if question["answers"]):
        folder = folders[question["folder"]]
        hits, prediction = folder.read(question["question"])
        if any(
            gold := [
                float(_holds(hits[excerpt.context_index], question))
                for excerpt in prediction.excerpts
            ]
        ):
            rows = [
                [*map(excerpt.features.get, RANKING_FEATURES), 1] for excerpt in prediction.excerpts
            ]
            verified.append((rows, gold))
        hits = search(folder.index, question["question"], 30)
        if any(gold := [float(_holds(hit, question)) for hit in hits]):
            searched.append(([[*hit.fit, 1] for hit in hits], gold))
    return {
        "search": dict(zip(Fit._fields, _softmax_regression(searched), strict=False)),
        "ranking": dict(zip(RANKING_FEATURES, _softmax_regression(verified), strict=False)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("declining", "fit"))
    parser.add_argument("data", help="to fit: lines with folder, question, answers, file, evidence")
    parser.add_argument("--folders", type=Path, default=Path(), help="where those folders are")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    reader, figures = Reader.load(args.model), dict[str, Any]()
    with tempfile.TemporaryDirectory() as name:
        os.environ["QANET_CACHE"] = str(Path(name, "cache"))
        if args.job == "fit":
            figures |= fit(
                reader, [*map(json.loads, Path(args.data).read_text().splitlines())], args.folders
            )
        else:
            figures |= declining(reader, read_examples(args.data), Path(name, "documents"))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
