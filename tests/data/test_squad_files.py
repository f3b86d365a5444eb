import bz2
import gzip
import json

import pytest

from qanet_plugin import InputError
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.storage import locations
from qanet_reader.text.examples import Answer
from tests.support import TRAIN, flat, write_lines

CLEAN = read_examples(TRAIN)
RECORDS = [flat(e.id, e.question, e.contexts[0], *(e.answers or [()])[0]) for e in CLEAN]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def content(examples):
    return [(e.id, e.question, e.contexts, e.answers) for e in examples]


def without(key):
    return json.dumps(
        json.loads(TRAIN.read_text(), object_hook=lambda o: {k: o[k] for k in o if k != key})
    )


def test_the_fixture_reads_as_written():
    assert len(CLEAN) == 30
    assert (CLEAN[0].id, CLEAN[0].answers) == ("uranus-1", (Answer("1781", 38),))
    assert (CLEAN[3].answers, CLEAN[3].plausible_answers) == ((), (Answer("William Herschel", 0),))


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        json.dumps(RECORDS, indent=2),
        json.dumps({"data": RECORDS}),
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        "\ufeff" + TRAIN.read_text().replace("\n", "\r\n"),
        without("title"),
        without("is_impossible"),
        LINES.replace("[38]", "[38.0]").replace("[0]", '["0"]'),
    ],
    ids=[
        "lines",
        "list",
        "flat data",
        "windows lines",
        "windows nested",
        "no titles",
        "no flag",
        "table",
    ],
)
def test_every_form_gives_the_clean_files_questions(tmp_path, text):
    (tmp_path / "data.json").write_bytes(text.encode())
    assert content(read_examples(tmp_path / "data.json")) == content(CLEAN)


def test_a_gzipped_file_is_found_under_either_name(tmp_path):
    (tmp_path / "data.json.gz").write_bytes(gzip.compress(TRAIN.read_bytes()))
    assert (
        read_examples(tmp_path / "data.json") == read_examples(tmp_path / "data.json.gz") == CLEAN
    )


def test_integer_ids_are_kept_and_missing_ids_are_positions(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [flat(70, "Q?", "C"), flat(None, "Q?", "C")])
    assert [e.id for e in read_examples(path)] == [70, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"data": [\n{"paragraphs": [}]}', r"line 2, column 17: broken JSON"),
        (LINES.encode() + b'{"id": oops}\n', r"line 31, column 8: broken JSON"),
        (b'{"data": []}', "the data set is empty"),
        (b"", "the data set is empty"),
        (b'{"version": 2}', 'expected "data"'),
        (without("context").encode(), r'data\[0\].paragraphs\[0\]: the key "context" is missing'),
        (without("question").encode(), r'question "uranus-1": the key "question" is missing'),
        (without("answers").encode(), r'question "uranus-1": the key "answers" is missing'),
        (json.dumps(flat(1, 5, "C")).encode(), '"question" must be a string, not a whole number'),
        (
            json.dumps([flat(1, "Q", "C"), flat("1", "Q", "C")]).encode(),
            'entry 1: duplicate id "1"',
        ),
        ('\n{"context": "café"}'.encode("cp1252"), "line 2: the file is not UTF-8"),
        (LINES.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(tmp_path, content, message):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        read_examples(tmp_path / "bad.json")


def test_a_cut_off_gzip_file_is_reported(tmp_path):
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(TRAIN.read_bytes())[:200])
    with pytest.raises(InputError, match=r"a\.json\.gz: the file cannot be read"):
        read_examples(tmp_path / "a.json.gz")


def test_a_missing_file_names_the_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("SQUAD_DIR", str(tmp_path))
    with pytest.raises(InputError, match=r"train-v2.0.json: no such file. Set SQUAD_DIR"):
        read_examples("$SQUAD_DIR/train-v2.0.json")


@pytest.mark.parametrize("variable", ["SQUAD_DIR", "WORD_VECTORS"])
def test_unset_variables_mean_the_official_downloads_and_a_failure_names_them(
    monkeypatch, variable
):
    def offline(url):
        raise ConnectionError("offline")

    monkeypatch.delenv(variable)
    monkeypatch.setattr(locations, "downloaded", offline)
    with pytest.raises(InputError, match=f"https://.*download failed.*Set {variable}"):
        locations.local_path(f"${variable}")


@pytest.mark.parametrize("level", [1, 5, 9])
def test_bzip2_is_known_at_every_level(tmp_path, level):
    (tmp_path / "data").write_bytes(bz2.compress(TRAIN.read_bytes(), level))
    assert read_examples(tmp_path / "data") == read_examples(TRAIN)
