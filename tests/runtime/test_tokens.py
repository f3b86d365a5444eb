import unicodedata

import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

from qanet_plugin.data import tokens
from qanet_reader.text.tokens import tokenize
from tests.support import FIXTURES

EXCEPTIONS = sorted(tokens.rules()["exceptions"])
BITS = [*"\"'.,:;!?-/_*#$%&+=<>@~\u2019\u2026\xb0\xe9 \n", "...", "'s", "km", "US$", "e\u0301"]
BITS += ["a", "Word", "AB", "3", "1,000", "http://", "www.", "x.org", "\U0001f600"]


ENGLISH = spacy.blank("en").tokenizer


def by_spacy(piece):
    return [(unicodedata.normalize("NFC", t.text), t.idx, t.idx + len(t)) for t in ENGLISH(piece)]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(BITS) | st.sampled_from(EXCEPTIONS), max_size=6).map("".join))
def test_the_rules_give_spacys_tokens(text):
    assert list(tokens.tokenize(text)) == list(tokenize(text, by_spacy))


def test_so_they_do_for_every_fixture():
    text = "".join(path.read_text() for path in sorted(FIXTURES.glob("*.json*")))
    assert list(tokens.tokenize(text)) == list(tokenize(text, by_spacy))
