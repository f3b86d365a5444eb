"""A Hugging Face reader's F1 through our `Reader`, and decoded as Devlin et al. (2019) describe.

python -m benchmarks.reference deepset/tinyroberta-squad2 '$SQUAD_DIR/dev-v2.0.json' --int8
"""

import argparse
import json
from statistics import mean
from typing import Any

import numpy as np
from transformers import AutoTokenizer

from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.metrics.answer_scores import exact_and_f1
from qanet_plugin.models.transformer.onnx_export import quantized
from qanet_plugin.models.transformer.running import TorchTransformer
from qanet_reader.protocols import Transformer
from qanet_reader.text.examples import Example
from qanet_reader.text.pieces import Pieces

# In word pieces, as in Hugging Face's own script for SQuAD.
WINDOW, OVERLAP, LONGEST_ANSWER = 384, 128, 30


def reference_answer(transformer: Transformer, tokenizer: Any, example: Example) -> str:
    """The best span of any window, unless each window's first piece outscores it."""
    (context,) = example.contexts
    windows = tokenizer(
        example.question.lstrip(),
        context,
        truncation="only_second",
        max_length=WINDOW,
        stride=OVERLAP,
        return_overflowing_tokens=True,
    ).encodings
    best, null, unused = (-np.inf, ""), np.inf, np.empty(0)
    for window in windows:
        (scores,) = transformer.score([Pieces(0, window.ids, window.type_ids, unused, unused, 0)])
        null = min(null, scores.logits[0].sum())
        passage = [at for at, text in enumerate(window.sequence_ids) if text == 1]
        for number, first in enumerate(passage):
            ends = passage[number : number + LONGEST_ANSWER]
            last = ends[scores.logits[ends, 1].argmax()]
            span = context[window.offsets[first][0] : window.offsets[last][1]]
            best = max(best, (scores.logits[first, 0] + scores.logits[last, 1], span))
    return best[1] if best[0] >= null else ""


def compare(model: str, examples: list[Example], int8: bool) -> dict[str, float]:
    """Both decodings run the same network."""
    reader = Reader.load(model, overrides={"model.int8": int8})
    network: Any = reader.predictor.model.network
    transformer: Transformer = quantized(network) if int8 else TorchTransformer(network)
    tokenizer = AutoTokenizer.from_pretrained(model)
    ours = [p.answer for p in reader.answer_batch((e.question, e.contexts) for e in examples)]
    theirs = [reference_answer(transformer, tokenizer, example) for example in examples]

    def scores(answers: list[str], right: list[Any]) -> list[float]:
        pairs = [exact_and_f1(*pair) for pair in zip(answers, right, strict=True)]
        return [100 * mean(column) for column in zip(*pairs, strict=True)]

    gold = [example.gold_texts for example in examples]
    return {
        "our_f1": scores(ours, gold)[1],
        "reference_f1": scores(theirs, gold)[1],
        "same_answer": scores(ours, [[answer] for answer in theirs])[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--int8", action="store_true")
    args = parser.parse_args()
    print(json.dumps(compare(args.model, read_examples(args.data), args.int8)))


if __name__ == "__main__":
    main()
