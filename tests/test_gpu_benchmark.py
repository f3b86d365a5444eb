"""Rehearses `make gpu-check`'s benchmark on a CPU."""

import re

import pytest
import torch

from benchmarks import gpu


@pytest.mark.slow
def test_the_summary_has_a_row_for_each_contender(tmp_path, monkeypatch, transformer, extractive):
    short = {"data_loader.batches_per_epoch": 1, "data_loader.batch_size": 2}
    tiny = {
        "pretrained_verifier": {"model.verifier.model_name": transformer},
        "finetune_pretrained": {"model.model_name": extractive},
    }
    contenders = {
        name: (config, overrides | short | tiny.get(config, {}))
        for name, (config, overrides) in gpu.CONTENDERS.items()
        if config != gpu.PEER
    }
    monkeypatch.setattr(gpu, "CONTENDERS", contenders)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "No GPU")
    title, choice, _, _, *rows, ratios = gpu.summary(gpu.prepared(str(tmp_path)), rounds=1)
    assert title.startswith(f"No GPU, torch {torch.__version__}")
    assert choice.startswith("qanet: Acceleration: ")
    rate = r"[\d,]+ \([\d,]+ to [\d,]+\)"
    pattern = rf"\| (.+) \| {rate} \| (?:{rate})? \| [\d,]+ \| \d+ \|"
    assert [re.fullmatch(pattern, row)[1] for row in rows] == list(contenders)
    assert ratios.startswith("| qanet over bidaf_char |")
