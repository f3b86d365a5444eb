import json

import pytest
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.models import load_archive

from qanet_plugin import InputError
from tests.support import INPUTS, TINY_ARCHIVE, TRAIN, build_trainer, flat, train, write_lines

ANSWERABLE, MIXED = INPUTS / "answerable-train.jsonl", INPUTS / "mixed-dev.jsonl"


@pytest.mark.parametrize(("data", "f1"), [(MIXED, 100), (INPUTS / "answerable-dev.jsonl", 100)])
def test_a_tuned_archive_gets_the_printed_score_and_still_declines(allennlp, tmp_path, data, f1):
    tuned = tmp_path / "tuned.tar.gz"
    printed = json.loads(allennlp("squad-tune", "qanet-verified", data, "--output-file", tuned))
    assert (printed["f1"], printed["best_f1"], printed["threshold"]) == (f1, f1, 0.55)
    assert json.loads(allennlp("evaluate", tuned, MIXED))["f1"] == 100


@pytest.mark.slow
def test_fine_tuned_on_answerable_questions_the_default_model_still_declines(tmp_path):
    paths = {"train_data_path": ANSWERABLE, "validation_data_path": INPUTS / "answerable-dev.jsonl"}
    archive = train(
        "finetune", tmp_path, trainer__num_epochs=3, **{k: str(p) for k, p in paths.items()}
    )
    assert load_archive(archive).model.threshold == 0.55
    assert evaluate_from_archive(archive, str(MIXED))["f1"] == 100


def test_the_logged_score_is_the_archives_after_a_new_calibration(tmp_path, monkeypatch):
    monkeypatch.setenv("READER_ARCHIVE", str(TINY_ARCHIVE))
    settings = {"validation_data_path": str(TRAIN), "model__min_score": 0.9}
    archive = train("finetune", tmp_path, trainer__num_epochs=2, **settings)
    logged = json.loads((tmp_path / "metrics.json").read_text())["best_validation_best_f1"]
    assert load_archive(archive).model.calibration != (1, 0)
    assert evaluate_from_archive(archive, str(TRAIN))["f1"] == pytest.approx(logged)


def test_without_validation_data_whole_passages_are_held_out(tmp_path, monkeypatch):
    monkeypatch.setenv("READER_ARCHIVE", str(TINY_ARCHIVE))
    monkeypatch.setenv("SQUAD_DIR", str(tmp_path / "nowhere"))
    trainer = build_trainer("finetune", tmp_path, train_data_path=str(ANSWERABLE))
    trained, held_out = (
        [e for made in loader for e in made["batch"].examples if "-" not in e.id[3:]]
        for loader in (trainer.data_loader, trainer._validation_data_loader)
    )
    assert (len(trained), len(held_out)) == (28, 4)
    assert {e.contexts for e in trained}.isdisjoint(e.contexts for e in held_out)

    one = write_lines(tmp_path / "one.jsonl", [flat(1, "When?", "In 1781.", "1781")])
    with pytest.raises(InputError, match="one question cannot be split"):
        build_trainer("finetune", tmp_path, train_data_path=str(one))
