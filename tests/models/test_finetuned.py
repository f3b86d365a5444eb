import shutil

import pytest
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.models import load_archive

from qanet_plugin import InputError, Reader
from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.data.formats.squad import read_examples
from tests.support import DEV, TINY_ARCHIVE, TRAIN, URANUS, build_trainer, train

ON_DEV = {"train_data_path": str(DEV), "validation_data_path": str(DEV)}


def test_fine_tuning_learns_new_data_and_gives_a_whole_archive(tmp_path, monkeypatch):
    base = shutil.copy(TINY_ARCHIVE, tmp_path)
    monkeypatch.setenv("READER_ARCHIVE", str(base))
    before = evaluate_from_archive(base, str(DEV))["best_f1"]
    tuned = train("finetune", tmp_path / "run", data_loader__batches_per_epoch=60, **ON_DEV)
    (tmp_path / TINY_ARCHIVE.name).unlink()
    assert evaluate_from_archive(tuned, str(DEV))["f1"] > max(before, 90)
    assert "Everest" in load_archive(tuned).model.vocab.get_token_to_index_vocabulary("tokens")


@pytest.mark.parametrize("name", ["qanet_small", "bidaf"])
def test_it_starts_as_the_archive_is_even_one_that_was_fine_tuned(
    name, trained, tmp_path, monkeypatch
):
    archive = trained(name)
    expected = Reader.load(archive).answer("When was Uranus discovered?", URANUS)
    for generation in "12":
        monkeypatch.setenv("READER_ARCHIVE", str(archive))
        archive = train(
            "finetune",
            tmp_path / generation,
            trainer__optimizer__lr=0.0,
            trainer__callbacks=[],
            **ON_DEV,
        )
        found = Reader.load(archive).answer("When was Uranus discovered?", URANUS)
        assert found.no_answer_probability == pytest.approx(expected.no_answer_probability, 1e-4)
    assert Reader.load(archive, overrides={"model.threshold": 1}).answer("Who?", URANUS).answer


def test_reloading_undoes_the_packing_of_the_vectors(trained, tmp_path, allennlp, monkeypatch):
    packed = tmp_path / "packed.tar.gz"
    allennlp("squad-pack", trained("qanet_small"), "--bits", 2, "--output-file", packed)
    monkeypatch.setenv("READER_ARCHIVE", str(packed))
    tuned = train("finetune", tmp_path / "run", model__reload_vectors=True)
    models = [load_archive(own).model for own in (trained("qanet_small"), packed, tuned)]
    whole, rough, reloaded = (
        model.network.words.word_vectors.weight[model.vocab.get_token_index("the")]
        for model in models
    )
    assert (reloaded - whole).norm() < (rough - whole).norm() / 3


def test_an_ensemble_is_refused(tmp_path, allennlp, monkeypatch):
    both = tmp_path / "both.tar.gz"
    allennlp("squad-ensemble", TINY_ARCHIVE, TINY_ARCHIVE, "--data", DEV, "--output-file", both)
    monkeypatch.setenv("READER_ARCHIVE", str(both))
    with pytest.raises(InputError, match="only a single span_reader"):
        build_trainer("finetune", tmp_path)


def test_the_threshold_and_the_calibration_are_fitted_to_the_new_data(tmp_path, monkeypatch):
    with opened_archive(TINY_ARCHIVE) as base:
        config = base.config()
        config["model"].update(threshold=0.001, calibration=[0.5, 9])
        base.set_config(config)
        base.save(tmp_path / "base.tar.gz")
    monkeypatch.setenv("READER_ARCHIVE", str(tmp_path / "base.tar.gz"))
    settings = {"validation_data_path": str(TRAIN), "trainer__optimizer__lr": 0.0}
    tuned, examples = train("finetune", tmp_path / "run", **settings), read_examples(TRAIN)
    assert evaluate_from_archive(tuned, str(TRAIN))["f1"] > 95
    predictions = Reader.load(tuned).answer_batch((e.question, e.contexts) for e in examples)
    stated = sum(prediction.no_answer_probability for prediction in predictions)
    assert stated == pytest.approx(sum(not example.answers for example in examples), abs=0.2)
