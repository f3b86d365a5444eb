import random
import sys

import pytest
import torch
from transformers import T5Config, T5ForConditionalGeneration, T5Tokenizer

from qanet_plugin.data.formats.squad import read_examples
from recipes import lessons, sources
from recipes.gpu import questions, shelf
from tests.support import TRAIN, example


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    """Each of its pieces is a word of the fixture's questions."""
    folder = tmp_path_factory.mktemp("generator")
    words = sorted({f"▁{word}" for own in read_examples(TRAIN) for word in own.question.split()})
    pieces = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>", *words)]
    T5Tokenizer(pieces, extra_ids=0).save_pretrained(folder)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = T5Config(feed_forward_proj="gated-gelu", tie_word_embeddings=False, **sizes)
    T5ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


def test_what_the_generator_is_taught_to_write_reads_back_as_the_questions(generator, texts):
    own = questions.Generator(generator, texts)
    taught = own._targets()[0]
    written = torch.tensor(questions._padded((taught * 32)[:32])).unsqueeze(0)
    number, *asked = own.lines([0], written).rstrip("\n").split("\t")
    assert (number, asked) == ("0", sorted(label[0] for label in texts[0].labelled))


def test_every_original_passage_gets_one_line(generator, texts, tmp_path, monkeypatch):
    shelf.write([texts[0], shelf.Passage("variation", "Rain.", back=1)], tmp_path / "passages")
    files = [str(tmp_path / name) for name in ("passages", "asked")]
    options = ["--generator", generator, "--steps", "2", "--batch-size", "1"]
    monkeypatch.setattr(sys, "argv", ["questions", *files, *options])
    questions.main()
    assert [line.split()[0] for line in (tmp_path / "asked").read_text().splitlines()] == ["0"]


def test_a_changed_word_is_one_that_the_passage_had_and_the_label_goes():
    context, chooser = "The planet has rings.", random.Random(0)
    asked = [example("Is it a planet?", context, "rings"), example("Is it a zebra?", context)]
    (changed,) = lessons.with_one_word_changed(asked, chooser)
    word = changed.question.removeprefix("Is it a ").removesuffix("?")
    assert word in sources.common_words()
    assert word not in context
    assert (changed.id, changed.answers) == ("q-changed", None)
