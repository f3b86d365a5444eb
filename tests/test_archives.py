import json
import os
import shutil

import pytest

from qanet_plugin import InputError, Reader
from qanet_plugin.archives.contents import FORMAT
from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.archives.locating import SHIPPED, locate
from tests.support import DEV, FIXTURES, TINY_ARCHIVE, URANUS, read_lines, train


def test_a_new_archive_has_the_format_and_a_later_one_is_refused(trained, tmp_path, monkeypatch):
    with opened_archive(TINY_ARCHIVE) as old, opened_archive(trained("bidaf")) as new:
        assert (old.format(), new.format()) == (1, FORMAT)
        with monkeypatch.context() as patch:
            patch.setattr("qanet_plugin.archives.contents.FORMAT", 99)
            new.save(tmp_path / "later.tar.gz")
    with pytest.raises(InputError, match=r"has format 99.*Upgrade"):
        Reader.load(tmp_path / "later.tar.gz")


@pytest.mark.parametrize("name", SHIPPED)
def test_a_variable_may_hold_a_shipped_models_name(name, monkeypatch):
    monkeypatch.setenv("READER_ARCHIVE", name)
    assert locate("$READER_ARCHIVE") == SHIPPED[name]


@pytest.mark.parametrize("finished", [True, False])
def test_every_command_takes_a_runs_folder(trained, tmp_path, allennlp, monkeypatch, finished):
    run = shutil.copytree(trained("bidaf").parent, tmp_path / "run")
    if not finished:
        (run / "model.tar.gz").unlink()
    before, new = sorted(os.listdir(run)), tmp_path / "new"
    expected = Reader.load(trained("bidaf")).answer("Who?", URANUS).no_answer_probability
    monkeypatch.setenv("READER_ARCHIVE", str(run))
    made = [
        run,
        train("finetune", tmp_path / "tuned", trainer__optimizer__lr=0.0, trainer__callbacks=[]),
        train(
            "frozen_verifier",
            tmp_path / "verified",
            model__verifier__weight=0.0,
            model__verifier__characters=None,
        ),
    ]
    for archive in made:
        found = Reader.load(archive).answer("Who?", URANUS).no_answer_probability
        assert found == pytest.approx(expected, abs=1e-4)
    for command in (
        ("squad-tune", run, DEV),
        ("squad-ensemble", run, "--data", DEV),
        ("squad-pack", run),
    ):
        allennlp(*command, "--output-file", new)
        found = Reader.load(new).answer("Who?", URANUS).no_answer_probability
        assert found == pytest.approx(expected, abs=0.01)
    assert json.loads(allennlp("evaluate", run, DEV))["questions"] == 7
    assert sorted(os.listdir(run)) == before


def test_a_shipped_model_goes_by_its_name_unless_a_file_has_it(tmp_path, allennlp, monkeypatch):
    monkeypatch.chdir(tmp_path)
    allennlp("predict", "qanet-small", FIXTURES / "questions.jsonl", "--output-file", "out")
    assert read_lines(tmp_path / "out")[0]["answer"] == "1781"
    os.mkdir("qanet-small")
    assert json.loads(allennlp("evaluate", "qanet-small", DEV))["f1"] > 60
    os.rmdir("qanet-small")
    shutil.copy(TINY_ARCHIVE, "qanet-small")
    assert locate("qanet-small").samefile(tmp_path / "qanet-small")
