import gzip
import json
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_reader import Folder, InputError
from qanet_reader.documents.document import Document, Mark
from qanet_reader.documents.passages import passages
from qanet_reader.documents.reading import read_document
from qanet_reader.documents.terms import terms
from tests.support import FIXTURES, ROOT, write_pdf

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
    assert "\nKey: size. For size, the Value is 12.\n" in document.text
    assert [text for _, _, text in document.headings] == ["Tool", "Use it"]
    for word in ("Tool", "port,", "8080", "--fast", "two", "12", "pip install"):
        _, line, offset = place(document, word)
        assert (line, offset) == (source[: source.index(word)].count("\n") + 1, source.index(word))


def test_html_is_read_as_a_browser_shows_it(tmp_path):
    document = read(tmp_path / "a.html", HTML)
    assert document.text.strip().split("\n\n") == [
        *("Ferry", "Caf\xe9", "It opens at nine.", "\u2022 tea", "\u2022 cake", "size: 12")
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
    assert document.text == "Leave\n\nStaff get 25 days.\n\nNotice: two weeks"
    assert (document.headings, place(document, "two").number) == ([(0, 1, "Leave")], 3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF-1.4 cut off", "PDF file cannot be read"),
        ("a.docx", b"PK\x03\x04\0", "DOCX file cannot be read"),
        ("a.ipynb", b"{}", "IPYNB file cannot be read"),
        ("a.html", b"<div>" * 300, "nested over 256 deep"),
        ("a.md", b">" * 300, "nested over 256 deep"),
        ("a.bin", b"a\0b", "binary"),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("suffix", ["txt", "md", "html", "rst"])
def test_text_reads_alike_in_each_encoding(tmp_path, suffix, encoding):
    text = "Ren\xe9e\u2019s caf\xe9 charges \xa33 for a loaf of bread."
    assert read(tmp_path / f"a.{suffix}", text.encode(encoding)).text == text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", '<?xml version="1.0"?><p>Seen<del>old</del><p style="visibility: hidden">Not'),
        (
            "a.html",
            "<style>.x, a::before {display:none} @media print {p {display:none}}</style>"
            "<p>Seen<p class=x>Not",
        ),
        ("a.html", "<ul><li><a href='#a'>Contents</a></ul><![if !vml]><p>Seen<![endif]>"),
        ("a.md", "- [Contents](#a)\n\n<!-- note -->\n\nSeen~~old~~"),
        ("a.html", "<style>.was {text-decoration: line-through}</style><s>1</s>Seen<b class=was>2"),
        ("a.html", "<h2>Seen<a href='#seen'>#</a></h2>"),
        ("a.html", "<select><option>Not<option selected>Seen</select>"),
        ("a.md", "Seen<del>o*l*d</del><span style='display: none'>Not</span>"),
        ("a.md", "<div hidden>\n\n# Not\n\n- a\n\n<div>\n\n    b\n\n</div>\n\nc\n</div>Seen"),
        ("a.md", "<del>\n\n| a | b |\n|-|-|\n| c | d |\n\nNot</del>Seen"),
        ("a.md", "<div>\n<!-- <div hidden> -->\n<p hidden>Not\n\nSeen\n\n<p></p></div>"),
        ("a.rst", ".. code-block:: sh\n   :caption: Not\n\n   Seen"),
        ("a.rst", ".. contents::\n\n.. a comment\n\n.. include:: /etc/hostname\n\nSeen"),
        ("a.txt", "1.2 Seen . . . . . . . 12\n\nSeen"),
    ],
)
def test_what_is_hidden_deleted_or_only_navigation_is_not_read(tmp_path, name, content):
    assert read(tmp_path / name, content).text.strip() == "Seen"


@pytest.mark.parametrize("gap", ["\n", ""])
def test_what_follows_a_hidden_part_of_markdown_keeps_its_place(tmp_path, gap):
    source = f"<div hidden>\n\nSeen\nSeen{gap}</div>\nSeen"
    mark = place(read(tmp_path / "a.md", source), "Seen")
    assert (mark.number, mark.source) == (source.count("\n") + 1, source.rindex("Seen"))


def test_a_price_list_and_a_tab_that_a_rule_shows_are_read(tmp_path):
    assert "Tea ...... 2" in read(tmp_path / "a.txt", "Menu\n\nTea ...... 2\nCake ..... 4").text
    page = "<style>.tab {display:none} .on {display: block}</style>"
    page += "<p class='tab on'>Seen<p class=tab>Not"
    assert read(tmp_path / "a.html", page).text == "Seen"


def test_what_is_hidden_in_office_files_is_not_read(tmp_path):
    source = docx.Document()
    source.styles.add_style("Unseen", docx.enum.style.WD_STYLE_TYPE.CHARACTER).font.hidden = True
    source.add_paragraph("Seen").add_run("Not", style="Unseen")
    source.save(tmp_path / "a.docx")
    slides = pptx.Presentation()
    for text in ("Seen", "Not"):
        (slide := slides.slides.add_slide(slides.slide_layouts[5])).shapes.title.text = text
    slide.notes_slide.notes_text_frame.text = "Nor this"
    slide.element.set("show", "0")
    slides.save(tmp_path / "a.pptx")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "Seen", "Not"
    book.active.row_dimensions[2].hidden = True
    book.save(tmp_path / "a.xlsx")
    assert [read(path).text for path in sorted(tmp_path.iterdir())] == ["Seen"] * 3


def test_sphinxs_roles_and_directives_keep_their_text_and_their_lines(tmp_path):
    source = "Title\n=====\n\nCall :func:`~run` now.\n\n.. versionadded:: 2.0\n   Runs twice.\n"
    document = read(tmp_path / "a.rst", source)
    assert " ".join(document.text.split()) == "Title Call run now. 2.0 Runs twice."
    assert [place(document, word).number for word in ("now", "twice")] == [4, 7]


def test_structure_survives(tmp_path):
    page = "<h2>3.1 Flags</h2><dl><dt>-q<dd><p>Be quiet.</dl>"
    page += "<ol start=4><li><p>Run:<pre>a\n  b</pre></ol>"
    (passage,) = passages(read(tmp_path / "a.html", page))
    assert passage.text == "Flags\n\n-q\nBe quiet.\n\n4. Run:\n\na\n  b"


def test_a_command_stays_with_the_line_that_announces_it(tmp_path):
    text = (
        "Some words here. " * 35
        + "\n\nTo start it, run:\n\n    tool start\n\n"
        + "More words. " * 60
    )
    assert any("run:\n\n    tool start" in p.text for p in passages(read(tmp_path / "a.txt", text)))


def test_a_running_header_is_read_once_and_outside_the_sentence():
    text = read(FIXTURES / "documents/footer-report.pdf").text
    assert (text.count("Annual Review"), "Page" in text, "Helena Prescott" in text) == (
        1,
        False,
        True,
    )


@pytest.mark.parametrize(
    ("name", "text"), [("wide-cell", "Ann Reed"), ("merged-column", "Group: item")]
)
def test_huge_merged_cells_are_read(name, text):
    assert text in read(FIXTURES / f"documents/slow-{name}.docx").text


ROTA = "Team: Bar. For Bar, the Cook is Ann. For Ann (Bar), the Day is Monday.\n\n"
ROTA += "Team: Bar. For Bar, the Cook is Bo. For Bo (Bar), the Day is Bo."
RST_ROTA = """
+------+------+--------+
| Team | Cook | Day    |
+======+======+========+
| Bar  | Ann  | Monday |
|      +------+--------+
|      | Bo            |
+------+---------------+
"""


def test_a_merged_cell_holds_for_all_that_it_spans(tmp_path):
    page = "<table><tr><th>Team<th>Cook<th>Day<tr><td rowspan=9>Bar<td>Ann<td>Monday"
    assert read(tmp_path / "a.html", f"{page}<tr><td colspan=2>Bo").text == ROTA
    assert read(tmp_path / "a.rst", RST_ROTA).text == ROTA


def test_a_header_of_two_rows_names_each_column_by_both(tmp_path):
    page = "<table><tr><th colspan=3>Rates<tr><th rowspan=2>Room<th colspan=2>Price"
    page += "<tr><th>Day<th>Night<tr><td>Oak<td>25<td>40"
    book = openpyxl.Workbook()
    for row in (["Rates"], ["Room", "Price"], [None, "Day", "Night"], ["Oak", 25, 40]):
        book.active.append(row)
    for cells in ("A1:C1", "A2:A3", "B2:C2"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    expected = "Rates\n\nRoom: Oak. For Oak, the Price Day is 25. For Oak, the Price Night is 40."
    assert read(tmp_path / "a.html", page).text == read(tmp_path / "a.xlsx").text == expected


def test_data_under_a_merged_header_stays_data(tmp_path):
    page = "<table><tr><th colspan=2>Name<th>Age<tr><td>Ann<td>Reed<td>31<tr><td>Bo<td>Lee<td>4"
    assert "For Ann, the Age is 31." in read(tmp_path / "a.html", page).text


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_csv_file_is_a_table_with_the_files_own_places(tmp_path, delimiter):
    source = 'Rooms\r\n\r\nRoom|Use|Screen\r\nOak||"55"", on wheels"\r\n'.replace("|", delimiter)
    document = read(tmp_path / "a.csv", source)
    assert document.text == 'Rooms\n\nRoom: Oak. For Oak, the Screen is 55", on wheels.'
    assert place(document, "wheels")[1:] == (4, source.index("wheels"))


def test_raised_digits_do_not_lengthen_a_number(tmp_path):
    source = docx.Document()
    source.add_paragraph("In 1987").add_run("2").font.superscript = True
    source.save(tmp_path / "a.docx")
    slides = pptx.Presentation()
    paragraph = slides.slides.add_slide(slides.slide_layouts[5]).shapes.title.text_frame.paragraphs[
        0
    ]
    paragraph.add_run().text, (raised := paragraph.add_run()).text = "In 1987", "2"
    raised.font._element.set("baseline", "30000")
    slides.save(tmp_path / "a.pptx")
    for suffix in ("html", "md"):
        (tmp_path / f"a.{suffix}").write_text("In 1987<sup>2</sup>")
    assert [read(path).text for path in tmp_path.iterdir()] == ["In 1987\xb2"] * 4
    assert "1987" in terms("In 1987\xb2")


def test_front_matter_gives_a_title_and_is_no_heading_itself(tmp_path):
    source = "---\ntitle: 'Backups'\nowner: Ann\n---\n\nWait <s> seconds,<br>nightly."
    document = read(tmp_path / "a.md", source)
    assert document.text == "title: 'Backups'\nowner: Ann\n\nWait  seconds, nightly."
    assert document.headings == [(0, 0, "Backups")]
    assert place(document, "nightly")[1:] == (6, source.index("nightly"))


def test_an_option_stays_with_its_description(tmp_path):
    assert read(tmp_path / "a.rst", "-o FILE, --all  Write.").text == "-o FILE, --all\nWrite."


def test_an_emails_text_goes_on_after_a_picture(tmp_path):
    message = EmailMessage()
    message.set_content("Before.")
    message.add_attachment(b"picture", "image", "png", disposition="inline")
    message.add_attachment("After.", disposition="inline")
    message.add_attachment("Attached.", filename="notes.txt")
    assert read(tmp_path / "a.eml", bytes(message)).text == "Before.\n\nAfter."


def test_a_notebooks_outputs_are_read_in_the_form_that_is_shown(tmp_path):
    table = "<table><tr><th>Town<th>Rain<tr><td>Bath<td>81</table>"
    forms = ({"text/markdown": "It is **5**."}, {"text/html": [table]}, {})
    outputs = [{"data": {"text/plain": "<Figure>", **form}} for form in forms]
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": "", "outputs": outputs}]})
    assert read(tmp_path / "a.ipynb", notebook).text.split("\n\n") == [
        *("It is 5.", "Town: Bath. For Bath, the Rain is 81.", "<Figure>")
    ]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.log", b"\x1b[31mA\x1b[0m\n" * 99, "\x1b[31mA\x1b[0m\n" * 99),
        ("a.txt", "Jos\xe9".encode() + b"\x92s", "Jos\xe9\u2019s"),
        ("a.md", "[[a/b|Ann]], [[notes/Bo]] and `[[x]]` m[[1]]", "Ann, Bo and [[x]] m[[1]]"),
        ("a.eml", "\nYes.\n> One\n> two.\n> > Three.\n", "Yes.\n\nOne\ntwo.\n\nThree."),
    ],
    ids=range(4),
)
def test_text_is_read_as_people_save_it(tmp_path, name, content, text):
    assert read(tmp_path / name, content).text == text


def test_a_mail_that_is_forwarded_as_an_attachment_is_read(tmp_path):
    inner, outer = EmailMessage(), EmailMessage()
    inner.set_content("Inside.")
    outer.set_content("See below.")
    outer.add_attachment(inner, filename="mail.eml")
    assert read(tmp_path / "a.eml", bytes(outer)).text == "See below.\n\nInside."


def test_what_holds_only_a_picture_is_listed_as_unread(runtime, tmp_path):
    picture = str(ROOT / "docs/page.png")
    (source := docx.Document()).add_picture(picture)
    source.save(tmp_path / "a.docx")
    (tmp_path / "b.html").write_text("<title>Scan</title><img src=a.png>")
    write_pdf(tmp_path / "c.pdf", ["One page.", None, ""])
    slides = pptx.Presentation()
    slides.slides.add_slide(slides.slide_layouts[5]).shapes.title.text = "Our plan"
    slides.slides.add_slide(slides.slide_layouts[6]).shapes.add_picture(picture, 0, 0)
    slides.slides.add_slide(slides.slide_layouts[1]).placeholders[1].text = "It is simple."
    slides.save(tmp_path / "d.pptx")
    (tmp_path / "e.md").write_text("![A plan](a.png)\n\nIt has text too.")
    listed = Folder(runtime, tmp_path).left_out()
    assert listed["skipped"] == {"unreadable": 2, "partly read": 2}
    assert [item["cause"][:13] for item in listed["skipped_files"]] == [
        *("it holds pict", "it holds pict", "page 2 holds ", "slide 2 holds")
    ]
