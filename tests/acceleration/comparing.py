"""Compares two ways of training."""

import pytest
import torch


def without_chance(model):
    for part in model.modules():
        for name, value in (("rate", 0.0), ("last_survival", 1)):
            if hasattr(part, name):
                setattr(part, name, value)
    return model


def without_chance_after_an_epoch(trainer):
    """The loss, and how far the weights and their averages have moved."""

    def weights():
        trained = [p for p in trainer.model.parameters() if p.requires_grad]
        lists = (trained, trainer._moving_average._shadows.values())
        return torch.stack([torch.cat([w.detach().flatten() for w in own]).cpu() for own in lists])

    without_chance(trainer.model)
    for callback in trainer._callbacks:
        callback.on_start(trainer)
    before = weights()
    return trainer._train_epoch(0)["loss"], weights() - before


def assert_same_training(found, expected, tolerance=0.03):
    assert found[0] == pytest.approx(expected[0], rel=tolerance / 30)
    assert ((found[1] - expected[1]).norm(dim=1) < tolerance * expected[1].norm(dim=1)).all()
