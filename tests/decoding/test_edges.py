import textwrap

import pytest

from qanet_plugin.data.formats.squad import read_examples
from qanet_reader.decoding.edges import Edges
from qanet_reader.text.layout import block_ends
from tests.support import DEV, TRAIN


def mended(marked):
    """The span between the two bars."""
    before, span, after = marked.split("¦")
    text = before + span + after
    found = Edges(text, 0, len(text)).mended(len(before), len(before + span))
    return found and text[slice(*found)]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("call (¦555) 010¦ now", "(555) 010"),
        ("¦Tesla (1856¦) was", "Tesla (1856)"),
        ("¦Tesla (born¦ 1856) was", None),
        ('he said "¦no" twice¦', '"no" twice'),
        ("\u201cthe ¦big\u201d one¦", None),
        ("a 'big ¦red' bus¦", None),
        ("at ¦<a@b.org¦>, if 1 < 2", "<a@b.org>"),
        ("if ¦1 < 2¦ and 3 > 2", "1 < 2"),
        ("(see ¦page 4¦) too", "page 4"),
        ("¦1) the players' 12\" disc isn't¦ here", "1) the players' 12\" disc isn't"),
        ("\x1b[1m¦a\x1b[0m b¦ c]", "a\x1b[0m b"),
        ("use ¦--dry¦-run now", "--dry-run"),
        ("use `--¦force¦` or", "--force"),
        ("a well-¦known¦ fact --x", "known"),
        ("at ¦https://a.org/wiki/B_¦(c).", "https://a.org/wiki/B_(c)"),
        ("(at www.a.org/x-¦y¦), or", "www.a.org/x-y"),
    ],
)
def test_pairs_urls_and_flags_stay_whole(marked, expected):
    assert mended(marked) == expected


@pytest.mark.parametrize(
    "marked",
    [
        "It is in ¦Leeds\r\n \r\nwe¦ open",
        "It is in ¦Leeds\n## hours¦\nnine",
        "¦Hours\n=====\nnine¦",
        "The head office is in ¦Leeds\nOpening Hours¦\nWe open at nine.",
        "Opening ¦hours\nWe¦ open at nine on every day of the week.",
        "\x1b[1m¦AUTHOR\x1b[0m\n       Written¦ by Ann.",
        "Bring:\n- ¦bread\n- milk¦",
        "1. Open the ¦lid\n2. Pour¦ it",
        "- ¦milk\nThen¦ go home",
        "  -a, --all    show ¦everything\n  -b¦, --brief  show less",
        "Name: Ann ¦Lee\nPhone¦: 123",
        "address: 12 Long Street in the city of ¦Leeds\nphone¦: 123",
        "port = ¦80\nhost¦ = a",
        "| a | ¦b |\n| c¦ | d |",
    ],
)
def test_a_span_does_not_leave_its_block(marked):
    assert mended(marked) is None


@pytest.mark.parametrize(
    "marked",
    [
        "It was found by ¦William\nHerschel¦.",
        "Uranus was found by ¦William\nHerschel¦ in 1781 from his garden in the city of Bath.",
        "- It was found by ¦William\n  Herschel¦ in Bath.\n- It is blue.",
    ],
)
def test_a_span_may_cross_a_wrapped_line(marked):
    assert mended(marked) == marked.split("¦")[1]


@pytest.mark.parametrize("width", [30, 50, 72])
def test_wrapped_prose_is_one_block(width):
    passages = {example.contexts[0] for path in (TRAIN, DEV) for example in read_examples(path)}
    assert not any(block_ends(textwrap.fill(passage, width)) for passage in passages)
