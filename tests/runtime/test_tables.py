import re
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock

from qanet_reader import Folder, InputError
from qanet_reader.documents.formats import sheets
from qanet_reader.documents.reading import read_document
from tests.support import FIXTURES, write_pdf

DOCUMENTS = FIXTURES / "documents"
OAK = "Room: Oak. For Oak, the Floor is 5. For Oak, the Seats is 12."
ELM = "Room: Elm. For Elm, the Floor is 2. For Elm, the Seats is 8."


def rows_read(path):
    return read_document(path, path.name).text.split("\n\n")


def saved(folder, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows.split("/"):
        book.active.append([cell or None for cell in row.split(",")])
    change(book.active)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("List/By,Ann/Room,Floor,Seats/Oak,5,12/Elm,2,8", ["List", "By: Ann", OAK, ELM]),
        ("Room,Floor,Seats/Oak,5,12//Elm,2,8", [OAK, ELM]),
        (
            "Room,Floor,Seats/East/Oak,5,12/West/Elm,2,8",
            ["Room | Floor | Seats", "East", OAK, "West", ELM],
        ),
        ("Room,Floor,Seats/Oak,5,12/Room,Floor,Seats/Elm,2,8", [OAK, ELM]),
        (
            "Room,Floor,Seats/Oak,5,12//Vans/Van,Load,Age/Tern,9,3",
            [OAK, "Vans", "Van: Tern. For Tern, the Load is 9. For Tern, the Age is 3."],
        ),
        (
            "Room,Floor,Seats,,Van,Load,Age/Oak,5,12,,Tern,9,3/Elm,2,8",
            [OAK, ELM, "Van: Tern. For Tern, the Load is 9. For Tern, the Age is 3."],
        ),
        (
            "Town,Area,FY2024/Bath,9,95",
            ["Town: Bath. For Bath, the Area is 9. For Bath, the FY2024 is 95."],
        ),
        ("Floor,Seats,Room/5,12,Oak/2,8,Elm", [OAK, ELM]),
        ("Room,Floor,,Seats/Oak,5,,12/Elm,2,,8", [OAK, ELM]),
        (
            "Town,2023,2024/Bath,81,95",
            ["Town: Bath. For Bath, the 2023 is 81. For Bath, the 2024 is 95."],
        ),
        (
            "Room,Area,Rent/,m2,EUR/Oak,5,12",
            ["Room: Oak. For Oak, the Area m2 is 5. For Oak, the Rent EUR is 12."],
        ),
        (
            "Name,Town,Team/Ann,York,IT",
            ["Name: Ann. For Ann, the Town is York. For Ann, the Team is IT."],
        ),
        (
            "ID,Name,Age/17,Ann,34",
            ["ID: 17. For 17, the Name is Ann. For Ann (17), the Age is 34."],
        ),
    ],
)
def test_a_header_is_found_where_people_put_it(tmp_path, rows, expected):
    (tmp_path / "a.csv").write_text(rows.replace("/", "\n"))
    assert rows_read(tmp_path / "a.csv") == rows_read(saved(tmp_path, rows)) == expected


@pytest.mark.parametrize(
    "rows",
    [
        "Alice,34,Leeds/Bob,41,York",
        "Alice,Sales,Leeds/Bob,Sales,York",
        "Alice,a@example.org,Leeds/Bob,b@example.org,York",
        "Alice,2000,Leeds/Bob,1500,York",
        "Name,Alice/Age,34/Town,Leeds",
        "Room,Floor,Seats/Oak,5,12/Van,Load,Age/Alice,34,3/Bob,4,1",
        "Room,Wing,Use/Oak,East,Talks//Alice,Sales,Leeds/Bob,IT,York",
        "Room,Floor,Seats/Oak,5,12//Alice,Leeds,34/Bob,York,41",
    ],
)
def test_where_the_header_is_unclear_a_row_is_shown_as_it_stands(tmp_path, rows):
    text = "\n".join(rows_read(saved(tmp_path, rows)))
    assert "Alice" in text
    assert not re.search("For (Alice|Bob|Age|Town)", text)


def test_a_name_beside_an_id_gets_its_own_number(runtime):
    folder = Folder(runtime, DOCUMENTS / "id-first.csv")
    for line in (DOCUMENTS / "id-first.csv").read_text().splitlines()[1:21]:
        _, name, _, salary, _ = line.split(",")
        assert folder.answer(f"What is {name}'s salary?")["answer"] == salary
    assert not any(
        folder.answer(f"What is {n}'s salary?")["is_sure"] for n in ("Zoe Wu", "Dan Lund")
    )


def test_a_formula_without_a_value_gives_no_number_and_is_listed(runtime):
    result = Folder(runtime, DOCUMENTS / "unsaved-formula.xlsx").answer(
        "What is the total for the desk?"
    )
    assert not re.search(r"\d", result["answer"])
    assert result["skipped"] == {"partly read": 1}
    assert "formulas without a stored value" in result["skipped_files"][0]["cause"]


def test_what_a_sheet_strikes_out_or_hides_leaves_no_gap(tmp_path):
    def change(sheet):
        sheet["D2"] = CellRichText(TextBlock(InlineFont(strike=True), "10"), "12")
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True

    rows = "Room,Old,Floor,Seats/Oak,1,5,12/Ash,1,1,1/Elm,1,2,8"
    assert rows_read(saved(tmp_path, rows, change)) == [OAK, ELM]


def test_a_sheets_grid_follows_its_filled_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_SLOTS", 250)
    path = saved(tmp_path, "Room,Floor,Seats/Oak,5,12", lambda sheet: sheet.cell(10**6, 16000, "x"))
    assert rows_read(path) == [OAK, "x"]
    for limit in ("MAX_SLOTS", "MAX_CELLS"):
        monkeypatch.setattr(sheets, limit, 6)
        with pytest.raises(InputError, match=r"a\.xlsx: .* the limit of 6"):
            rows_read(path)


def test_an_opendocument_sheet_loses_its_gaps_and_what_is_struck_out(tmp_path):
    def row(*texts, style=""):
        cell = '<table:table-cell table:style-name="{}"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{''.join(cell.format(style, t) for t in texts)}</table:table-row>"

    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{n}="{urn}:{n}:1.0"' for n in ("office", "table", "text", "style"))
    xml = f"""<office:document-content {spaces}><office:automatic-styles>
    <style:style style:name="s" style:family="table-cell">
    <style:text-properties style:text-line-through-style="solid"/></style:style>
    </office:automatic-styles><office:body><office:spreadsheet><table:table table:name="A">
    {row("Room", "Floor", "Seats")}{row("Oak", 1, 1, style="s")}{row("Oak", 5, 12)}
    <table:table-row table:number-rows-repeated="900000"><table:table-cell/></table:table-row>
    {row("x")}</table:table></office:spreadsheet></office:body></office:document-content>"""
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as package:
        package.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        package.writestr("content.xml", xml)
    document = read_document(tmp_path / "a.ods", "a.ods")
    assert document.text.split("\n\n")[-2:] == [OAK, "x"]
    assert document.marks[-1].number < 20


@pytest.mark.parametrize("repeated", [[], ["Room\tFloor\tSeats"]])
def test_a_pdfs_table_runs_onto_the_next_page(tmp_path, repeated):
    pages = ["Room\tFloor\tSeats\nOak\t5\t12", "\n".join([*repeated, "Elm\t2\t8"])]
    document = read_document(write_pdf(tmp_path / "a.pdf", pages), "a.pdf")
    assert document.text.split("\n\n") == [OAK, ELM]
    assert document.mark_at(document.text.index("8")).number == 2
