from hypothesis import given, settings
from hypothesis import strategies as st

from qanet_plugin.data import tokens
from tests.support import FIXTURES

EXCEPTIONS = sorted(tokens.rules()["exceptions"])
BITS = [*"\"'.,:;!?-/_*#$%&+=<>@~\u2019\u2026\xb0\xe9 \n", "...", "'s", "km", "US$", "e\u0301"]
BITS += ["a", "Word", "AB", "3", "1,000", "http://", "www.", "x.org", "\U0001f600"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(BITS) | st.sampled_from(EXCEPTIONS), max_size=6).map("".join))
def test_the_exported_rules_give_spacys_tokens(runtime, text):
    assert list(runtime._tokenize(text)) == list(tokens.tokenize_cleaned(text))


def test_so_they_do_for_every_fixture(runtime):
    text = "".join(path.read_text() for path in sorted(FIXTURES.glob("*.json*")))
    assert list(runtime._tokenize(text)) == list(tokens.tokenize_cleaned(text))
