"""The check at the start, with Triton's interpreter in place of a GPU."""

import copy
import shutil
import signal
from pathlib import Path
from unittest import mock

import pytest
import torch

import qanet_plugin
from qanet_plugin.acceleration import choosing
from qanet_plugin.acceleration.cuda import verdicts
from qanet_plugin.acceleration.cuda.trial import Trial
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from tests.support import CPU, build_trainer

pytest.importorskip("triton")
from tests.acceleration import interpreter

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="test_cuda.py has the real one")


class Interpreted(Trial):
    """A child process that loads one mends its interpreter."""

    def __reduce__(self):
        return interpreter.unchanged, (Trial(**vars(self)),)


class Killing:
    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QANET_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def trial():
    encoder = QaNetBlocks(hidden_size=16, num_heads=1, num_convolutions=1)
    return Interpreted([encoder], training=True, size=(2, 20))


@pytest.mark.slow
def test_right_kernels_agree_on_whole_steps_and_are_refused_only_for_being_slow(tmp_path):
    short = {"dataset_reader__window_size": 10, "dataset_reader__window_overlap": 2}
    short |= {"data_loader__batch_size": 2, "model__model_encoder__num_blocks": 1}
    trainer = build_trainer("qanet", tmp_path, trainer__acceleration="none", **short)
    model, batches = trainer.model, trainer.data_loader.samples()
    model.default_precision = "bf16"
    trial = Trial([model.network.model_encoder], True, model, trainer._updating, batches, (2, 20))
    assert verdicts._outcome(copy.deepcopy(trial)).startswith("it is slower")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "right", "wrong", "cause"),
    [
        ("attention.py", "d_key * SIZE**-0.5", "d_key", "it differs from plain PyTorch"),
        ("tiles.py", "tl.rsqrt(", "tl.no_such_function(", "its check failed with"),
    ],
)
def test_a_wrong_kernel_is_caught_in_a_child(
    trial, tmp_path, monkeypatch, file, right, wrong, cause
):
    package = tmp_path / "code/qanet_plugin"
    shutil.copytree(Path(qanet_plugin.__file__).parent, package, ignore=lambda *_: ["pretrained"])
    source = package / "acceleration/cuda" / file
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    monkeypatch.syspath_prepend(package.parent)
    assert verdicts.fault_of(trial, CPU).startswith(cause)


@pytest.mark.slow
def test_a_child_that_is_killed_is_a_fault_and_is_tried_again(trial, tmp_path):
    trial.batches = [Killing()]
    assert verdicts.fault_of(trial, CPU).startswith("its check ended with signal 9")
    assert not list(tmp_path.glob("cache/verdicts/*"))


@pytest.mark.parametrize("fault", ["", "it differs"])
def test_a_verdict_is_remembered_for_that_trial_and_those_versions(trial, monkeypatch, fault):
    monkeypatch.setattr(verdicts, "_in_a_child", child := mock.Mock(return_value=fault))
    found = [verdicts.fault_of(trial, CPU) or "" for _ in range(2)]
    assert ([own[: len(fault) or None] for own in found], child.call_count) == ([fault] * 2, 1)
    trial.training = False
    verdicts.fault_of(trial, CPU)
    monkeypatch.setattr(torch, "__version__", "another")
    verdicts.fault_of(trial, CPU)
    assert child.call_count == 3


def test_a_gpu_in_exclusive_mode_is_checked_here_and_a_crash_is_not_repeated(trial, monkeypatch):
    monkeypatch.setattr(verdicts, "_in_a_child", mock.Mock(side_effect=verdicts._NoSecondContext))
    monkeypatch.setattr(Trial, "run", mock.Mock(side_effect=SystemExit))
    with pytest.raises(SystemExit):
        verdicts.fault_of(trial, CPU)
    assert verdicts.fault_of(trial, CPU).startswith("an earlier check ended its process")


@pytest.mark.parametrize(
    ("level", "capability", "faults", "line"),
    [
        ("auto", 9, [None], "Triton kernels, CUDA graphs, bf16 products."),
        ("auto", 9, ["A", None], "CUDA graphs, bf16 products. No Triton kernels, since A."),
        ("auto", 9, "AB", "bf16 products. No Triton kernels, since A. No CUDA graphs, since B."),
        ("graphs", 9, [None], "CUDA graphs, bf16 products. No Triton kernels, since trainer."),
        (
            "auto",
            7,
            [None],
            "CUDA graphs, fp32 products. No Triton kernels, since this GPU is older",
        ),
    ],
)
def test_the_next_way_down_is_taken_and_one_line_says_so(
    tmp_path, monkeypatch, caplog, level, capability, faults, line
):
    trainer = build_trainer("qanet", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", "13")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    monkeypatch.setattr(choosing, "fault_of", mock.Mock(side_effect=faults))
    caplog.set_level("INFO")
    caplog.clear()
    settings = choosing.Settings(level, trainer._updating)
    choice = choosing.accelerate(trainer.model, torch.device("cuda"), settings)
    assert caplog.messages == [str(choice)]
    assert str(choice).startswith(f"Acceleration: {line}")
    assert ("forward" in vars(trainer.model.network.model_encoder)) == line.startswith("Triton")
