"""Compares a GPU's fast path with the plain one, on copies. `verdicts` runs it in a child."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from qanet_plugin.acceleration.cuda.encoder import put_kernels_on
from qanet_plugin.acceleration.cuda.step import Batch, GraphedStep, mean_loss
from qanet_plugin.acceleration.cuda.update import Updating
from qanet_plugin.acceleration.machine import tensor_float_32
from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.encoders.stack import SublayerStack

Module = TypeVar("Module", bound=nn.Module)
Results = dict[str, Tensor]


class Fault(Exception):
    """Its message ends the sentence "The fast path is not used, since ..."."""


@dataclass
class Trial:
    """Triton's kernels for the `encoders`, and graphs for the `model`, if there is one."""

    encoders: list[SublayerStack]
    training: bool
    model: Any = None
    updating: Updating | None = None
    batches: list[Batch] = field(default_factory=list)
    size: tuple[int, int] = (16, 150)  # Of an encoder's input: sequences and tokens.

    def run(self) -> None:
        """Raises a `Fault`, or whatever a faulty kernel leads to."""
        torch.manual_seed(0)
        for encoder in self.encoders:
            self._compare_encoder(encoder)
        if self.updating:
            self._compare_steps(self.updating)
            self._time_steps(self.updating)
        elif self.encoders:
            plain = max(self.encoders, key=lambda encoder: len(encoder.sublayers))
            work = partial(_encoded, size=self.size, training=self.training, in_bfloat16=True)
            _require_faster(partial(work, self._fast(copy.deepcopy(plain))), partial(work, plain))

    def _fast(self, module: Module) -> Module:
        if self.encoders:
            put_kernels_on(module)
        return module

    def _compare_encoder(self, encoder: SublayerStack) -> None:
        plain = _without_chance(encoder)
        fast = self._fast(copy.deepcopy(plain))
        for training in {False, self.training}:
            work = partial(_encoded, size=self.size, training=training)
            exact, rounded = (work(plain, in_bfloat16=setting) for setting in (False, True))
            _require_close(work(fast, in_bfloat16=True), exact, rounded, share=0.02)

    def _compare_steps(self, updating: Updating) -> None:
        """Both sides start each step from equal weights, so that rounding does not build up."""
        plain, plain_updating = copy.deepcopy((self.model, updating))
        _without_chance(plain, in_place=True).train()
        fast, fast_updating = copy.deepcopy((plain, plain_updating))
        step, (first, labels) = GraphedStep(self._fast(fast), fast_updating), self.batches[0]
        again = first._replace(questions=first.questions.roll(1, 0)), labels  # The first shape.
        for number, batch in enumerate([*self.batches, again], start=1):
            plain.load_state_dict(fast.state_dict())
            for groups in (
                plain_updating.optimizer.param_groups,
                fast_updating.optimizer.param_groups,
            ):
                for group in groups:
                    group["lr"] = 1e-3 * number
            exact, rounded = (_gradients(plain, batch, precision) for precision in ("fp32", None))
            with tensor_float_32(fast.device):
                step.differentiate([batch])
            found = _named_gradients(fast)
            before = _weights(plain, plain_updating)
            for name, parameter in plain.named_parameters():
                parameter.grad = found[name].clone() if name in found else None
            _update(plain_updating, plain, number)
            loss = torch.tensor(step.update(number).wait()[0], device=fast.device)
            exact_loss, rounded_loss = ({"the loss": r.pop("the loss")} for r in (exact, rounded))
            _require_close({"the loss": loss}, exact_loss, rounded_loss, share=0.01)
            # Few tokens carry most of a gradient, so one ReLU that rounds the other way shows.
            _require_close(found, exact, rounded, share=0.2)
            _require_close(_joined(found), _joined(exact), _joined(rounded), share=0.02)
            fast_change, plain_change = (
                {name: weight - before[name] for name, weight in _weights(*side).items()}
                for side in ((fast, fast_updating), (plain, plain_updating))
            )
            _require_close(fast_change, plain_change, plain_change, share=0.1)  # Muon rounds.

    def _time_steps(self, updating: Updating) -> None:
        """With dropout, and against the next way down."""

        def graphed(change: Callable[[Any], Any]) -> Callable[[], object]:
            model, own = copy.deepcopy((self.model, updating))
            step = GraphedStep(change(model.train()), own)

            def work() -> None:
                step.differentiate(self.batches[:1])
                if not torch.tensor(step.update(1).wait()).isfinite().all():
                    raise Fault("its loss or its gradient is not finite")

            return work

        def eager() -> None:
            _gradients(self.model.train(), self.batches[0], None)
            _update(updating, self.model, 1)

        with tensor_float_32(self.model.device):
            _require_faster(graphed(self._fast), graphed(lambda m: m) if self.encoders else eager)


def _without_chance(module: Module, in_place: bool = False) -> Module:
    """With its gains and biases moved too, since ones and zeros would hide a fault."""
    module = module if in_place else copy.deepcopy(module)
    for part in module.modules():
        if isinstance(part, Dropout):
            part.rate = 0.0
        elif isinstance(part, nn.Dropout):
            part.p = 0.0
        elif isinstance(part, SublayerStack):
            part.last_survival = 1.0
    for parameter in module.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.05 * torch.randn_like(parameter)
    return module


def _encoded(encoder: Any, *, size: tuple[int, int], training: bool, in_bfloat16: bool) -> Results:
    (count, length), device = size, encoder.norm.weight.device
    draws = torch.randn(2, *size, encoder.hidden_size, generator=torch.Generator().manual_seed(0))
    inputs, direction = draws.to(device)
    mask = (torch.arange(length) < torch.linspace(length, 1, count).unsqueeze(1)).to(device)
    encoder.train(training).requires_grad_(training).zero_grad()
    with torch.set_grad_enabled(training), torch.autocast(device.type, torch.bfloat16, in_bfloat16):
        output = encoder(inputs := inputs.clone().requires_grad_(training), mask)
    if not training:
        return {"an encoder's output": output}
    output.backward(direction)
    results = {"an encoder's output": output.detach(), "its input's gradient": inputs.grad}
    return results | _named_gradients(encoder)


def _gradients(model: Any, batch: Batch, precision: str | None) -> Results:
    """In this precision, or else as training would compute them."""
    own, model.precision = model.precision, precision or model.precision
    model.zero_grad()
    with tensor_float_32(torch.device("cpu") if precision else model.device):
        loss = mean_loss(model, *tree_map_only(Tensor, lambda t: t.to(model.device), batch))
        loss.backward()
    model.precision = own
    return _named_gradients(model) | {"the loss": loss.detach()}


def _named_gradients(module: nn.Module) -> Results:
    return {name: p.grad.clone() for name, p in module.named_parameters() if p.grad is not None}


def _update(updating: Updating, model: nn.Module, number: int) -> None:
    """As AllenNLP's trainer does."""
    if updating.grad_norm is not None:
        nn.utils.clip_grad_norm_(model.parameters(), updating.grad_norm)
    if updating.grad_clipping is not None:
        nn.utils.clip_grad_value_(model.parameters(), updating.grad_clipping)
    updating.optimizer.step()
    if updating.moving_average:
        updating.moving_average.apply(number)


def _weights(model: nn.Module, updating: Updating) -> Results:
    def named() -> Iterator[tuple[str, Tensor]]:
        yield from ((f"the new {n}", p) for n, p in model.named_parameters() if p.requires_grad)
        shadows = updating.moving_average._shadows if updating.moving_average else {}
        yield from ((f"the average of {name}", shadow) for name, shadow in shadows.items())

    return {name: weight.detach().clone() for name, weight in named()}


def _joined(gradients: Results) -> Results:
    return {"the whole gradient": torch.cat([g.flatten() for g in gradients.values()])}


def _require_close(found: Results, exact: Results, rounded: Results, share: float) -> None:
    """No further from the `exact` results than plain PyTorch's `rounded` ones are, and a margin."""
    if found.keys() != exact.keys():
        raise Fault(f"only one side has a gradient for {min(found.keys() ^ exact.keys())}")
    # Some are zero but for rounding, such as the gradient of what a softmax takes off again.
    typical = torch.stack([value.float().norm() for value in exact.values()]).median()
    for name, value in exact.items():
        error, noise = ((other[name].float() - value).norm() for other in (found, rounded))
        if not error <= 3 * noise + share * (value.norm() + typical):
            raise Fault(f"it differs from plain PyTorch by {error / value.norm():.0%}, in {name}")


def _require_faster(fast: Callable[[], object], slow: Callable[[], object]) -> None:
    def seconds(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    fast_time, slow_time = (min(seconds(work) for _ in range(4)) for work in (fast, slow))
    if fast_time > slow_time:
        raise Fault(f"it is slower, at {1e3 * fast_time:.1f} ms against {1e3 * slow_time:.1f}")
