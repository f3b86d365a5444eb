import pytest
from allennlp.data import Token

from qanet_plugin import InputError
from qanet_plugin.data.placing import placed


def ranges(tokens, text):
    return [(token.idx, token.idx_end) for token in placed(tokens, text)]


def test_tokens_without_offsets_are_found_in_order_and_markers_are_empty():
    tokens = [Token(word) for word in ("<s>", "a", " ", "cat", "a", "</s>")]
    assert ranges(tokens, "A  Cat a") == [(0, 0), (0, 1), (1, 1), (3, 6), (7, 8), (8, 8)]


def test_a_tokenizers_own_offsets_win_and_lose_their_white_space():
    assert ranges([Token("\u0120cat", 1, 5), Token("[SEP]", -1)], "a cat") == [(2, 5), (5, 5)]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["the", "mouse", "ran"], '"mouse" has no offsets'), (["x"], "none of"), ([None], "no text")],
)
def test_tokens_that_cannot_be_placed_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        placed([Token(word) for word in words], "the mice ran")
