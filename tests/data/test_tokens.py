import string
import unicodedata

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin.data.tokens import tokenize
from qanet_reader.text.words import stem

ENGLISH = spacy.blank("en")


def words(text):
    return [word for word, _, _ in tokenize(text)]


@given(st.text(st.characters() | st.sampled_from(" \n\r\xa0\x00\u0301İß😀.,'-\ud83d")))
def test_offsets_slice_back_to_the_word_and_no_letter_is_lost(text):
    covered, previous = set(), 0
    for word, start, end in tokenize(text):
        assert previous <= start < end
        assert word == unicodedata.normalize("NFC", text[start:end])
        assert word.split() == [word]
        covered.update(range(start, end))
        previous = end
    assert {index for index, character in enumerate(text) if character.isalnum()} <= covered


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  It isn't\n\n U.S.-made.", ["It", "is", "n't", "U.S.-made", "."]),
        ("1781\u20131790 city[3]", ["1781", "\u2013", "1790", "city", "[", "3", "]"]),
        ("cafe\u0301\xa0au\x07lait", ["café", "au", "lait"]),
        ("東京は1868年。", ["東", "京", "は", "1868", "年", "。"]),
    ],
)
def test_known_splits(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize("character", "a!")
def test_a_huge_token_is_cut_up(character):
    pieces = words(character * 50_000)
    assert max(map(len, pieces)) <= 100
    assert "".join(pieces) == character * 50_000


@pytest.mark.parametrize(
    ("forms", "expected"),
    [
        ("Founded founder foundation", "found"),
        ("use uses used using", "us"),
        ("city cities", "cit"),
        ("class classes", "class"),
        ("is", "is"),
        ("1234567", "1234567"),
    ],
)
def test_known_stems(forms, expected):
    assert {stem(word) for word in forms.split()} == {expected}


@given(
    st.text(string.ascii_letters, min_size=1, max_size=6) | st.sampled_from(["cannot", "Im", "km"])
)
def test_a_run_of_letters_is_split_as_spacy_splits_it(word):
    assert words(word) == [token.text for token in ENGLISH(word)]
