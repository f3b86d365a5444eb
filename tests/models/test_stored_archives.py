"""The archives in fixtures/archives are never regenerated: they stand for users' stored models."""

import gzip
import json
import tarfile

import pytest

import qanet_reader
from qanet_plugin import Reader
from qanet_plugin.archives.loading import opened_archive
from tests.support import FIXTURES, URANUS, read_lines, write_lines

FOLDER = FIXTURES / "archives"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_archive_gives_the_answers_that_it_gave_when_it_was_saved(name, backend):
    reader = Reader.load(FOLDER / name)
    for case in EXPECTED[name]:
        found = reader.answer(case["question"], case["context"])
        assert (found.answer, found.best_candidate) == (case["answer"], case["best_candidate"])
        assert found.no_answer_probability == pytest.approx(case["no_answer_probability"], rel=1e-2)
        assert found.candidates[0].score == pytest.approx(case["best_score"], rel=1e-2)


def test_a_stopped_run_goes_on_to_the_result_that_it_would_have_had(tmp_path, allennlp):
    with tarfile.open(FOLDER / "stopped-run.tar.gz") as run:
        run.extractall(tmp_path, filter="data")
    allennlp("train", tmp_path / "config.json", "-s", tmp_path, "--recover")
    # That of the same run without a stop, at the version that made it. It was 8.65 an epoch before.
    loss = json.loads((tmp_path / "metrics.json").read_text())["validation_loss"]
    assert loss == pytest.approx(8.2633, abs=0.01)
    assert Reader.load(tmp_path / "model.tar.gz").answer("Who?", URANUS).candidates


def test_a_graph_of_format_1_is_made_again_from_its_archive(tmp_path, allennlp):
    (tmp_path / "graph").write_bytes(gzip.decompress((FOLDER / "finetuned.onnx.gz").read_bytes()))
    with pytest.raises(qanet_reader.InputError, match="export-onnx` on its archive again"):
        qanet_reader.Reader.load(tmp_path / "graph")
    allennlp("export-onnx", FOLDER / "finetuned.tar.gz", tmp_path / "graph")
    reader = qanet_reader.Reader.load(tmp_path / "graph")
    for case in EXPECTED["finetuned.tar.gz"]:
        found = reader.answer(case["question"], case["context"])
        assert found.candidates[0].score == pytest.approx(case["best_score"], rel=1e-2)


def test_an_archive_that_was_compiled_opens_and_a_new_config_is_told(tmp_path, allennlp):
    with opened_archive(FOLDER / "qanet.tar.gz") as contents:
        (config := contents.config())["model"]["compile"] = True
        contents.set_config(config)
        contents.save(tmp_path / "compiled.tar.gz")
    reader = Reader.load(tmp_path / "compiled.tar.gz", overrides={"model.threshold": 0.5})
    assert reader.answer("When was Uranus discovered?", URANUS).answer == "1781"
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SystemExit, match=r"model\.compile.* is gone"):
        allennlp("train", tmp_path / "config.json", "-s", tmp_path / "run")


def test_an_ensemble_that_was_tuned_without_its_members_calibration_says_so(caplog):
    Reader.load(FOLDER / "ensemble.tar.gz")
    assert 'The member "1" is read without its calibration' in caplog.text


@pytest.mark.parametrize("name", EXPECTED)
def test_the_predict_command_reads_a_stored_archive(name, tmp_path, allennlp):
    cases = write_lines(tmp_path / "in", EXPECTED[name])
    allennlp("predict", FOLDER / name, cases, "--output-file", tmp_path / "out")
    found = [line["answer"] for line in read_lines(tmp_path / "out")]
    assert found == [case["answer"] for case in EXPECTED[name]]
