"""A reader's F1 on SQuAD and on other text: the model card's table.

python -m benchmarks.accuracy qanet-verified '$SQUAD_DIR/dev-v2.0.json' more/dev/*.json.gz
"""

import argparse
import json
from pathlib import Path

import qanet_reader
from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.metrics.answer_scores import outcome
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.metrics.uncertainty import calibration
from qanet_reader.exported.loading import SHIPPED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--overrides", type=json.loads, help="as for `allennlp evaluate -o`")
    parser.add_argument("--torch", action="store_true", help="run a shipped model in the plugin")
    args = parser.parse_args()
    is_exported = args.model.endswith(".onnx") or (args.model in SHIPPED and not args.torch)
    reader = (qanet_reader.Reader if is_exported else Reader).load(
        args.model, overrides=args.overrides
    )
    for name in args.data:
        examples = read_examples(name)
        predictions = reader.answer_batch((e.question, e.contexts) for e in examples)
        pairs = list(zip(predictions, examples, strict=True))
        decided, always = (
            [
                outcome(getattr(p, key), e.gold_texts, p.best_candidate, p.no_answer_probability)
                for p, e in pairs
            ]
            for key in ("answer", "best_candidate")
        )
        figures = summarize(decided) | {"always_answering_f1": summarize(always)["f1"]}
        figures["calibration_error"] = float(calibration(decided)[1])
        print(Path(name).name, json.dumps({k: round(v, 3) for k, v in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
