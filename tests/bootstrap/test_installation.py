import importlib.util
import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest
import torch

from benchmarks.run import peer_environment
from qanet_bootstrap import launcher
from tests.support import ALLENNLP, DEV, ROOT, TRAIN


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_the_hook_costs_other_programs_no_import(tmp_path):
    code = "import sys; print([m for m in sys.modules if m[:5] in ('qanet', 'allen', 'torch')])"
    assert run(sys.executable, "-c", code, cwd=tmp_path).stdout == "['qanet_bootstrap']\n"


def test_subcommands_are_known_outside_the_checkout(tmp_path):
    listing = run(ALLENNLP, "--help", cwd=tmp_path, check=True).stdout
    assert all(
        name in listing for name in ("squad-score", "squad-tune", "squad-report", "export-onnx")
    )


def test_stand_ins_fail_loudly_and_do_not_stay_behind():
    import transformers
    from allennlp.training.optimizers import HuggingfaceAdamWOptimizer

    assert not hasattr(transformers, "AdamW")
    with pytest.raises(RuntimeError, match=r"needs transformers\.AdamW"):
        HuggingfaceAdamWOptimizer([("weight", torch.nn.Parameter(torch.zeros(1)))])
    if not importlib.util.find_spec("torchvision"):
        from allennlp.modules.vision.grid_embedder import ResnetBackbone

        with pytest.raises(RuntimeError, match="needs torchvision"):
            ResnetBackbone()


@pytest.fixture(scope="module")
def bare_environment(tmp_path_factory):
    """Our wheel in a new environment, with no pip and none of the dependencies."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "out", "*.egg-info")
    )
    run(
        sys.executable, "-m", "build", "--no-isolation", "-o", folder, folder / "source", check=True
    )
    (wheel,) = folder.glob("*.whl")
    venv.create(folder / "env")
    pip = (sys.executable, "-m", "pip", "--python", folder / "env/bin/python")
    run(*pip, "install", "--no-deps", "--no-index", wheel, check=True)
    return folder / "env/bin", zipfile.ZipFile(wheel).namelist()


def test_the_wheel_holds_the_hook_the_kernels_the_templates_the_configs_and_the_model(
    bare_environment,
):
    assert {
        "qanet_bootstrap.pth",
        "qanet_bootstrap/allennlp.txt",
        "qanet_reader/decoding/answers.py",
        "qanet_plugin/bundled/training_configs/common.libsonnet",
        "qanet_plugin/bundled/fixtures/train-v2.0.json",
        "qanet_plugin/acceleration/cpu/kernels.cpp",
        "qanet_plugin/acceleration/cpu/matrix.h",
        "qanet_plugin/pretrained/qanet-small.tar.gz",
        "qanet_plugin/pretrained/qanet-verified.tar.gz",
        "qanet_plugin/reports/templates/report.js",
    } <= set(bare_environment[1])


@pytest.mark.parametrize("switch", ["0", "1"])
def test_switched_off_or_without_pip_the_launcher_prints_the_command(
    bare_environment, tmp_path, switch
):
    scripts, _ = bare_environment
    result = run(
        scripts / "allennlp",
        "--help",
        cwd=tmp_path,
        env={"QANET_AUTO_INSTALL": switch, "PATH": str(tmp_path)},
    )
    assert result.returncode == 1
    assert f"{scripts}/python -m pip install --no-deps --require-hashes -r " in result.stderr
    assert f"{scripts}/python -m ensurepip\n" in result.stderr


def test_without_pip_the_launcher_uses_uv(bare_environment, tmp_path):
    scripts, _ = bare_environment
    (tmp_path / "uv").write_text('#!/bin/sh\necho "uv got $*" >&2; exit 1')
    (tmp_path / "uv").chmod(0o755)
    result = run(scripts / "allennlp", "--help", cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert (
        f"uv got pip install --python {scripts}/python --no-deps --require-hashes" in result.stderr
    )
    assert "-m pip" not in result.stderr


def test_importing_the_package_installs_nothing(bare_environment, tmp_path):
    result = run(bare_environment[0] / "python", "-c", "import qanet_plugin", cwd=tmp_path)
    assert "allennlp==2.10.1 is not installed. Install it with" in result.stderr
    assert "Installing" not in result.stderr


def test_the_launcher_installs_in_one_line_and_carries_on(monkeypatch, capsys, tmp_path):
    marker = tmp_path / "installed"
    monkeypatch.setattr(launcher, "allennlp_is_installed", marker.exists)
    monkeypatch.setattr(launcher, "_INSTALL", [sys.executable, "-c", f"open({str(marker)!r}, 'w')"])
    monkeypatch.setattr("allennlp.common.util.install_sigterm_handler", lambda: None)
    monkeypatch.setattr(sys, "argv", ["allennlp", "--version"])
    with pytest.raises(SystemExit, match="0"):
        launcher.main()
    printed = capsys.readouterr()
    assert marker.exists()
    assert (printed.out, len(printed.err.splitlines())) == ("allennlp 2.10.1\n", 1)


@pytest.mark.slow
def test_allennlp_models_bidaf_trains_with_our_reader_char_cnn_and_trilinear(tmp_path):
    environment = os.environ | peer_environment(tmp_path)
    if not os.path.isdir(environment["PYTHONPATH"]) and not importlib.util.find_spec(
        "allennlp_models"
    ):
        pytest.skip("allennlp-models is not installed")

    def lstm(input_size):
        return {"type": "lstm", "input_size": input_size, "hidden_size": 8, "bidirectional": True}

    indexers = {"characters": {"type": "characters", "min_padding_length": 1}}
    config = {
        "dataset_reader": {"type": "squad_v2", "token_indexers": indexers},
        "train_data_path": str(TRAIN),
        "validation_data_path": str(DEV),
        "data_loader": {"batch_size": 10},
        "model": {
            "type": "bidaf",
            "text_field_embedder": {
                "token_embedders": {"characters": {"type": "char_cnn", "num_filters": 16}}
            },
            "num_highway_layers": 1,
            "phrase_layer": lstm(16),
            "matrix_attention": {"type": "trilinear", "input_dim": 16},
            "modeling_layer": lstm(64),
            "span_end_encoder": lstm(112),
        },
        "trainer": {"num_epochs": 4, "optimizer": {"type": "adam", "lr": 0.02}},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    result = run(ALLENNLP, "train", "config.json", "-s", "run", cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert "Plugin allennlp_models available" in result.stderr
    assert "nltk_data" not in result.stderr
    first, last = (
        json.loads((tmp_path / f"run/metrics_epoch_{n}.json").read_text()) for n in (0, 3)
    )
    assert last["training_loss"] < first["training_loss"]
