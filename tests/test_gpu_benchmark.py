"""Rehearses `make gpu-check`'s benchmark on a CPU."""

import re

import pytest
import torch

from benchmarks import gpu


@pytest.mark.slow
def test_the_summary_has_a_row_for_each_contender(tmp_path, monkeypatch):
    short = {"data_loader.batches_per_epoch": 1, "data_loader.batch_size": 2}
    contenders = {
        name: (config, overrides | short | {"model.compile": False, "model.precision": "fp32"}, env)
        for name, (config, overrides, env) in gpu.CONTENDERS.items()
        if config != gpu.PEER
    }
    monkeypatch.setattr(gpu, "CONTENDERS", contenders)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "No GPU")
    title, _, *rows = gpu.summary(gpu.prepared(str(tmp_path)), rounds=1)
    assert title.startswith(f"No GPU, torch {torch.__version__}")
    pattern = r"\| (.+) \| [\d,]+ \([\d,]+ to [\d,]+\) \| [\d,]+ \| \d+ \|"
    assert [re.fullmatch(pattern, row)[1] for row in rows] == list(contenders)
