"""Optimisers that AllenNLP lacks."""

import itertools
import re
from collections import defaultdict
from typing import Any, Optional

import torch
from allennlp.training.optimizers import Optimizer, make_parameter_groups
from overrides import overrides
from torch import Tensor, nn

NamedParameters = list[tuple[str, nn.Parameter]]


@Optimizer.register("fused_adam")
class FusedAdam(Optimizer, torch.optim.Adam):
    """Adam in one kernel, on a CPU or a GPU. `weight_decay` is an L2 penalty."""

    def __init__(
        self,
        model_parameters: NamedParameters,
        parameter_groups: Optional[list[tuple[list[str], dict[str, Any]]]] = None,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        super().__init__(groups, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, fused=True)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Push all singular values of (count, rows, columns) towards 1, by Newton-Schulz steps."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalize(matrices.mT).mT
    # bfloat16 is precise enough, but slow on a CPU that has to emulate it.
    native = matrices.is_cuda or torch.cpu.get_capabilities().get("avx512_bf16", False)
    x = nn.functional.normalize(matrices, dim=(1, 2), eps=1e-7)  # type: ignore[arg-type]
    x = x.to(torch.bfloat16 if native else torch.float32)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.to(matrices.dtype)


@Optimizer.register("muon")
class Muon(Optimizer, torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for weight matrices, and AdamW for all other parameters.

    Muon's steps are scaled to the size of AdamW's, so one rate serves both. They are two groups of
    one optimiser, because a schedule does not reach inside AllenNLP's `multi`. Matrices of one
    shape are orthogonalised together, which `torch.optim.Muon` does one by one. Parameters that
    match one of the `parameter_groups` get AdamW with that group's settings.
    """

    takes_tensor_rates = True  # So a CUDA graph can hold its step.

    def __init__(
        self,
        model_parameters: NamedParameters,
        parameter_groups: Optional[list[tuple[list[str], dict[str, Any]]]] = None,
        lr: float = 2e-3,
        momentum: float = 0.95,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.01,
    ) -> None:
        matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        matched = [{"params": [], **settings} for _, settings in parameter_groups or ()]
        for name, parameter in model_parameters:
            patterns = (
                any(re.search(r, name) for r in regexes) for regexes, _ in parameter_groups or ()
            )
            if group := next(itertools.compress(matched, patterns), None):
                group["params"].append(parameter)
                continue
            is_matrix = parameter.dim() == 2 and min(parameter.shape) >= 16
            is_table = (
                name.endswith(("embedding.weight", "embeddings.weight"))
                or "token_embedder_tokens" in name
            )
            (matrices if is_matrix and not is_table else others).append(parameter)
        groups: list[dict] = [{"params": others}, {"params": matrices, "momentum": momentum}]
        groups += [group for group in matched if group["params"]]
        super().__init__(groups, lr=lr, betas=betas, weight_decay=weight_decay, fused=True)
        # A loss scaler would leave unscaling and overflow checks to the fused AdamW step alone.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    @overrides(check_signature=False)
    def step(self) -> None:
        others, matrices, *matched = self.param_groups
        self.param_groups = [others, *matched]
        try:
            super().step()
        finally:
            self.param_groups = [others, matrices, *matched]

        by_shape = defaultdict(list)
        for parameter in matrices["params"]:
            if parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        rate, momentum = matrices["lr"], matrices["momentum"]
        for shape, group in by_shape.items():
            gradients: list[Any] = [parameter.grad for parameter in group]
            velocities = [self._velocity(parameter) for parameter in group]
            torch._foreach_lerp_(velocities, gradients, 1 - momentum)
            nesterov = torch._foreach_lerp(gradients, velocities, momentum)
            updates = orthogonalize(torch.stack(nesterov)) * (rate * 0.2 * max(shape) ** 0.5)
            torch._foreach_mul_(group, 1 - rate * matrices["weight_decay"])
            torch._foreach_sub_(group, updates.contiguous().unbind())

    def _velocity(self, parameter: Any) -> Tensor:
        state = self.state[parameter]
        if not state:  # AdamW expects a step count in every state that it loads.
            state.update(step=parameter.new_zeros(()), velocity=torch.zeros_like(parameter))
        return state["velocity"]
