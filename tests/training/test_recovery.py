import io
import json
import multiprocessing
import os
import signal
from statistics import fmean

import pytest
import torch
from allennlp.common import Tqdm
from allennlp.models import load_archive
from allennlp.training.callbacks import TensorBoardCallback

from qanet_plugin import InputError
from qanet_plugin.errors import DivergedError
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.training.optimizers import FusedAdam
from tests.support import load_weights, toy_config, train
from tests.training import killing

# The server imports AllenNLP once, and each run is then a quick fork of it.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.training.killing"])


def run(folder, *arguments, **settings):
    process = PROCESSES.Process(
        target=killing.run, args=(folder, dict(os.environ), *arguments), kwargs=settings
    )
    process.start()
    process.join(120)
    return process.exitcode


def final_state(folder):
    trainer = load_weights(folder / "training_state_e3_b0.th")
    return {
        "archive": load_archive(folder / "model.tar.gz").model.state_dict(),
        "model": load_weights(folder / "model_state_e3_b0.th"),
        "optimizer": trainer["optimizer"]["state"],
        "rates": [group["lr"] for group in trainer["optimizer"]["param_groups"]],
        "average": trainer["moving_average"],
        "best": trainer["metric_tracker"]["best_so_far"],
        "callbacks": trainer["callbacks"],
    }


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uninterrupted")
    assert run(folder) == 0
    return final_state(folder)


# An epoch saves 7 files: three checkpoints of two, then best.th if the epoch is the best so far.
@pytest.mark.parametrize(
    "moment",
    [
        ("save", 4),
        *(
            pytest.param(moment, marks=pytest.mark.slow)
            for moment in (
                *(("save", number) for number in (0, 1, 2, 3, 5, 6, 8, 12, 13, 18)),
                *(("after save", number) for number in (0, 1, 3, 5, 6, 12, 18)),
                *(("seconds", seconds) for seconds in (0.01, 0.1, 0.25)),
                ("archiving", 0),
            )
        ),
    ],
    ids=str,
)
def test_a_killed_run_recovers_to_exactly_the_uninterrupted_result(tmp_path, uninterrupted, moment):
    assert run(tmp_path, *moment) == -signal.SIGKILL
    assert run(tmp_path, recover=True) == 0
    torch.testing.assert_close(final_state(tmp_path), uninterrupted, atol=0, rtol=0)
    assert not list(tmp_path.glob(".*.partial"))


def test_a_damaged_checkpoint_is_passed_over_but_not_all_of_them(tmp_path):
    train("bidaf", tmp_path, trainer__num_epochs=2)
    newest = tmp_path / "model_state_e2_b0.th"
    expected = load_weights(newest)
    os.truncate(newest, 1000)
    train("bidaf", tmp_path, recover=True, trainer__num_epochs=2)
    torch.testing.assert_close(load_weights(newest), expected)
    for path in tmp_path.glob("model_state*"):
        os.truncate(path, 1000)
    with pytest.raises(InputError, match="every checkpoint is damaged"):
        train("bidaf", tmp_path, recover=True, trainer__num_epochs=2)


def test_a_finished_run_can_be_given_more_epochs(tmp_path, allennlp):
    toy_config("bidaf").to_file(tmp_path / "config.json")
    command = ("train", tmp_path / "config.json", "-s", tmp_path / "run")
    allennlp(*command)
    allennlp(*command, "--recover", "-o", json.dumps({"trainer.num_epochs": 2}))
    train("bidaf", tmp_path / "straight", trainer__num_epochs=2)
    weights = (
        load_weights(tmp_path / name / "model_state_e2_b0.th") for name in ("run", "straight")
    )
    torch.testing.assert_close(*weights)


def test_a_recovered_epochs_loss_is_the_mean_of_the_steps_that_it_took(tmp_path, monkeypatch):
    forward, losses, logged = SpanReader.forward, [], []

    def log_batch(callback, gradient_norm, metrics, *others):
        logged.append(metrics["loss"])

    def recording_forward(model, **batch):
        outputs = forward(model, **batch)
        if model.training:
            losses.append(outputs["loss"].item())
        return outputs

    settings = {
        "data_loader__batches_per_epoch": 5,
        "trainer__num_epochs": 2,
        "trainer__checkpointer__save_every_num_batches": 3,
        "trainer__checkpointer__keep_most_recent_by_count": 9,
    }
    train("bidaf", tmp_path, **settings)
    for path in tmp_path.glob("model_state_e[12]_*"):
        path.unlink()
    monkeypatch.setattr(SpanReader, "forward", recording_forward)
    monkeypatch.setattr(TensorBoardCallback, "log_batch", log_batch)
    train("bidaf", tmp_path, recover=True, **settings)
    assert len(losses) == 7
    for epoch, own in enumerate([losses[:2], losses[2:]]):
        metrics = json.loads((tmp_path / f"metrics_epoch_{epoch}.json").read_text())
        assert metrics["training_loss"] == pytest.approx(fmean(own))
    running = [fmean(own[: n + 1]) for own in (losses[:2], losses[2:]) for n in range(len(own))]
    assert logged == pytest.approx(running)


def test_the_loss_scale_is_recovered(tmp_path):
    settings = {"model__precision": "fp16", "trainer__num_epochs": 2}
    train("qanet_small", tmp_path, **settings)
    expected = load_weights(tmp_path / "training_state_e2_b0.th")["scaler"]
    (tmp_path / "model_state_e2_b0.th").unlink()
    train("qanet_small", tmp_path, recover=True, **settings)
    assert load_weights(tmp_path / "training_state_e2_b0.th")["scaler"] == expected


@pytest.mark.parametrize("fault", ["nan loss", "infinite loss", "nan weights"])
def test_a_diverged_run_stops_and_leaves_the_last_good_checkpoint(tmp_path, monkeypatch, fault):
    forward, step, steps = SpanReader.forward, FusedAdam.step, []

    def faulty_forward(model, **batch):
        bad = {"nan loss": torch.nan, "infinite loss": torch.inf}.get(fault, 0)
        return {"loss": forward(model, **batch)["loss"] + (bad if len(steps) == 2 else 0)}

    def faulty_step(optimizer):
        steps.append(step(optimizer))
        if len(steps) == 3:
            optimizer.param_groups[0]["params"][0].data.fill_(torch.nan)

    monkeypatch.setattr(SpanReader, "forward", faulty_forward)
    monkeypatch.setattr(FusedAdam, "step", faulty_step)
    with pytest.raises(DivergedError, match="training stopped"):
        train("bidaf", tmp_path, trainer__checkpointer__save_every_num_batches=1)
    newest = max(tmp_path.glob("model_state*"))
    assert newest.name == "model_state_e0_b2.th"
    assert all(weight.isfinite().all() for weight in load_weights(newest).values())


def test_the_progress_bar_moves_after_racing_past_the_finished_batches(monkeypatch):
    seconds, shown = [0.0], io.StringIO()
    monkeypatch.setattr("tqdm.std.time", lambda: seconds[0])
    for batch in Tqdm.tqdm(range(1010), file=shown):
        seconds[0] += 0.001 if batch < 1000 else 2
    assert all(f"{done}/1010" in shown.getvalue() for done in range(1001, 1010))
