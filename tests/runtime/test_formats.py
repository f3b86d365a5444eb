import gzip

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_reader import InputError
from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.formats import read_document
from qanet_reader.documents.passages import passages
from tests.support import write_pdf

MARKDOWN = """<h1 align="center">Tool</h1>

# Use *it*

See [the site](https://x.org/port) for the port, which
is **8080** &amp; `--fast`.

- one
- two ![picture](three.png) three

| Key | Value |
|---|---|
| size | 12 |

```sh
pip install tool
```
"""
HTML = """<html><head><title>Ferry</title><style>p {
color: red }</style></head><body><nav>Menu</nav><!-- a
note -->
<h2>Caf&eacute;</h2><p>It <b>open</b>s
at nine.<script>hidden()</script></p><ul><li>tea<li>cake</ul>
<table><tr><td>size</td><td>12</td></tr></table></body></html>"""


def read(path, content=None):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_document(path, path.name)


def place(document, word):
    return document.mark_at(document.text.index(word))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_markdown_loses_its_markup_and_keeps_its_places(tmp_path, line_end):
    source = MARKDOWN.replace("\n", line_end)
    document = read(tmp_path / "a.md", source)
    assert "See the site for the port, which is 8080 & --fast.\n\n" in document.text
    assert "\u2022 one\n\u2022 two  three\n\n" in document.text
    assert "\n| size | 12 |" in document.text
    assert [text for _, _, text in document.headings] == ["Tool", "Use it"]
    for word in ("Tool", "port,", "8080", "--fast", "two", "12", "pip install"):
        _, line, offset = place(document, word)
        assert (line, offset) == (source[: source.index(word)].count("\n") + 1, source.index(word))


def test_html_is_read_as_a_browser_shows_it(tmp_path):
    document = read(tmp_path / "a.html", HTML)
    assert document.text.strip().split("\n\n") == [
        *("Ferry", "Caf\xe9", "It opens at nine.", "tea", "cake", "| size | 12 |")
    ]
    assert [place(document, word).number for word in ("opens", "nine", "12")] == [4, 5, 6]
    assert [heading[1:] for heading in document.headings] == [(0, "Ferry"), (2, "Caf\xe9")]


def test_html_is_read_in_the_encoding_that_it_declares(tmp_path):
    page = '<meta charset="iso-8859-1"><p>caf\xe9'.encode("latin-1")
    assert read(tmp_path / "a.htm.gz", gzip.compress(page)).text == "caf\xe9"


def test_a_pdf_has_pages(tmp_path):
    document = read(write_pdf(tmp_path / "a.pdf", ["One page.", "", "It is 31 metres tall."]))
    assert (document.unit, place(document, "31").number) == ("page", 3)


def test_a_word_file_has_headings_paragraphs_and_tables(tmp_path):
    source = docx.Document()
    source.add_heading("Leave", 1)
    source.add_paragraph("Staff get 25 days.")
    row = source.add_table(1, 2).rows[0]
    row.cells[0].text, row.cells[1].text = "Notice", "two weeks"
    source.save(tmp_path / "a.docx")
    document = read(tmp_path / "a.docx")
    assert document.text == "Leave\n\nStaff get 25 days.\n\n| Notice | two weeks |"
    assert (document.headings, place(document, "two").number) == ([(0, 1, "Leave")], 3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF-1.4 cut off", "PDF file cannot be read"),
        ("a.docx", b"PK\x03\x04\0", "DOCX file cannot be read"),
        ("a.md", b"caf\xe9", "line 1: the file is not UTF-8"),
        ("a.bin", b"a\0b", "binary"),
        ("a.txt", "text".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path / name, content)


def test_a_scan_is_not_taken_for_an_empty_document(tmp_path):
    with pytest.raises(InputError, match="OCR"):
        read(write_pdf(tmp_path / "a.pdf", [""]))


@given(st.lists(st.sampled_from(["It ran. " * 90, "word " * 99, "x" * 2500, "\n", "\n\n", "One"])))
def test_passages_cover_the_text_and_lead_back_to_it(pieces):
    text, covered = "".join(pieces), set()
    for passage in passages(Document("a", text, "line", [Mark(0, 1, 0)], [])):
        _, line, start = passage.mark_at(0)
        assert text.startswith(passage.text, start)
        assert (line, len(passage.text) <= 2000) == (text.count("\n", 0, start) + 1, True)
        covered.update(range(start, start + len(passage.text)))
    assert covered >= {at for at, character in enumerate(text) if not character.isspace()}


def test_a_passage_knows_the_headings_above_it(tmp_path):
    document = read(tmp_path / "a.md", "# A\n\n## B\n\none\n\n## C\n\ntwo\n\n# D\n\nthree")
    above = [[text for _, _, text in passage.headings] for passage in passages(document)]
    assert above == [["A", "B"], ["A", "C"], ["D"]]
