"""Toy-sized versions of the real configs, and other helpers."""

import json
import logging
import sys
from pathlib import Path
from unittest import mock

import _jsonnet
import numpy as np
import torch
from allennlp.commands.train import TrainModel, train_model
from allennlp.common import Params
from allennlp.common.params import with_overrides
from allennlp.common.util import prepare_environment
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject
from transformers import BertConfig, BertModel, BertTokenizer

from qanet_plugin.acceleration.choosing import accelerate
from qanet_plugin.data.tokens import tokenize
from qanet_reader.text.examples import Answer, Example

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
TRAIN, DEV = FIXTURES / "train-v2.0.json", FIXTURES / "dev-v2.0.json"
INPUTS = FIXTURES / "inputs"
TINY_ARCHIVE = FIXTURES / "archives" / "qanet.tar.gz"
ALLENNLP = str(Path(sys.executable).with_name("allennlp"))
QANET = str(Path(sys.executable).with_name("qanet"))
CPU = torch.device("cpu")

URANUS = json.loads(TRAIN.read_text())["data"][0]["paragraphs"][0]["context"]
EMBEDDERS = "model__text_field_embedder__token_embedders"
STOCK_LOADERS = {name: {"batch_size": 4} for name in ("data_loader", "validation_data_loader")}
READER_CONFIGS = [
    *("qanet", "qanet_no_char", "qanet_plus", "qanet_small", "qanet_verifier", "qanet_xavier"),
    *("bidaf_baseline", "bidaf", "bidaf_char", "bidaf_verifier"),
]


def write_vectors(path, words, width=300):
    rows = np.random.default_rng(0).normal(size=(len(words), width)).round(3)
    lines = (" ".join([word, *map(str, row)]) + "\n" for word, row in zip(words, rows, strict=True))
    path.write_text("".join(lines))
    return dict(zip(words, rows, strict=True))


def fixture_words():
    return sorted({word.lower() for word, _, _ in tokenize(TRAIN.read_text())})


def write_transformer(folder, kind=BertModel, **settings):
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    pieces = list(dict.fromkeys([*pieces, *fixture_words()[::2]]))
    BertTokenizer({piece: row for row, piece in enumerate(pieces)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(pieces), num_hidden_layers=1, **sizes, **settings)
    kind(config).save_pretrained(folder)
    return folder


def _shrink(node):
    if isinstance(node, dict):
        if "num_blocks" in node:
            node.update(num_blocks=min(2, node["num_blocks"]))
        for child in node.values():
            _shrink(child)


def toy_config(name, **overrides):
    """The committed config with a narrow hidden size, few blocks and a few steps, on the CPU."""
    source = f"(import '{name}.jsonnet')"
    if name != "overfit":
        source += " { hidden_size:: 16, num_heads:: 2 }"
    folder = str(ROOT / "training_configs")
    config = json.loads(_jsonnet.evaluate_snippet("toy", source, jpathdir=[folder]))
    _shrink(config["model"])
    config["data_loader"]["batch_size"] = 8
    config["trainer"].update(num_epochs=1, cuda_device=-1)

    return Params(with_overrides(config, {k.replace("__", "."): v for k, v in overrides.items()}))


def on_both_readers(**settings):
    readers = ("dataset_reader", "validation_dataset_reader")
    return {f"{reader}__{key}": value for reader in readers for key, value in settings.items()}


def contextual(transformer, **embedder):
    pieces = {"type": "pretrained_transformer_mismatched", "model_name": transformer}
    pieces["max_length"] = 64  # So that long passages are folded.
    return on_both_readers(token_indexers__pieces=pieces) | {
        f"{EMBEDDERS}__pieces": pieces | embedder
    }


def probabilities(predictions):
    return [
        value for p in predictions for value in (p.no_answer_probability, p.candidates[0].score)
    ]


def train(name, folder, *, recover=False, **overrides):
    with mock.patch.object(logging.root, "handlers", []):  # It would log to standard output.
        train_model(toy_config(name, **overrides), folder, recover=recover)
    return Path(folder, "model.tar.gz")


def build_trainer(name, folder, **overrides):
    params = toy_config(name, **overrides)
    params.pop("evaluation")
    params.pop("include_in_archive", None)
    prepare_environment(params)
    return TrainModel.from_params(params, serialization_dir=str(folder), local_rank=0).trainer


def load_weights(path):
    return torch.load(path, weights_only=True)


def example(question, context, answer=None, id="q"):
    answers = (Answer(answer, context.index(answer)),) if answer else ()
    return Example(id, question, (context,), answers)


def flat(id, question, context, text=None, start=None):
    """A record as Hugging Face datasets writes it."""
    starts = [context.index(text) if start is None else start] if text else []
    answers = {"text": [text] if text else [], "answer_start": starts}
    return {"id": id, "question": question, "context": context, "answers": answers}


def write_lines(path, values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def lengths_to_mask(lengths):
    return torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)


def accelerated(module):
    accelerate(module, CPU)
    return module


def randomize(module):
    """Move every parameter off its start, so that zero biases and unit gains hide nothing."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return module


def write_pdf(path, pages):
    """Lines of Helvetica, with columns at their tabs. A page of None holds only a picture."""
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}

    def pdf(value):
        if isinstance(value, dict):
            return DictionaryObject({NameObject(key): pdf(item) for key, item in value.items()})
        return NameObject(value)

    for text in pages:
        page, content = writer.add_blank_page(600, 800), ContentStream(None, writer)
        page[NameObject("/Resources")] = pdf({"/Font": {"/F": font}})
        drawn = (
            f"BT /F 12 Tf {50 + 150 * column} {700 - 16 * row} Td ({cell}) Tj ET"
            for row, line in enumerate((text or "").split("\n"))
            for column, cell in enumerate(line.split("\t"))
        )
        picture = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
        content.set_data((picture if text is None else " ".join(drawn)).encode())
        page.replace_contents(content)
    writer.write(path)
    return path
