import pytest
import torch

from tests.support import toy_config


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_cannot_be_used_is_refused_before_any_data_is_read(
    tmp_path, allennlp, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    config = toy_config("bidaf", trainer__cuda_device=None, train_data_path="missing.json")
    config.to_file(tmp_path / "config.json")
    with pytest.raises(SystemExit, match=r"GPU 0 cannot be used.*driver 580"):
        allennlp("train", tmp_path / "config.json", "-s", tmp_path / "run")
