import json
import math

import pytest
import torch
from allennlp.models import load_archive

from qanet_plugin.training.moving_average import RecoverableMovingAverage
from qanet_plugin.training.optimizers import Muon, orthogonalize
from qanet_plugin.training.schedule import LogWarmup
from tests.support import TRAIN, build_trainer, load_weights, train


def rates(schedule, steps):
    found = []
    for step in steps:
        schedule.step_batch(step)
        found.append(schedule.optimizer.param_groups[0]["lr"])
    return found


def test_the_warm_up_is_logarithmic_and_the_decay_linear():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=2.0)
    constant = LogWarmup(optimizer, 1, 1000, warmup_steps=99)
    assert rates(constant, [1, 9, 99, 900]) == pytest.approx([math.log10(2), 1, 2, 2])
    decaying = LogWarmup(optimizer, 2, 500, warmup_steps=99, decay_fraction=0.5)
    assert rates(decaying, [501, 751, 1000]) == pytest.approx([2, 1, 0.004])


def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values():
    matrices = torch.randn(3, 48, 16)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalize(matrices) @ right.mT
    torch.testing.assert_close(core, torch.eye(16).expand(3, 16, 16), atol=0.35, rtol=0)


def test_muon_steps_like_pytorchs_muon_and_adamw():
    ours, theirs = torch.nn.Linear(16, 32), torch.nn.Linear(16, 32)
    theirs.load_state_dict(ours.state_dict())
    optimizers = [
        Muon(list(ours.named_parameters()), lr=0.01),
        torch.optim.Muon(
            [theirs.weight], lr=0.01, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW([theirs.bias], lr=0.01, betas=(0.9, 0.99)),
    ]
    for _ in range(3):
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.bias, theirs.bias)
    torch.testing.assert_close(ours.weight, theirs.weight, atol=5e-4, rtol=0)


def test_the_schedule_reaches_both_halves_of_muon():
    def change(step):
        torch.manual_seed(0)
        layer = torch.nn.Linear(16, 16)
        before = [parameter.detach().clone() for parameter in layer.parameters()]
        optimizer = Muon(list(layer.named_parameters()), lr=0.1)
        LogWarmup(optimizer, 1, warmup_steps=99).step_batch(step)
        layer(torch.randn(4, 16)).square().sum().backward()
        optimizer.step()
        return [(p - b).norm().item() for p, b in zip(layer.parameters(), before, strict=True)]

    assert change(9) == pytest.approx([size / 2 for size in change(99)], rel=1e-3)


def test_a_recovered_moving_average_follows_the_live_weights():
    old, live = torch.zeros(1), torch.zeros(1)
    average = RecoverableMovingAverage([("w", live)], decay=0.75)
    average.load_state_dict(RecoverableMovingAverage([("w", old + 4)]).state_dict())
    live += 8
    average.apply()
    average.assign_average_value()
    assert live.item() == 0.75 * 4 + 0.25 * 8


def test_the_archive_holds_the_best_epochs_threshold_and_an_override_wins(tmp_path):
    archive = train("qanet_small", tmp_path, trainer__num_epochs=4, validation_data_path=str(TRAIN))
    tuned = json.loads((tmp_path / "metrics.json").read_text())["best_validation_best_threshold"]
    assert load_archive(archive).model.threshold == tuned != 0.5
    assert load_archive(archive, overrides={"model.threshold": 0.125}).model.threshold == 0.125


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_accumulating_over_parts_gives_the_whole_batchs_gradient(tmp_path, precision):
    def step(parts):
        trainer = build_trainer(
            "bidaf",
            tmp_path,
            data_loader__batch_size=30 // parts,
            model__precision=precision,
            model__dropout=0,
            model__model_encoder__dropout=0,
            trainer__num_gradient_accumulation_steps=parts,
            trainer__callbacks=[],
            trainer__grad_norm=1e6,
        )
        if trainer._scaler:
            trainer._scaler._init_scale = 256.0  # Low enough for the first step not to overflow.
        trainer._train_epoch(0)
        return trainer.model.pointer.start.weight.grad

    torch.testing.assert_close(step(3), step(1), atol=1e-3, rtol=1e-2)


def test_checkpoints_are_written_by_time_within_an_epoch_and_old_ones_go(tmp_path):
    settings = {"data_loader__batch_size": 2, "trainer__checkpointer__save_every_num_seconds": 0}
    train("bidaf", tmp_path, trainer__checkpointer__keep_most_recent_by_count=10, **settings)
    kept = {path.stem.removeprefix("model_state_") for path in tmp_path.glob("model_state*")}
    assert kept == {"e1_b0", *(f"e0_b{batch}" for batch in range(7, 16))}
    assert load_weights(tmp_path / "training_state_e0_b10.th")["batches_in_epoch_completed"] == 10
