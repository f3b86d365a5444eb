"""Other people's models behave as under stock AllenNLP."""

import json
import tarfile

import pytest
from allennlp.common.checks import ConfigurationError

from tests.support import read_lines, write_lines


@pytest.fixture
def run(tmp_path, monkeypatch, allennlp):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "data.jsonl", [{"text": t, "label": t} for t in ("yes", "no")])
    embedders = {"tokens": {"type": "embedding", "embedding_dim": 4}}
    config = {
        "dataset_reader": {"type": "text_classification_json", "tokenizer": "whitespace"},
        "train_data_path": "data.jsonl",
        "data_loader": {"batch_size": 2},
        "model": {
            "type": "basic_classifier",
            "text_field_embedder": {"token_embedders": embedders},
            "seq2vec_encoder": {"type": "boe", "embedding_dim": 4},
        },
        "trainer": {"num_epochs": 1, "optimizer": "adam", "cuda_device": -1},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    allennlp("train", "config.json", "-s", "run")
    return tmp_path / "run"


def test_the_archive_holds_nothing_of_ours(run):
    with tarfile.open(run / "model.tar.gz") as archive:
        names = [name for name in archive.getnames() if "/" not in name]
    assert names == ["config.json", "weights.th", "vocabulary", "meta.json"]


@pytest.mark.parametrize("model", ["run/model.tar.gz", "run"])
def test_errors_are_allennlps_own(run, allennlp, model):
    for command in ("predict", "evaluate"):
        with pytest.raises(FileNotFoundError):
            allennlp(command, model, "missing.jsonl")
    (run / "latin").write_bytes(b"\xe9")
    with pytest.raises(UnicodeDecodeError):
        allennlp("predict", model, run / "latin")
    with pytest.raises(FileNotFoundError):
        allennlp("train", "config.json", "-s", "new", "-o", '{"train_data_path": "missing"}')
    with pytest.raises(ConfigurationError, match="does not match"):
        allennlp("train", "config.json", "-s", "run", "-r", "-o", '{"trainer.num_epochs": 2}')


def test_predictions_are_allennlps_own(run, allennlp):
    allennlp("predict", run, "data.jsonl", "--use-dataset-reader", "--output-file", run / "out")
    assert [len(line["probs"]) for line in read_lines(run / "out")] == [2, 2]
