"""A training step as two CUDA graphs: the gradient, recorded for each shape, and the update."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, distributed
from torch.utils._pytree import tree_leaves, tree_map_only

from qanet_plugin.acceleration.cuda.graphs import Recorder, Work, gated, obstacle
from qanet_plugin.acceleration.cuda.update import GraphedUpdate, Updating
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.tensors import Labels, WindowTensors

Batch = tuple[WindowTensors, Labels]  # On the CPU, with only words.
_ALIGNMENT = 16  # In bytes, as vector loads need it.


class Figures:
    """A step's loss and its gradient's norm, on their way from the device."""

    def __init__(self, values: Tensor) -> None:
        self._values = torch.empty(2, pin_memory=values.is_cuda).copy_(values, non_blocking=True)
        self._arrival = torch.cuda.Event() if values.is_cuda else None
        if self._arrival:
            self._arrival.record()

    def wait(self) -> list[float]:
        if self._arrival:
            self._arrival.synchronize()
        return self._values.tolist()


class _Recording(NamedTuple):
    replay: Work
    batch: Tensor  # The bytes that it reads.


class GraphedStep:
    """Nothing here waits for the device, which must be the current one, once a shape is recorded.

    If the model has gained a `graphs.obstacle`, such as a hook, the same work runs without graphs.
    """

    def __init__(self, model: SpanReader, updating: Updating, workers: int = 1) -> None:
        self._model, self._workers, self._as_recorded = model, workers, _settings(model)
        self._recorder = Recorder(model.device, records=not obstacle(model))
        trained = (parameter for parameter in model.parameters() if parameter.requires_grad)
        # Odd sizes come last, so that the other gradients stay aligned.
        self._parameters = sorted(trained, key=lambda parameter: parameter.numel() % 4 > 0)
        sizes = [parameter.numel() for parameter in self._parameters]
        self._flat = torch.zeros(
            sum(sizes) + 2, device=model.device
        )  # The loss and the norm follow.
        gradient, self._figures = self._flat[:-2], self._flat[-2:]
        self._gradients = gradient.split(sizes)
        self._update = GraphedUpdate(updating, gradient, self._figures[1], self._recorder)
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def is_current(self) -> bool:
        """A callback or a schedule may have frozen a weight, added a hook or changed a rate."""
        return _settings(self._model) == self._as_recorded

    def differentiate(self, batches: Sequence[Batch]) -> None:
        """Leaves in the weights' `grad` the mean over these batches, and over all workers."""
        total = None
        for number, batch in enumerate(batches):
            if number:
                total = self._flat.clone() if total is None else total.add_(self._flat)
            self._replay(batch)
        if total is not None:
            self._flat.add_(total).div_(len(batches))
        if self._workers > 1:
            distributed.all_reduce(self._flat.div_(self._workers))

    def update(self, number: int) -> Figures:
        self._update(number)
        return Figures(self._figures)

    def _replay(self, batch: Batch) -> None:
        batch = (batch[0].rounded_up(), batch[1])
        tensors = [leaf for leaf in tree_leaves(batch) if isinstance(leaf, Tensor)]
        content = _as_bytes(tensors, pinned=self._flat.is_cuda)  # One copy, and not ten.
        if (shapes := tuple(tensor.shape for tensor in tensors)) not in self._recordings:
            self._recordings[shapes] = self._record(batch, content.to(self._flat.device, copy=True))
        replay, target = self._recordings[shapes]
        target.copy_(content, non_blocking=True)
        replay()

    def _record(self, batch: Batch, content: Tensor) -> _Recording:
        offset = 0

        def placed(tensor: Tensor) -> Tensor:
            nonlocal offset
            first, offset = offset, offset + _padded_size(tensor)
            return content[first : first + tensor.nbytes].view(tensor.dtype).view(tensor.shape)

        inputs, labels = tree_map_only(Tensor, placed, batch)
        # A step's random numbers must not depend on whether its shapes are new.
        with torch.random.fork_rng([content.device] if content.is_cuda else []):
            return _Recording(self._recorder.record(lambda: self._work(inputs, labels)), content)

    def _work(self, inputs: WindowTensors, labels: Labels) -> None:
        with torch.enable_grad(), gated(self._model):
            loss = mean_loss(self._model, inputs, labels)
            gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        parts = []
        for parameter, gradient, view in zip(
            self._parameters, gradients, self._gradients, strict=True
        ):
            parameter.grad = None if gradient is None else view.view_as(parameter)
            parts.append(torch.zeros_like(view) if gradient is None else gradient.flatten())
        torch.cat([*parts, loss.detach().expand(2)], out=self._flat)


def _settings(model: SpanReader) -> list[object]:
    numbers = [
        (name, value)
        for part in model.modules()
        for name, value in vars(part).items()
        if isinstance(value, int | float | str) and name != "training"
    ]
    return [obstacle(model), numbers, [(id(p), p.requires_grad) for p in model.parameters()]]


def mean_loss(model: SpanReader, inputs: WindowTensors, labels: Labels) -> Tensor:
    with model.autocast():
        loss = model.forward_tensors(inputs, labels).reading.loss
    return loss.float() / (labels.spans[:, 0] >= 0).sum().clamp(min=1)


def _padded_size(tensor: Tensor) -> int:
    return tensor.nbytes + -tensor.nbytes % _ALIGNMENT


def _as_bytes(tensors: list[Tensor], pinned: bool) -> Tensor:
    content = torch.empty(sum(map(_padded_size, tensors)), dtype=torch.uint8, pin_memory=pinned)
    array, first = content.numpy(), 0
    for tensor in tensors:
        array[first : first + tensor.nbytes] = tensor.numpy().ravel().view("uint8")
        first += _padded_size(tensor)
    return content
