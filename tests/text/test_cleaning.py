import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin.data.tokens import is_word, split
from qanet_reader.text.cleaning import Cleaned
from qanet_reader.text.tokens import tokenize_cleaned


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the \ufb01rst o\ufb03ce", "the first office"),
        ("tele\xadscope, tele\xad\r\n  scope", "telescope, telescope"),
        ("a tele-\nscope, TELE- \r\n SCOPE", "a telescope, TELESCOPE"),
        ("an o\ufb03-\ncer", "an officer"),
        ("well-\nknown, Anglo-\nSaxon", "well-known, Anglo-Saxon"),
        ("Zork-\nblat", "Zorkblat"),
        ("Zork-\nblat is Zork-blat", "Zork-blat is Zork-blat"),
        ("\x1b[1;31m1781\x1b(B\x1b[m \x1b]8;;http://a.b\x1b\\link\x1b]8;;\a", "1781 link"),
        ("N\x08NA\x08A _\x08x", "NA x"),
        (
            "in 1926.It ran.A bus (red).Then the U.S.The end",
            "in 1926. It ran. A bus (red). Then the U.S. The end",
        ),
        ('He said "no."Then left.240 stayed!Why', 'He said "no." Then left. 240 stayed! Why'),
    ],
)
def test_what_is_undone(text, expected):
    assert Cleaned(text, is_word).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "1781-\n1790, a -\nb, end-\n\nnew",
        "U.S.A. Ph.D. ASP.NET 3.14 v1.2.3 .Net",
        "https://a.org/Main.Page www.Example.org ann.Lee@a.org my_app.Config C:\\a.Txt",
    ],
)
def test_what_stays(text):
    assert Cleaned(text, is_word).text == text


PIECES = ["o", "\ufb03", "\xad", "-\n", "\x1b[1m", ".", "It", " ", "19", "\x08", "\u2060"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_offsets_stay_in_order_and_start_and_end_on_the_words_own_letters(text):
    previous = 0
    for word, start, end in tokenize_cleaned(text, split, is_word):
        assert previous <= start < end <= len(text)
        assert word[0] in text[start].replace("\ufb03", "ffi")
        assert word[-1] in text[end - 1].replace("\ufb03", "ffi")
        previous = start


@pytest.mark.parametrize(
    ("text", "expected"),
    [("the war- ranty", "the warranty"), ("in- and outside", None), ("a cat- the end", None)],
)
def test_a_word_split_within_a_line_is_joined_if_it_is_a_word(text, expected):
    assert Cleaned(text, is_word).text == (expected or text)
