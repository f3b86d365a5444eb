"""How well questions are answered from a folder, and the fit of the ranking's weights.

python -m benchmarks.folders measure '$MORE_DIR/dev/nq-qed.json'
python -m benchmarks.folders fit '$MORE_DIR/train/nq-qed.json'
"""

import argparse
import json
import os
import random
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import torch
from torch.nn.utils.rnn import pad_sequence

from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.formats.text import read_text
from qanet_plugin.metrics.answer_scores import exact_and_f1
from qanet_reader import Folder, Reader
from qanet_reader.documents.search import Fit, search
from qanet_reader.reader import DEFAULT_MODEL
from qanet_reader.text.examples import Example

SIZES = (10, 100, 1000)


@contextmanager
def folder_of(
    reader: Reader, passages: Iterable[str], titles: dict[str, str] | None = None
) -> Iterator[Folder]:
    """A file is named by its number, after its passage's title if there is one."""
    with tempfile.TemporaryDirectory() as name:
        os.environ["QANET_CACHE"] = str(Path(name, "cache"))
        (documents := Path(name, "documents")).mkdir()
        for number, text in enumerate(passages):
            title = titles[text].replace("/", " ")[:100] + " " if titles else ""
            (documents / f"{title}{number}.txt").write_text(text)
        yield Folder(reader, documents)


def _f1(answers: Iterable[str], examples: list[Example]) -> float:
    pairs = zip(answers, examples, strict=True)
    return 100 * mean(exact_and_f1(answer, example.gold_texts)[1] for answer, example in pairs)


def measure(reader: Reader, everything: list[Example], titles: dict[str, str]) -> dict[str, float]:
    passages = list(dict.fromkeys(example.contexts[0] for example in everything))
    asked = [example for example in everything if example.answers]
    given = reader.answer_batch((e.question, e.contexts) for e in asked)
    with folder_of(reader, passages, titles) as folder:
        results = [folder.answer(example.question) for example in asked]
    best = [result["candidates"][0]["answer"] if result["candidates"] else "" for result in results]
    figures = {
        "always answering, F1 given the passage": _f1((p.best_candidate for p in given), asked),
        "always answering, F1 from the folder": _f1(best, asked),
        "default decision, F1 given the passage": _f1((p.answer for p in given), asked),
        "default decision, F1 from the folder": _f1(
            (result["answer"] for result in results), asked
        ),
        "declined with the passage in the folder, %": 100 * mean(not f["answer"] for f in results),
    }
    random.Random(0).shuffle(passages)
    left_out = [e for e in asked if e.contexts[0] in passages[max(SIZES) :]]
    for size in SIZES:
        with folder_of(reader, passages[:size], titles) as folder:
            declined = mean(not folder.answer(e.question)["answer"] for e in left_out)
        figures[f"declined without it, {size} passages, %"] = 100 * declined
    return figures | {"questions": len(asked), "passages": len(passages), "left out": len(left_out)}


def _softmax_regression(groups: list[tuple[list[list[float]], list[float]]]) -> list[float]:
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


def fit(reader: Reader, everything: list[Example]) -> dict[str, float]:
    """The weights of the search's features, on folders of several sizes."""
    chooser, answerable, groups = random.Random(0), [e for e in everything if e.answers], []
    for size in (*[12] * 12, *[100] * 3, 1000, 3000):
        asked = chooser.sample(answerable, min(size, len(answerable)))
        with folder_of(reader, dict.fromkeys(example.contexts[0] for example in asked)) as folder:
            folder.refresh()
            for example in asked[:500]:
                hits = search(folder.index, example.question)
                if any(gold := [float(hit.passage.text in example.contexts[0]) for hit in hits]):
                    groups.append(([[*hit.fit, 1] for hit in hits], gold))
    return dict(zip(Fit._fields, _softmax_regression(groups), strict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("measure", "fit"))
    parser.add_argument("data", help="labelled questions, whose passages become the files")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--titles", action="store_true", help="name the files by their articles")
    args = parser.parse_args()
    if args.titles and args.job == "fit":
        parser.error("--titles is for measure")
    reader, examples = Reader.load(args.model), read_examples(args.data)
    articles = json.loads(read_text(args.data))["data"] if args.titles else []
    titles = {p["context"]: article["title"] for article in articles for p in article["paragraphs"]}
    figures = fit(reader, examples) if args.job == "fit" else measure(reader, examples, titles)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
