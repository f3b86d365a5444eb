import json
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from benchmarks.reference import compare
from qanet_plugin import InputError, Reader
from qanet_plugin.archives import hub
from qanet_plugin.models.transformer.onnx_export import quantized
from qanet_plugin.modules.extractive import Extractive
from qanet_reader.text.pieces import Pieces
from tests.support import (
    DEV,
    FIXTURES,
    TRAIN,
    URANUS,
    example,
    probabilities,
    read_lines,
    train,
    write_transformer,
)

PAIRS = [("Who came?", "Ann came, and left by noon."), ("When was it found?", URANUS * 9)]


LETTERS = "abcxyz123"


def tiny_reader(kind, folder):
    """Each of the letters is a piece."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    if kind == "bert":
        return write_transformer(folder, transformers.BertForQuestionAnswering)
    if kind == "roberta":
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "\u0120", "?", "X", *LETTERS]
        pieces += [f"\u0120{letter}" for letter in LETTERS]
        merges = [("\u0120", letter) for letter in LETTERS]
        tokenizer = transformers.RobertaTokenizer({p: n for n, p in enumerate(pieces)}, merges)
        config = transformers.RobertaConfig(
            vocab_size=len(pieces), num_hidden_layers=1, type_vocab_size=1, **sizes
        )
        network = transformers.RobertaForQuestionAnswering(config)
    else:
        pieces = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "?"]
        pieces += [f"\u2581{letter}" for letter in f"X{LETTERS}"]
        tokenizer = transformers.XLNetTokenizer([(piece, -1.0) for piece in pieces])
        config = transformers.XLNetConfig(
            vocab_size=len(tokenizer), d_model=16, n_layer=1, n_head=2, d_inner=16
        )
        suffix = "" if kind == "xlnet with a beam" else "Simple"
        network = getattr(transformers, f"XLNetForQuestionAnswering{suffix}")(config)
    tokenizer.save_pretrained(folder)
    network.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlnet"])
def test_it_gives_the_transformers_own_best_span(kind, tmp_path):
    folder, question, context = tiny_reader(kind, tmp_path), "X?", " ".join(LETTERS)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    pair = (context, question) if kind == "xlnet" else (question, context)
    inputs = tokenizer(*pair, return_tensors="pt", return_token_type_ids=kind != "roberta")
    with torch.no_grad():
        output = AutoModelForQuestionAnswering.from_pretrained(folder)(**inputs)
    start, end = output.start_logits[0], output.end_logits[0]
    words, null = (slice(0, 9), -1) if kind == "xlnet" else (slice(-10, -1), 0)
    spans = (start[words, None] + end[words]).masked_fill(torch.ones(9, 9).triu() == 0, -99)
    prediction = Reader.load(folder).answer(question, context, always_answer=True, top_k=45)
    best = [divmod(index, 9) for index in spans.flatten().topk(45).indices.tolist()]
    assert [(c.start, c.end) for c in prediction.candidates] == [
        (2 * a, 2 * b + 1) for a, b in best
    ]
    expected = ((start[null] + end[null] - spans.max()) / 2).sigmoid()
    assert prediction.no_answer_probability == pytest.approx(float(expected), abs=1e-5)


def test_the_benchmarks_reference_decoding_gives_our_answers(tmp_path):
    torch.manual_seed(0)
    contexts = [" ".join(LETTERS[at:] + LETTERS[1:at]) for at in range(1, 9)]
    folder = str(tiny_reader("roberta", tmp_path))
    answers = [p.answer for p in Reader.load(folder).answer_batch(("X?", c) for c in contexts)]
    assert len(set(answers)) > 2
    examples = [example("X?", *pair) for pair in zip(contexts, answers, strict=True)]
    assert set(compare(folder, examples, int8=False).values()) == {100}


def test_a_reader_whose_end_depends_on_its_start_is_refused(tmp_path):
    with pytest.raises(InputError, match="scores each start and each end by itself"):
        Reader.load(tiny_reader("xlnet with a beam", tmp_path))


def test_a_reader_that_never_declines_must_be_told_to_always_answer(extractive, tmp_path):
    folder = shutil.copytree(extractive, tmp_path / "reader")
    network = AutoModelForQuestionAnswering.from_pretrained(folder)
    with torch.no_grad():  # Any piece of the passage then outscores the first one by far.
        direction = torch.tensor([1.0, -1.0] * 8)
        network.bert.embeddings.token_type_embeddings.weight[:] = torch.stack(
            [-direction, direction]
        )
        network.qa_outputs.weight[:] = direction
    network.save_pretrained(folder)
    with pytest.raises(InputError, match=r"never declines.*SQuAD 1\.1"):
        Reader.load(folder).answer(*PAIRS[0])
    assert Reader.load(folder).answer(*PAIRS[0], always_answer=True).answer


@pytest.mark.parametrize("question", ["Who?", "Who came " * 60])
def test_a_window_with_too_many_pieces_is_read_whole_in_parts(extractive, question):
    predictor = Reader.load(extractive).predictor
    batch = predictor.reader.batch([example(question, "qzx " * 150)])
    parts = list(predictor.model.cutter.cut(batch.windows, batch.corpus.words))
    for part in parts:  # Each part's passage has the second type, and its question the first.
        assert set(np.array(part.type_ids)[part.tokens[:, 0] > 0]) == {1}
        assert set(np.array(part.type_ids)[part.question_tokens[:, 0] > 0]) == {0}
    assert max(len(part.tokens) for part in parts) == 96
    assert {token for part in parts for token in part.tokens[:, 0]} == {-1, *range(1, 151)}


def test_batch_mates_change_nothing_and_int8_little(extractive):
    reader = Reader.load(extractive)
    alone = probabilities([reader.answer(*pair) for pair in PAIRS])
    assert probabilities(reader.answer_batch(PAIRS)) == pytest.approx(alone, abs=1e-5)
    rounded = Reader.load(extractive, overrides={"model.int8": True}).answer_batch(PAIRS)
    assert probabilities(rounded) == pytest.approx(alone, abs=5e-3)
    assert probabilities(rounded) != alone


def test_in_int8_one_pieces_large_numbers_do_not_drown_the_others():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=20, num_hidden_layers=1, **sizes)
    network = Extractive(transformers.BertForQuestionAnswering(config), ["input_ids"], False).eval()
    layer, ids = network.transformer.bert.encoder.layer[0], list(range(1, 20))
    with torch.no_grad():  # One unit fires for the first piece alone, and nothing reads it.
        layer.intermediate.dense.weight.mul_(10), layer.output.dense.weight.mul_(10)
        first = network.transformer.bert.embeddings(torch.tensor([ids]))[0, 0]
        layer.intermediate.dense.weight[0], layer.intermediate.dense.bias[0] = 100 * first, -2600
        layer.output.dense.weight[:, 0] = 0
        exact = network(torch.tensor([ids]))["logits"][0, 1:].numpy()
    (scores,) = quantized(network).score([Pieces(0, ids, [0] * 19, None, None, 0)])
    assert np.abs(scores.logits[1:] - exact).max() < 0.1 * exact.std()


def test_the_commands_take_it_and_a_tuned_archive_needs_no_other_file(
    extractive, allennlp, tmp_path
):
    folder, lines = shutil.copytree(extractive, tmp_path / "reader"), tmp_path / "answers.jsonl"
    allennlp("evaluate", folder, DEV, "--predictions-output-file", lines)
    allennlp("squad-report", DEV, lines, "--output-file", tmp_path / "report.html")
    allennlp("predict", folder, FIXTURES / "questions.jsonl", "--output-file", lines)
    assert [bool(line["candidates"]) for line in read_lines(lines)] == [True, True]
    asked = ("Who?", FIXTURES / "uranus.txt", "--always-answer")
    assert "uranus.txt:" in allennlp("answer", *asked, "--model", folder)
    with pytest.raises(SystemExit, match="one of the inputs"):
        allennlp("squad-tune", folder, DEV, "--output-file", folder / "config.json")
    tuned = json.loads(allennlp("squad-tune", folder, DEV, "--output-file", tmp_path / "t.tar.gz"))
    expected = Reader.load(folder).answer_batch(PAIRS)
    shutil.rmtree(folder)
    reader = Reader.load(tmp_path / "t.tar.gz")
    assert reader.predictor.model.threshold == tuned["threshold"]
    assert probabilities(reader.answer_batch(PAIRS)) == probabilities(expected)


def test_it_is_fine_tuned_from_a_config(extractive, tmp_path, allennlp):
    settings = {"trainer__num_epochs": 4, "trainer__optimizer__lr": 0.01}
    archive = train(
        "finetune_pretrained",
        tmp_path,
        model__model_name=extractive,
        validation_data_path=str(TRAIN),
        trainer__validation_metric="-loss",
        **settings,
    )
    losses = []
    for model in (extractive, archive):
        allennlp("evaluate", model, TRAIN, "--output-file", tmp_path / "metrics")
        losses.append(json.loads((tmp_path / "metrics").read_text())["loss"])
    assert losses[1] < losses[0] - 0.3


@pytest.mark.parametrize(
    "name",
    [
        "model.tar.gz",
        "mine/model.tar.gz",
        "mine/m.tgz",
        "./a/b",
        "a/b/c",
        "/a/b",
        "here/run",
        "qanet-smal",
    ],
)
def test_a_mistyped_path_is_no_download(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "config_for", None)
    (tmp_path / "here").mkdir()
    with pytest.raises(InputError, match="no such file"):
        Reader.load(name)


def test_any_other_name_is_tried_both_ways(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub.AutoConfig, "from_pretrained", mock.Mock(side_effect=OSError("404")))
    with pytest.raises(InputError, match=r"checkpoints/best: .* as a path.* on Hugging Face.*404"):
        Reader.load("checkpoints/best")


def test_a_folder_without_its_tokenizer_is_refused(extractive, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(f"{extractive}/{name}", tmp_path)
    with pytest.raises(InputError, match=r"its tokenizer is missing \(tokenizer\.json or vocab"):
        Reader.load(tmp_path)


def test_a_name_is_known_for_one():
    for name in ("deepset/tinyroberta-squad2", "someone/bert-large-squad-v1.1"):
        assert hub.reader_named(name) == name


def test_a_model_that_was_not_trained_to_read_is_refused(transformer):
    with pytest.raises(InputError, match="not an extractive reader"):
        Reader.load(transformer)
