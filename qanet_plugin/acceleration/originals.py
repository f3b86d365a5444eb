"""Tells the layers that the kernels were written for from any that someone has changed."""

import ast
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from torch import nn

from qanet_plugin.acceleration import guards
from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.encoders.sublayers import Convolution, FeedForward, SelfAttention

# The code that a shortcut stands in for. A comparison of results would miss an edit that shows only
# under dropout, or on a long text. After changing a layer and its kernels alike, enter its digest.
DIGESTS = {
    "SublayerStack.forward": "d65f263e7a10",
    "Sublayer.forward": "6c5a85b73c16",
    "Convolution.branch": "d075a905db96",
    "SelfAttention.branch": "b0d2676c07eb",
    "FeedForward.branch": "039b8590954d",
    "Dropout.forward": "82fc562eccce",
    "PaddedBiLstm.forward": "ead86299822b",
    "CharCnn.maxima": "3a31d755f83d",
}


@cache
def digest(function: Callable[..., Any]) -> str | None:
    """Of its statements. Comments, its docstring and its layout do not count."""
    try:
        source = inspect.getsource(function)
        definition = ast.parse(f"class Any:\n{source}").body[0].body[0]  # type: ignore[attr-defined]
    except (OSError, TypeError, SyntaxError, ValueError):
        return None
    if not isinstance(definition, ast.FunctionDef):
        return None
    statements = definition.body[ast.get_docstring(definition) is not None :]
    return hashlib.sha256("\n".join(map(ast.unparse, statements)).encode()).hexdigest()[:12]


def runs_original(module: nn.Module, method: str) -> bool:
    """Whether the module has this one of `DIGESTS`, as in "Convolution.branch"."""
    name = method.partition(".")[2]
    function = getattr(type(module), name, None)
    return not guards.is_patched(module, name) and digest(function) == DIGESTS[method]


def changed_part(stack: Any) -> str | None:
    """The first part of a stack of sublayers that a kernel would not compute as it does."""
    if not runs_original(stack, "SublayerStack.forward"):
        return f"{type(stack).__name__}.forward"
    if not guards.is_stock(stack.norm, nn.LayerNorm):  # It is shown the tokens in another shape.
        return "norm"
    for number, sublayer in enumerate(stack.sublayers):
        if not _is_original(sublayer, stack.hidden_size):
            return f"sublayers.{number} ({type(sublayer).__name__})"
    return None


def _is_original(sublayer: Any, width: int) -> bool:
    kind: Any = type(sublayer)
    layers = sublayer._modules
    if kind not in _LAYERS or guards.has_hooks(sublayer):
        return False
    if not all(runs_original(sublayer, m) for m in ("Sublayer.forward", f"{kind.__name__}.branch")):
        return False
    size = getattr(layers.get("depthwise"), "kernel_size", (0,))[-1] if kind is Convolution else 0
    expected = _structures(kind, width, size or getattr(layers.get("expand"), "out_features", 1))
    dropouts = ["dropout", "attention_dropout"][: 1 + (kind is SelfAttention)]
    return (
        all(_structure(layers.get(name)) == structure for name, structure in expected.items())
        and all(guards.is_stock(layers.get(name), Dropout) for name in dropouts)
        and runs_original(sublayer.dropout, "Dropout.forward")
    )


def parameters_of(sublayer: Any) -> list[Any]:
    """An original sublayer's: the norm's, and then each layer's weight and any bias."""
    layers = (sublayer._modules[name] for name in ("norm", *_LAYERS[type(sublayer)]))
    both = (layer._parameters[name] for layer in layers for name in ("weight", "bias"))
    return [parameter for parameter in both if parameter is not None]


_LAYERS = {
    Convolution: ("depthwise", "pointwise"),
    SelfAttention: ("project", "combine"),
    FeedForward: ("expand", "contract"),
}


@cache
def _structures(kind: type, width: int, size: int) -> dict[str, object]:
    """`size` is a convolution's taps, or a feed-forward layer's hidden width."""

    def linear(inputs: int, outputs: int) -> nn.Module:
        return nn.Linear(inputs, outputs, device="meta")

    if kind is Convolution:
        shape: dict[str, Any] = {"padding": (0, size // 2), "groups": width, "bias": False}
        layers = nn.Conv2d(width, width, (1, size), **shape, device="meta"), linear(width, width)
    elif kind is SelfAttention:
        layers = linear(width, 3 * width), linear(width, width)  # type: ignore[assignment]
    else:
        layers = linear(width, size), linear(size, width)  # type: ignore[assignment]
    named = dict(zip(_LAYERS[kind], layers, strict=True), norm=nn.LayerNorm(width, device="meta"))
    return {name: _structure(layer) for name, layer in named.items()}


def _structure(layer: nn.Module | None) -> object:
    """All that decides what one of torch's layers computes, other than its weights' values.

    Pruning, parametrising, quantising, hooking or replacing it changes this, as does any setting.
    """
    return layer is not None and (
        type(layer),
        type(layer).forward,
        guards.has_hooks(layer) and object(),
        {k: v for k, v in vars(layer).items() if k[0] != "_" and k != "training"},
        {name: getattr(value, "shape", None) for name, value in layer._parameters.items()},
    )
