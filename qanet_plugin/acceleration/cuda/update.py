"""The second graph of a step: clipping, the optimiser and the moving average."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from qanet_plugin.acceleration.cuda.graphs import Recorder, Work

_TAKE_TENSOR_RATES = (torch.optim.Adam, torch.optim.AdamW, torch.optim.Adadelta)


class Updating(NamedTuple):
    """The parts and settings of a trainer that turn a gradient into new weights."""

    optimizer: Any
    moving_average: Any = None
    grad_norm: float | None = None
    grad_clipping: float | None = None


class GraphedUpdate:
    """The weights' gradients are views of `gradient`. `norm` receives its norm before clipping.

    An optimiser or an average that a graph cannot hold runs after the graph, as it is.
    """

    def __init__(
        self, updating: Updating, gradient: Tensor, norm: Tensor, recorder: Recorder
    ) -> None:
        self._updating, self._gradient, self._norm = updating, gradient, norm
        self._recorder, self._optimizer = recorder, updating.optimizer
        self._holds_optimizer = _is_recordable(updating.optimizer)
        self._holds_average = self._holds_optimizer and hasattr(updating.moving_average, "move")
        # What changes from step to step has to lie on the device.
        self._rates = [gradient.new_zeros(()) for _ in self._optimizer.param_groups]
        self._share = gradient.new_zeros(())
        self._recorded: list[tuple[object, Work]] = []

    def __call__(self, number: int) -> None:
        """`number` counts the steps, from 1."""
        groups, average = self._optimizer.param_groups, self._updating.moving_average
        for rate, group in zip(self._rates, groups, strict=True):
            rate.fill_(group["lr"])
        if self._holds_average:
            self._share.fill_(average.share_at(number))
        settings = [{k: v for k, v in g.items() if k not in ("lr", "params")} for g in groups]
        if replay := next((work for known, work in self._recorded if known == settings), None):
            replay()
        else:
            self._recorded.append((settings, self._recorder.record(self._work)))
        if not self._holds_optimizer:
            self._optimizer.step()
        if average and not self._holds_average:
            average.apply(number)

    @torch.no_grad()
    def _work(self) -> None:
        _, average, grad_norm, grad_clipping = self._updating
        self._norm.copy_(torch.linalg.vector_norm(self._gradient))
        if grad_norm is not None:
            self._gradient.mul_((grad_norm / (self._norm + 1e-6)).clamp(max=1))
        if grad_clipping is not None:
            self._gradient.clamp_(-grad_clipping, grad_clipping)
        if self._holds_optimizer:
            with self._on_the_device():
                self._optimizer.step()
        if self._holds_average:
            average.move(self._share)

    @contextmanager
    def _on_the_device(self) -> Iterator[None]:
        """Only for the while, so that schedules and checkpoints see the optimiser as it was."""
        groups, device = self._optimizer.param_groups, self._gradient.device
        before = [{key: group[key] for key in ("lr", "capturable")} for group in groups]
        self._optimizer._warned_capturable_if_run_uncaptured = True  # Its first run is.
        for state in self._optimizer.state.values():
            if "step" in state:
                state["step"] = state["step"].to(device)
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, capturable=device.type == "cuda")
        try:
            yield
        finally:
            for group, settings in zip(groups, before, strict=True):
                group.update(settings)


def _is_recordable(optimizer: Any) -> bool:
    stepping = next(kind for kind in type(optimizer).__mro__ if _has_own_step(kind))
    is_hooked = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    is_known = stepping in _TAKE_TENSOR_RATES or vars(stepping).get("takes_tensor_rates", False)
    return is_known and not is_hooked


def _has_own_step(kind: type) -> bool:
    """torch gives each optimiser's class a wrapper around the `step` that it inherits."""
    return getattr(vars(kind).get("step"), "__qualname__", "") == f"{kind.__qualname__}.step"
