"""Gives the tokenizers that AllenNLP asks for the two methods that transformers 5 removed."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any


def repaired(get_tokenizer: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(get_tokenizer)
    def get(model_name: str, **kwargs: Any) -> Any:
        kwargs.pop("add_special_tokens", None)  # Refused here; AllenNLP repeats it in each call.
        tokenizer = get_tokenizer(model_name, **kwargs)
        if not hasattr(tokenizer, "encode_plus"):
            tokenizer.encode_plus = partial(type(tokenizer).__call__, tokenizer)
        if not hasattr(tokenizer, "build_inputs_with_special_tokens"):
            sample = tokenizer("a", return_special_tokens_mask=True)
            ids, is_special = sample["input_ids"], sample["special_tokens_mask"]
            before, after = ids[: is_special.index(0)], ids[len(ids) - is_special[::-1].index(0) :]
            tokenizer.build_inputs_with_special_tokens = partial(_between, before, after)
        return tokenizer

    return get


def _between(before: list[int], after: list[int], ids: list[int]) -> list[int]:
    return [*before, *ids, *after]
