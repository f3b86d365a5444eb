import pytest

from tests.support import ROOT


def test_the_copied_configs_train_anywhere(tmp_path, allennlp, monkeypatch):
    monkeypatch.chdir(tmp_path)
    allennlp("squad-configs", "mine")
    names = [
        sorted(p.name for p in (top / "training_configs").iterdir())
        for top in (ROOT, tmp_path / "mine")
    ]
    assert names[0] == names[1]
    steps = '{"data_loader.batches_per_epoch": 1}'
    allennlp("train", "mine/training_configs/overfit.jsonnet", "-s", "run", "-o", steps)
    assert (tmp_path / "run/model.tar.gz").exists()


def test_an_edited_config_is_not_replaced(tmp_path, allennlp, monkeypatch):
    monkeypatch.chdir(tmp_path)
    allennlp("squad-configs")
    allennlp("squad-configs")
    (edited := tmp_path / "training_configs/qanet.jsonnet").write_text("{}")
    with pytest.raises(SystemExit, match=r"qanet\.jsonnet: this file exists and differs"):
        allennlp("squad-configs")
    assert edited.read_text() == "{}"
