"""AllenNLP's smaller commands on our configs and runs, and our table of runs."""

import json
import statistics
import tarfile

import pytest
from allennlp.commands.evaluate import evaluate_from_archive
from tensorboardX.proto.event_pb2 import Event

from qanet_plugin import SquadV2Reader
from tests.support import DEV, TRAIN, toy_config, train


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_config("qanet").to_file("config.json")
    return "config.json"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, on_train = tmp_path_factory.mktemp("runs"), {"validation_data_path": str(TRAIN)}
    for name, seed, dropout in (("a1", 1, 0.2), ("a2", 2, 0.2), ("b", 1, 0.3)):
        train("bidaf", folder / name, pytorch_seed=seed, model__dropout=dropout, **on_train)
    return folder


def test_count_instances_gives_the_windows_that_training_logs(config, allennlp):
    printed = allennlp("train", config, "-s", "run")
    count = allennlp("count-instances", config).split()[-2]
    assert f"30 questions, {count} windows" in printed


def test_the_terminal_gets_a_short_log_and_the_file_all_of_it(config, allennlp, tmp_path):
    printed, log = allennlp("train", config, "-s", "run"), (tmp_path / "run/out.log").read_text()
    assert len(printed.splitlines()) < 20
    assert "Training a SpanReader of" in printed
    assert "Epoch 1 of 1: loss " in printed
    assert (log.count(" - trainer.num_epochs"), printed.count("trainer.num_epochs")) == (1, 0)


def test_tensorboard_gets_a_curve_from_a_short_run(runs):
    (file,) = (runs / "b/log/train").glob("events*")
    content, tags = file.read_bytes(), []
    while content:  # Each record has its length and a checksum before it, and a checksum after.
        size = int.from_bytes(content[:8], "little")
        tags += [value.tag for value in Event.FromString(content[12 : 12 + size]).summary.value]
        content = content[16 + size :]
    assert min(tags.count(f"train/step/{name}") for name in ("loss", "rate", "gradient_norm")) >= 4


def test_find_lr_draws_its_plot(config, allennlp, tmp_path):
    allennlp("find-lr", config, "-s", "rates", "--num-batches", 11)
    assert (tmp_path / "rates/lr-losses.png").read_bytes().startswith(b"\x89PNG")


def test_build_vocab_and_cached_path_work(config, allennlp):
    allennlp("build-vocab", config, "./vocabulary.tar.gz")
    with tarfile.open("vocabulary.tar.gz") as archive:
        assert b"\nUranus\n" in archive.extractfile("tokens.txt").read()
    assert allennlp("cached-path", config).strip().endswith(config)


def test_test_install_works(allennlp, caplog):
    caplog.set_level("INFO")
    allennlp("test-install")
    assert "AllenNLP version 2.10.1" in caplog.text


def test_print_results_needs_no_keys(runs, allennlp):
    header, *rows = allennlp("print-results", runs).splitlines()
    assert header.startswith("model_run, best_epoch, best_validation_best_f1")
    assert len(rows) == 3


def test_diff_takes_the_folders_of_runs(runs, allennlp):
    lines = allennlp("diff", runs / "a1", runs / "a2").splitlines()
    assert any(line.startswith("!pointer.start.weight") for line in map(str.strip, lines))


def test_evaluate_says_how_to_score_an_export(allennlp, tmp_path):
    (tmp_path / "mine.onnx").write_bytes(b"graph")
    with pytest.raises(SystemExit, match=r"an exported model.*qanet predict.*squad-score"):
        allennlp("evaluate", tmp_path / "mine.onnx", DEV)


def test_runs_are_compared_by_what_differs_at_their_archives_scores(runs, allennlp):
    printed = allennlp("squad-compare", *sorted(runs.iterdir())).splitlines()
    header, _, first, second = ([cell.strip() for cell in row.split("|")[1:-1]] for row in printed)
    assert header == ["Runs", "model.dropout", "Seeds", "F1", "EM", "AvNA"]
    scores = [evaluate_from_archive(runs / f"{n}/model.tar.gz", str(TRAIN)) for n in ("a1", "a2")]
    columns = ([own[name] for own in scores] for name in ("f1", "em", "avna"))
    spreads = [f"{statistics.mean(c):.2f} \u00b1 {statistics.stdev(c):.2f}" for c in columns]
    assert (first[1:], second[1:3]) == (["0.2", "2", *spreads], ["0.3", "1"])
    with pytest.raises(SystemExit, match="Name the folders of training runs"):
        allennlp("squad-compare", runs)


def test_one_setting_chooses_the_cs224n_half(tmp_path):
    data = json.loads(TRAIN.read_text())
    data["data"][1]["title"] = "Normans"
    (tmp_path / "dev.json").write_text(json.dumps(data))
    ids = [qa["id"] for paragraph in data["data"][1]["paragraphs"] for qa in paragraph["qas"]]
    examples = SquadV2Reader(cs224n_half=True).read_all(tmp_path / "dev.json").examples
    assert [example.id for example in examples] == ids
