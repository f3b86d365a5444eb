"""Gives a fine-tuned QANet more weights, and leaves its answers as they are.

python -m recipes.growing ARCHIVE OUTPUT
"""

import argparse

import torch
from torch import Tensor
from torch.nn import functional

from qanet_plugin import InputError
from qanet_plugin.archives.loading import opened_archive

_WIDER = 4  # Times, for the model encoder's feed-forward layers.
_SPREAD = 0.12  # Of the new units' input weights, a little under that of the trained ones.
_FIRST, _SECOND = "network.model_encoder.", "network.end_encoder."


def grow(archive: str, output: str) -> None:
    """The second pass gets weights of its own. New units start with no say in the output."""
    with opened_archive(archive) as contents:
        settings, weights = contents.base_settings(), contents.weights()
        if not settings or settings.get("num_passes") != 2 or settings.get("end_encoder"):
            raise InputError(f"{archive}: this is not a fine-tuned QANet with two passes.")
        encoder = settings["model_encoder"]
        width = encoder.get("feed_forward_size") or encoder["hidden_size"]
        shared = {name: weight for name, weight in weights.items() if name.startswith(_FIRST)}
        torch.manual_seed(0)
        for prefix in (_FIRST, _SECOND):
            for name, weight in shared.items():
                weights[name.replace(_FIRST, prefix)] = _widened(name, weight, (_WIDER - 1) * width)
        encoder["feed_forward_size"] = _WIDER * width
        contents.set_base(settings | {"end_encoder": encoder, "num_passes": 1}, contents)
        contents.set_weights(weights)
        contents.save(output)


def _widened(name: str, weight: Tensor, units: int) -> Tensor:
    if name.endswith("expand.weight"):
        return torch.cat([weight, torch.randn(units, weight.size(1)) * _SPREAD])
    if name.endswith(("expand.bias", "contract.weight")):
        return functional.pad(weight, (0, units))
    return weight.clone()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    parser.add_argument("output")
    grow(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
