"""Whether a model declines as often when a passage stands among unrelated ones.

python -m benchmarks.long_texts qanet-distilled dev-v2.0.json
"""

import argparse
import json
import random

from qanet_plugin.data.formats.text import read_text
from qanet_plugin.metrics.answer_scores import outcome
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_reader import Reader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an exported model")
    parser.add_argument("data", help="in SQuAD's form, with several articles")
    parser.add_argument("--every", type=int, default=9, help="ask about one passage in this many")
    args = parser.parse_args()
    reader, chooser = Reader.load(args.model), random.Random(0)
    articles = enumerate(json.loads(read_text(args.data))["data"])
    passages = [(number, p) for number, article in articles for p in article["paragraphs"]]
    for others in (0, 4, 15):
        outcomes = []
        for article, passage in passages[:: args.every]:
            texts = chooser.sample([p["context"] for n, p in passages if n != article], others)
            texts.insert(chooser.randrange(others + 1), passage["context"])
            asked = [(qa["question"], "\n\n".join(texts)) for qa in passage["qas"]]
            outcomes += [
                outcome(prediction.answer, [answer["text"] for answer in qa["answers"]])
                for qa, prediction in zip(passage["qas"], reader.answer_batch(asked), strict=True)
            ]
        answerable = [o.answered for o in outcomes if o.has_answer]
        metrics = summarize(outcomes)
        print(
            f"Among {others} others: F1 {metrics['f1']:.1f} on {len(outcomes)} questions. "
            f"Declined: {metrics['no_answer_accuracy']:.0f}% of those without an answer, and "
            f"{100 * answerable.count(False) / len(answerable):.0f}% of those with one."
        )


if __name__ == "__main__":
    main()
