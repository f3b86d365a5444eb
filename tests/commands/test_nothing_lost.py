"""No command destroys a file, and what goes wrong around one is said in one line."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
import torch

from qanet_plugin import InputError, Reader
from qanet_plugin.archives.loading import opened_archive
from tests.support import ALLENNLP, DEV, FIXTURES, TINY_ARCHIVE, read_lines, toy_config, write_lines

ASK = read_lines(FIXTURES / "questions.jsonl")[0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(TINY_ARCHIVE, "model")
    shutil.copy(DEV, "data.json")
    write_lines(tmp_path / "asked", [ASK])
    (tmp_path / "old").write_text("kept")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "evaluate model data.json --predictions-output-file data.json",
        "evaluate model data.json --output-file model",
        "evaluate model asked,data.json --output-file old,link",
        "evaluate model data.preds --predictions-output-file x --auto-names PREDS",
        "evaluate model data.json --output-file old --predictions-output-file ./old",
        "evaluate run data.json --output-file run/vocabulary/tokens.txt",
        "predict model asked --weights-file old --output-file old",
        "export-onnx run run/weights.th",
        "squad-tune run data.json --output-file run/config.json",
        'train config.json -s run --force -o {"train_data_path":"run/config.json"}',
        'train config.json -s run --force -o {"model":{"type":"read_verify","teacher":"run"}}',
        'train config.json -s run --force -o {"test_data_path":["data.json","run/config.json"]}',
    ],
)
def test_no_output_may_be_an_input(tmp_path, allennlp, command):
    os.symlink("data.json", "link")
    shutil.copy(DEV, "data.preds")
    toy_config("bidaf").to_file("config.json")
    with tarfile.open("model") as archive:
        archive.extractall("run", filter="data")
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match=r"one of the inputs|two outputs|would delete the input"):
        allennlp(*command.split())
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict model missing --output-file old", "missing: no such file"),
        ("predict model latin --output-file old", "latin, line 3: the file is not UTF-8"),
        ("predict model useless --output-file old", 'no line could be used.*"question" is missing'),
        ("evaluate model missing --predictions-output-file old", "missing: no such file"),
        ("predict model asked --output-file /dev/full", "No space left"),
    ],
)
def test_a_failure_leaves_the_old_output(tmp_path, allennlp, command, message):
    (tmp_path / "latin").write_bytes((tmp_path / "asked").read_bytes() * 2 + b'{"id": "\xe9"}')
    write_lines(tmp_path / "useless", [{"id": 1}, {"id": 2}])
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit, match=message):
        allennlp(*command.split())
    assert snapshot(tmp_path) == before


def test_any_id_is_written_as_valid_json(tmp_path, allennlp):
    ids = ["NaN", "[1e999, -Infinity]", '"\\ud83d"']
    (tmp_path / "asked").write_text("".join(f'{json.dumps(ASK)[:-1]}, "id": {i}}}\n' for i in ids))
    allennlp("predict", "model", "asked", "--output-file", "old")
    found = [line["id"] for line in read_lines(tmp_path / "old")]
    assert found == ["NaN", ["Infinity", "-Infinity"], "\ud83d"]


@pytest.mark.parametrize(
    "name", ["config.json", "weights.th", "meta.json", "vocabulary/tokens.txt"]
)
@pytest.mark.parametrize(
    "command",
    [
        "evaluate bad data.json",
        "predict bad asked",
        "answer Who old --model bad",
        "squad-pack bad --output-file new",
    ],
)
def test_an_archive_with_a_broken_member_gets_one_line(allennlp, name, command):
    with opened_archive("model") as contents:
        os.truncate(contents.folder / name, (contents.folder / name).stat().st_size // 2)
        contents.save("bad")
    with pytest.raises(SystemExit, match=f"^[^\n]*{name.split('/')[0]}[^\n]*$"):
        allennlp(*command.split())


def test_weights_that_are_nan_are_an_error():
    reader = Reader.load("model")
    reader.predictor.model.pointer.start.weight.data[0, 0] = torch.nan
    with pytest.raises(InputError, match="scores are NaN"):
        reader.answer(ASK["question"], ASK["context"])
    with opened_archive("model") as contents:
        contents.set_weights(reader.predictor.model.state_dict())
        contents.save("bad")
    with pytest.raises(InputError, match=r"pointer\.start\.weight holds NaN"):
        Reader.load("bad")


def test_recover_starts_afresh_and_keeps_a_finished_runs_metrics(tmp_path, allennlp):
    toy_config("bidaf").to_file("config.json")
    command = ("train", "config.json", "-s", "run")
    allennlp(*command, "--recover")
    metrics = (tmp_path / "run/metrics.json").read_text()
    with pytest.raises(SystemExit, match="already exists"):
        allennlp(*command)
    (tmp_path / "run/config.json").write_text("")
    allennlp(*command, "--recover")
    assert (tmp_path / "run/metrics.json").read_text() == metrics


@pytest.mark.parametrize("step", ["tarfile.TarFile.addfile", "json.dump"])
def test_a_run_that_dies_as_it_writes_leaves_its_archive_and_config(
    tmp_path, allennlp, monkeypatch, step
):
    toy_config("bidaf").to_file("config.json")
    allennlp("train", "config.json", "-s", "run")
    files = [tmp_path / "run" / name for name in ("model.tar.gz", "config.json")]
    before = [file.read_bytes() for file in files]
    monkeypatch.setattr(step, lambda *_, **__: sys.exit("killed"))
    with pytest.raises(SystemExit, match="killed"):
        allennlp("train", "config.json", "-s", "run", "--recover")
    assert [file.read_bytes() for file in files] == before


def test_a_run_from_before_text_versions_goes_on_with_todays_config(tmp_path, allennlp):
    config = toy_config("bidaf")
    config.to_file("today.json")
    for reader in ("dataset_reader", "validation_dataset_reader"):
        del config.params[reader]["text_version"]
    config.to_file("then.json")
    allennlp("train", "then.json", "-s", "run")
    allennlp("train", "today.json", "-s", "run", "-r", "-o", '{"trainer.num_epochs": 2}')
    assert "text_version" not in (tmp_path / "run/config.json").read_text()
    assert (tmp_path / "run/metrics_epoch_1.json").exists()


def test_a_terminal_that_lacks_a_character_gets_its_escape(tmp_path, allennlp, monkeypatch):
    (tmp_path / "text").write_text(ASK["context"].replace("Bath", "Bath \u6771"))
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    allennlp("answer", ASK["question"], "text", "--model", "model", "--always-answer")
    assert b"Bath \\u6771" in terminal.buffer.getvalue()


@pytest.mark.slow
def test_a_closed_pipe_gets_one_line():
    reading, writing = os.pipe()
    os.close(reading)
    command = [ALLENNLP, "answer", "Who?", "old", "--model", "model"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (result.returncode, result.stderr) == (1, "allennlp: error: [Errno 32] Broken pipe\n")


@pytest.mark.slow
def test_it_answers_without_a_home_folder(monkeypatch):
    monkeypatch.delenv("HOME")
    code = "import pwd; pwd.getpwuid = {}.__getitem__; from allennlp.__main__ import run; run()"
    command = [sys.executable, "-c", code, "answer", ASK["question"], FIXTURES / "uranus.txt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == "There is no home folder, so nothing stays cached. Set HOME.\n"
    assert result.stdout.startswith("1781")


@pytest.mark.slow
def test_training_on_a_full_disk_ends_in_one_line():
    toy_config("bidaf").to_file("config.json")
    command = ["bash", "-c", 'ulimit -f 8; exec "$0" train config.json -s run', ALLENNLP]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("allennlp: error: ")
