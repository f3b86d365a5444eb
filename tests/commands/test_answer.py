import io
import json

import pytest

from qanet_reader.text.cleaning import printable
from qanet_reader.text.sentences import sentence_around
from tests.support import FIXTURES, TINY_ARCHIVE, read_lines

ANSWERED, DECLINED = read_lines(FIXTURES / "questions.jsonl")


@pytest.fixture
def ask(allennlp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    (tmp_path / "notes.txt").write_bytes(f"\ufeff\r\n\r\n{ANSWERED['context']}".encode())
    return lambda *arguments: allennlp("answer", *arguments, "--model", TINY_ARCHIVE)


def test_the_answer_is_shown_in_its_sentence_with_its_file_and_line(ask):
    arguments = (ANSWERED["question"], "empty.txt", "notes.txt")
    result = json.loads(ask(*arguments, "--json", "--top-k", 3))
    sentence = ANSWERED["context"].split(". ")[0] + "."
    assert (result["file"], result["line"], result["sentence"]) == ("notes.txt", 3, sentence)
    assert [candidate["file"] for candidate in result["candidates"]] == ["notes.txt"] * 3
    assert ask(*arguments).splitlines()[:2] == [
        "1781",
        f"  notes.txt:3: {sentence.replace('1781', '[1781]')}",
    ]


def test_standard_input_is_read_if_no_file_is_named(ask, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(ANSWERED["context"].encode())))
    assert ask(ANSWERED["question"]).splitlines()[1].startswith("  -:1: ")


def test_it_says_when_there_is_no_answer(ask):
    arguments = (DECLINED["question"], "notes.txt")
    assert ask(*arguments).startswith("No answer.\nThese passages may help:")
    assert ask(*arguments, "--top-k", 2).count("notes.txt:3:") == 2
    assert json.loads(ask(*arguments, "--json"))["file"] is None
    assert json.loads(ask(*arguments, "--json", "--always-answer"))["file"] == "notes.txt"


@pytest.mark.parametrize(
    ("file", "message"),
    [("gone.txt", "gone.txt: no such file"), ("a.bin", "a.bin: this is a binary file")],
)
def test_a_file_that_cannot_be_read_is_named(ask, tmp_path, file, message):
    (tmp_path / "a.bin").write_bytes(bytes(9))
    with pytest.raises(SystemExit, match=message):
        ask("Who?", file)


@pytest.mark.parametrize(
    ("text", "span", "sentence"),
    [
        ("One. Dr. Who paid 3.5 francs. Two.", "3.5", "Dr. Who paid 3.5 francs."),
        ("Title\r\n\r\nIt is\nwrapped here\n\nNext", "here", "It is\nwrapped here"),
        ("One. Cat sat. Dog ran. Two.", "sat. Dog", "Cat sat. Dog ran."),
        ("x " * 999 + "it" + " y" * 999, "it", "x " * 150 + "it" + " y" * 150),
    ],
    ids=["abbreviations", "blank lines", "two sentences", "no full stops"],
)
def test_the_sentence_around_a_span(text, span, sentence):
    start = text.index(span)
    assert text[slice(*sentence_around(text, start, start + len(span)))] == sentence


def test_a_documents_control_characters_do_not_reach_the_terminal():
    assert printable("a\x1b[2J\r\n b\x9b") == "a b "
