import json

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import load_archive
from allennlp.modules import Embedding
from allennlp.modules.seq2seq_encoders import PassThroughEncoder
from allennlp.modules.text_field_embedders import BasicTextFieldEmbedder

from qanet_plugin import InputError, Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.basics import Dropout
from tests.support import (
    CPU,
    DEV,
    READER_CONFIGS,
    ROOT,
    TRAIN,
    URANUS,
    build_trainer,
    probabilities,
    train,
)

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(DEV)]


@pytest.mark.parametrize("name", READER_CONFIGS)
def test_each_config_gives_an_archive_that_needs_no_other_file(name, trained, monkeypatch):
    archive = trained(name)
    monkeypatch.setenv("WORD_VECTORS", "missing")
    monkeypatch.setenv("SQUAD_DIR", "missing")
    during_training = json.loads(archive.with_name("metrics.json").read_text())
    metrics = evaluate_from_archive(archive, str(DEV))
    assert metrics["questions"] == 7
    assert metrics["loss"] == pytest.approx(during_training["best_validation_loss"])
    assert metrics["f1"] == pytest.approx(during_training["best_validation_best_f1"])
    found = Reader.load(archive).answer("When?", URANUS, always_answer=True)
    assert URANUS[found.start : found.end] == found.answer != ""


@pytest.mark.parametrize("name", [*READER_CONFIGS, "overfit", "verifier_lm"])
def test_every_trainable_parameter_gets_a_gradient(name, tmp_path):
    options = {} if name == "verifier_lm" else {"model__independent_span_loss": 0.3}
    trainer = build_trainer(name, tmp_path, **options)
    for batch in [*trainer.data_loader][:4] * 3:  # Stochastic depth skips some sublayers each time.
        trainer.model(**batch)["loss"].backward()
    trainable = [(n, p) for n, p in trainer.model.named_parameters() if p.requires_grad]
    assert [name for name, p in trainable if p.grad is None or not p.grad.any()] == []


def test_the_qanet_config_is_the_specification():
    config = Params.from_file(ROOT / "training_configs/qanet.jsonnet").as_dict(quiet=True)
    model, sizes = config["model"], ("hidden_size", "num_heads", "num_blocks", "num_convolutions")
    assert [model["embedding_encoder"][size] for size in sizes] == [128, 8, 1, 4]
    assert [model["model_encoder"][size] for size in sizes] == [128, 8, 7, 2]
    assert (model["num_passes"], model["verifier"]) == (3, {"type": "pooled"})
    assert not {"match_features", "independent_span_loss", "project_first"} & set(model)
    assert "cuda_device" not in config["trainer"]  # So AllenNLP takes a GPU if there is one.


def test_the_overfit_config_memorises_its_questions(tmp_path, allennlp, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WORD_VECTORS", "missing")
    allennlp("train", ROOT / "training_configs/overfit.jsonnet", "-s", "run")
    assert json.loads(allennlp("evaluate", "run/model.tar.gz", TRAIN))["f1"] >= 95
    assert list(tmp_path.glob("run/log/train/events.out.tfevents.*"))


@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_char", "qanet_verifier"])
def test_answers_depend_on_neither_batch_mates_nor_order_nor_kernels(name, trained, monkeypatch):
    reader = Reader.load(trained(name))
    together = reader.answer_batch(PAIRS[::-1])[::-1]
    alone = [reader.answer(*pair) for pair in PAIRS]
    monkeypatch.setenv("QANET_KERNELS", "0")
    for others in (alone, reader.answer_batch(PAIRS)):
        assert [p.best_candidate for p in others] == [p.best_candidate for p in together]
        assert probabilities(others) == pytest.approx(probabilities(together), abs=1e-5)


def test_the_loss_is_the_pointers_cross_entropy_plus_the_independent_span_loss(tmp_path):
    trainer = build_trainer(
        "qanet", tmp_path, model__verifier=None, model__independent_span_loss=0.5
    )
    model, batch = trainer.model.eval(), next(iter(trainer.data_loader))["batch"]
    evidence = model.forward_tensors(batch.tensors(model.vocab, CPU), batch.labels(CPU))
    m0, m1, m2 = evidence.states.modelled
    expected = 0
    for row, window in enumerate(batch.windows):
        for layer, other, gold in zip(("start", "end"), (m1, m2), window.label, strict=True):
            joined = torch.cat([m0, other], dim=2)[row, : len(window.passage.ids) + 1]
            expected -= getattr(model.pointer, layer)(joined)[:, 0].log_softmax(0)[gold]
            if gold:
                own = getattr(model.independent_pointer, layer)(joined[1:])
                expected -= 0.5 * own[:, 0].log_softmax(0)[gold - 1]
    torch.testing.assert_close(evidence.reading.loss, expected)


def test_the_one_sided_offset_shifts_the_log_odds_in_both_losses_and_nothing_else(tmp_path):
    trainer = build_trainer("qanet_small", tmp_path)
    model, batch = trainer.model.eval(), next(iter(trainer.data_loader))["batch"]
    offsets = torch.linspace(-3, 0, len(batch.windows))
    labels = batch.labels(CPU)._replace(no_answer_offset=offsets)
    verdicts = []
    model.verifier.head.register_forward_hook(lambda _, __, output: verdicts.append(output[:, 0]))
    reading = model.read(batch, labels)
    torch.testing.assert_close(reading[:3], model.read(batch, None)[:3])

    no_answer = (verdicts[0] + offsets).sigmoid()
    expected = -torch.where(labels.spans[:, 0] == 0, no_answer, 1 - no_answer).log().sum()
    for pointer, gold in zip((reading.start, reading.end), labels.spans.T, strict=True):
        odds = pointer.exp()
        odds = torch.cat([odds[:, :1] * offsets.exp().unsqueeze(1), odds[:, 1:]], dim=1)
        expected -= (odds.gather(1, gold.unsqueeze(1))[:, 0] / odds.sum(1)).log().sum()
    torch.testing.assert_close(reading.loss, expected)


def test_word_dropout_hides_vectors_in_training_and_keeps_the_characters(tmp_path):
    trainer = build_trainer("qanet_small", tmp_path, model__word_dropout=0.3)
    encoder, seen = trainer.model.network.words, []
    inputs = next(iter(trainer.data_loader))["inputs"]
    encoder.embedder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    encoder.train()(inputs)
    encoder.eval()(inputs)
    dropped, whole = (each["tokens"]["tokens"][0] for each in seen)
    assert whole.tolist() == inputs.words["tokens"]["tokens"].tolist()
    assert (dropped != whole).float().mean() == pytest.approx(0.3, abs=0.1)
    assert not encoder.word_vectors(dropped[dropped != whole]).any()
    torch.testing.assert_close(*(each["token_characters"] for each in seen))


@pytest.mark.parametrize(
    "setting",
    [
        "text_field_embedder__token_embedders__tokens__dropout",
        "highway_dropout",
        "attention__dropout",
        "model_encoder__attention_dropout",
    ],
)
def test_each_dropout_changes_the_reading_in_training_alone(setting, tmp_path):
    trainer = build_trainer("qanet_small", tmp_path, **{f"model__{setting}": 0.37})
    model, inputs = trainer.model, next(iter(trainer.data_loader))["inputs"]
    assert model.network.words.works_word_by_word
    for layer in model.modules():
        if isinstance(layer, Dropout) and layer.rate != 0.37:
            layer.rate = 0
    for is_training in (True, False):
        first, second = (
            model.train(is_training).forward_tensors(inputs).reading.start for _ in range(2)
        )
        assert first.equal(second) != is_training


@pytest.mark.parametrize("name", ["qanet", "bidaf_char", "bidaf_verifier"])
def test_any_reader_can_reread_the_question(name, tmp_path):
    options = {"model__reread_question": True, "model__close_matches": True}
    reader = Reader.load(train(name, tmp_path, **options))
    alone = [reader.answer(*pair) for pair in PAIRS]
    assert probabilities(reader.answer_batch(PAIRS)) == pytest.approx(
        probabilities(alone), abs=1e-5
    )


def test_a_shared_passage_and_a_repeated_word_are_encoded_once(trained):
    archive, seen = load_archive(trained("qanet_small")), []
    network = archive.model.network
    for module in (network.words.norm, network.embedding_encoder):
        module.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
    batch = archive.validation_dataset_reader.batch(read_examples(TRAIN))
    archive.model.eval().predict(batch)
    assert seen == [len(batch.corpus.words), 6, 30]


def test_allennlps_own_loader_trainer_and_evaluator_work_too(tmp_path):
    stock = {"batch_sampler": {"type": "bucket", "batch_size": 4, "sorting_keys": ["passage"]}}
    trainer = {"num_epochs": 1, "optimizer": "adam", "cuda_device": -1}
    settings = {"data_loader": stock, "validation_data_loader": stock, "evaluation": {}}
    archive = train(
        "qanet",
        tmp_path,
        trainer=trainer,
        dataset_reader__window_size=20,
        dataset_reader__window_overlap=9,
        **settings,
    )
    theirs = evaluate_from_archive(archive, str(DEV), predictions_output_file=str(tmp_path / "p"))
    ours = evaluate_from_archive(
        archive, str(DEV), cmd_overrides={"validation_data_loader": {"type": "squad_v2"}}
    )
    assert theirs | {"loss": 0} == pytest.approx(ours | {"loss": 0}, abs=1e-5)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("name", ["qanet", "qanet_verifier", "bidaf_char"])
def test_half_precision_trains_and_predicts_like_full_precision(name, precision, tmp_path):
    losses = []
    for setting in ("fp32", precision):
        steps = {"trainer__num_gradient_accumulation_steps": 2}
        archive = train(name, tmp_path / setting, model__precision=setting, **steps)
        losses.append(json.loads(archive.with_name("metrics.json").read_text())["training_loss"])
    assert losses[1] == pytest.approx(losses[0], rel=0.1)  # Their dropout masks differ.
    half = Reader.load(archive, overrides={"model.precision": precision}).answer_batch(PAIRS)
    full = Reader.load(archive, overrides={"model.precision": "fp32"}).answer_batch(PAIRS)
    assert probabilities(half) == pytest.approx(probabilities(full), abs=0.03)
    assert probabilities(half) != probabilities(full)
    # The stored precision was chosen for training, and does not round a CPU's answers.
    assert probabilities(Reader.load(archive).answer_batch(PAIRS)) == probabilities(full)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"model__precision": "fp8"}, "precision is one of"),
        ({"model__num_passes": 1}, "must be at least 2"),
        (
            {"model__text_field_embedder__token_embedders__tokens__embedding_dim": 50},
            "has 300 numbers",
        ),
    ],
)
def test_a_bad_setting_stops_before_training(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        build_trainer("qanet", tmp_path, **override)


def test_the_switches_are_arguments_too():
    embedder = BasicTextFieldEmbedder({"tokens": Embedding(4, 2)})
    encoders = {name: PassThroughEncoder(4) for name in ("embedding_encoder", "model_encoder")}
    model = SpanReader(Vocabulary(), text_field_embedder=embedder, close_matches=True, **encoders)
    assert "network.close_matches.similarity" in model.state_dict()


def test_the_two_switches_are_short_for_the_list_of_features(tmp_path):
    listed = {"model__features": ["match_features", {"type": "close_matches"}]}
    off = {"model__match_features": False, "model__close_matches": False}
    short, *others = (
        build_trainer("qanet_small", tmp_path, **settings).model.state_dict()
        for settings in ({}, listed, listed | off)
    )
    assert "network.close_matches.similarity" in short
    for other in others:
        torch.testing.assert_close(other, short, atol=0, rtol=0)
