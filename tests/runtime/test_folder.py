import json
import os
import shutil
import subprocess
import sys
from importlib import metadata

import pytest

from qanet_reader import Folder
from qanet_reader.documents import index_files, search
from qanet_reader.documents.index import Index
from qanet_reader.documents.terms import terms
from qanet_reader.documents.walking import Scope
from tests.support import FIXTURES, QANET, write_pdf

DESIGNER = "Who designed the lighthouse?"


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(FIXTURES / "handbook", tmp_path / "handbook")


def fill(files, count):
    for number in range(count):
        (files / f"{number}.txt").write_text(f"Buoy {number} is red. It lies near the lighthouse.")


def index_of(files):
    return Index([str(files)], Scope([str(files)], []))


def indexed(files):
    database = index_of(files).database
    counts = ("passages FROM total", "count(*) FROM passages", "count(*) FROM words_docsize")
    (count,) = {database.execute(f"SELECT {count}").fetchone()[0] for count in counts}
    return count


@pytest.mark.parametrize(
    ("question", "answer", "file", "unit", "number"),
    [
        (DESIGNER, "Oskar Venn", "lighthouse.txt", "line", 1),
        ("how much does a return ticket cost", "9 pounds", "ferry.md", "line", 8),
        ("When does the last boat leave?", "22:15", "timetable.html", "line", 5),
        ("Who founded the harbour museum?", "Ida Marsh", "deep/guide.pdf", "page", 2),
    ],
)
def test_the_answer_comes_with_its_place(runtime, files, question, answer, file, unit, number):
    (files / "deep").mkdir()
    write_pdf(files / "deep/guide.pdf", ["A guide.", "Ida Marsh founded the harbour museum."])
    found = Folder(runtime, files).answer(question)
    assert (found["answer"], found["file"], found[unit]) == (answer, str(files / file), number)
    assert "".join(found["excerpt"][1:4]) == found["sentence"]
    if file.endswith(("txt", "md")):
        assert (files / file).read_text()[found["start"] : found["end"]] == answer


def test_the_index_follows_edits_and_deletions(runtime, files):
    folder, path = Folder(runtime, files), files / "lighthouse.txt"
    assert folder.answer(DESIGNER)["answer"] == "Oskar Venn"
    before = path.stat()
    path.write_text(path.read_text().replace("Oskar Venn", "Maria Holt"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert folder.answer(DESIGNER)["answer"] == "Maria Holt"
    path.unlink()
    assert "Holt" not in json.dumps(folder.answer(DESIGNER))
    assert indexed(files) == 4


def test_an_unchanged_file_is_not_read_again(runtime, files, monkeypatch):
    Folder(runtime, files).refresh()
    monkeypatch.setattr("qanet_reader.documents.intake.read_document", None)
    monkeypatch.chdir(files.parent)
    assert Folder(runtime, "handbook").answer(DESIGNER)["file"] == "handbook/lighthouse.txt"


def test_what_is_skipped_is_counted(runtime, files, tmp_path):
    (files / ".secret").write_text("The lighthouse was designed by Eve.")
    (tmp_path / "outside.txt").write_text("The lighthouse was designed by Eve.")
    (files / "link.txt").symlink_to(tmp_path / "outside.txt")
    (files / "loop").symlink_to(files)
    (files / "broken").symlink_to(files / "gone")
    (files / "a.png").write_bytes(b"\0\1")
    (files / "core").write_bytes(b"\0\1")
    (files / "cut.pdf").write_bytes(b"%PDF-1.4")
    (files / os.fsdecode(b"caf\xe9.txt")).write_text("The lighthouse is white.")
    os.mkfifo(files / "pipe")
    for _ in range(2):
        found = Folder(runtime, files).answer(DESIGNER, top_k=9)
        assert found["skipped"] == {
            "binary": 2,
            "hidden": 1,
            "linked from outside": 1,
            "not a document": 1,
            "unreadable": 2,
        }
        causes = {os.path.basename(item["file"]): item["cause"] for item in found["skipped_files"]}
        assert set(causes) == {".secret", "a.png", "broken", "core", "cut.pdf", "link.txt", "pipe"}
        assert "PDF file cannot be read" in causes["cut.pdf"]
        assert "Eve" not in json.dumps(found)


def test_names_and_headings_are_searched(runtime, files):
    (files / "zebra_notes.md").write_text("# Quagga\n\n## Size\n\nIt is small.")
    for word in ("zebra", "quagga"):
        found = Folder(runtime, files).answer(f"{word}?", always_answer=True)
        assert found["file"].endswith("zebra_notes.md")


@pytest.mark.parametrize("text", ['"', "NEAR(a b) OR", "title: * ^x -y", "'); DROP", "\0 \ud800"])
def test_a_question_is_never_query_syntax(runtime, files, text):
    found = Folder(runtime, files).answer(f"{text} lighthouse {text}", always_answer=True)
    assert found["file"].endswith("lighthouse.txt")


@pytest.mark.parametrize("count", [0, 300])
def test_a_question_about_something_else_is_declined(runtime, files, count):
    fill(files, count)
    folder = Folder(runtime, files)
    assert folder.answer("Who designed the Eiffel Tower?")["answer"] == ""
    assert folder.answer(DESIGNER)["answer"] == "Oskar Venn"


def test_leaving_common_words_out_of_the_search_changes_no_score(runtime, files, monkeypatch):
    fill(files, 30)
    (folder := Folder(runtime, files)).refresh()
    everything = folder.shelf.search("lighthouse keeper kiosk", 20, None).hits
    monkeypatch.setattr(search, "_MOST_RANKED", 5)
    assert folder.shelf.search("lighthouse keeper kiosk", 20, None).hits[:2] == everything[:2]


def test_a_damaged_index_is_built_again(runtime, files):
    (index := index_of(files)).refresh()
    index.close()
    index.file.path.write_bytes(index.file.path.read_bytes()[:4096] + b"\xff" * 20_000)
    assert Folder(runtime, files).answer(DESIGNER)["answer"] == "Oskar Venn"


def test_a_few_damaged_bytes_anywhere_in_an_index_give_no_error(runtime, files):
    (index := index_of(files)).refresh()
    index.close()
    sound = index.file.path.read_bytes()
    filled = [at for at in range(len(sound)) if sound[at]]
    for at in (sound.index(b"Oskar Venn"), *filled[:: len(filled) // 40]):
        index.file.path.write_bytes(sound[:at] + b"\xffx\x01" + sound[at + 3 :])
        folder = Folder(runtime, files)
        assert folder.answer(DESIGNER)["answer"] == "Oskar Venn", at
        folder.index.close()


def test_an_index_of_another_stemmer_is_deleted(runtime, files, monkeypatch):
    assert metadata.version("pystemmer") in index_files.VERSION
    (old := index_of(files)).refresh()
    monkeypatch.setattr(index_files, "VERSION", index_files.VERSION + ".1")
    assert Folder(runtime, files).answer(DESIGNER)["answer"] == "Oskar Venn"
    assert not old.file.path.exists()


def test_it_answers_without_a_cache(runtime, files, monkeypatch):
    monkeypatch.setenv("QANET_CACHE", str(files / "ferry.md"))
    assert Folder(runtime, files).answer(DESIGNER)["answer"] == "Oskar Venn"


def test_a_kill_in_a_commit_keeps_the_earlier_ones(runtime, files):
    fill(files, 20)
    code = """import itertools, os, sys
from qanet_reader.documents import index
calls, words, index._SECONDS_PER_COMMIT = itertools.count(), index._words, -1
index._words = lambda *given: os._exit(9) if next(calls) == 7 else words(*given)
index.Index(sys.argv[1:], index.Scope(sys.argv[1:], [])).refresh()"""
    assert subprocess.run([sys.executable, "-c", code, files]).returncode == 9
    assert indexed(files) == 7
    assert Folder(runtime, files).answer(DESIGNER)["answer"] == "Oskar Venn"
    assert indexed(files) == 25


def test_processes_share_a_new_index(files):
    fill(files, 500)
    command = [QANET, "answer", DESIGNER, files]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [each.communicate()[0][:10] for each in running] == ["Oskar Venn"] * 3
    assert indexed(files) == 505


def test_passages_hold_the_answer_lead_without_one_and_are_empty_for_another_subject(
    runtime, files
):
    (files / "long.txt").write_text(
        "It rains. " * 150 + "Ida Marsh founded the museum. " + "It snows. " * 30
    )
    folder = Folder(runtime, files)
    first, *others = folder.answer("Who founded the museum?")["passages"]
    assert list(first) == [
        "file",
        "line",
        "page",
        "paragraph",
        "headings",
        "text",
        "marked",
        "score",
        "also_in",
    ]
    assert ("Ida Marsh" in first["text"], len(first["text"].split())) == (True, 200)
    assert all(other["score"] <= first["score"] for other in others)
    declined = folder.answer("Who painted the lighthouse in 1990?")
    assert (declined["answer"], declined["passages"][0]["file"]) == (
        "",
        str(files / "lighthouse.txt"),
    )
    assert folder.search("How much is a ticket?", top_k=1)[0]["headings"][-1] == "Tickets"
    assert folder.search("Which enzymes break starch down in the first phase?") == []


@pytest.mark.parametrize(
    ("question", "text", "matches"),
    [
        *(
            ("wifi", "Wi-Fi", True),
            ("Wi-Fi", "WiFi", True),
            ("C++", "C", False),
            ("c#", "C#", True),
        ),
        *(
            ("the IT team", "It is", False),
            ("Who is in IT", "the IT desk", True),
            ("it", "IT desk", False),
        ),
        *(
            ("configuring", "configured", True),
            ("confirm", "configure", False),
            ("-a", "ls -a", True),
        ),
    ],
)
def test_terms_match_as_people_mean_them(question, text, matches):
    assert bool(set(terms(question)) & set(terms(text))) == matches


def test_deleted_text_leaves_the_cache_and_so_does_a_folder_that_is_gone(
    runtime, files, tmp_path, monkeypatch
):
    monkeypatch.setenv("QANET_CACHE", str(cache := tmp_path / "cache"))

    def cached():
        return b"".join(path.read_bytes() for path in cache.rglob("*.*")).lower()

    fill(files, 50)
    (files / "zebra.txt").write_text("The code is xylophonq.")
    (folder := Folder(runtime, files)).refresh()
    assert b"xylophonq" in cached()
    (files / "zebra.txt").unlink()
    folder.refresh()
    assert (b"ylophonq" in cached(), b"zebra" in cached(), b"oskar" in cached()) == (
        False,
        False,
        True,
    )
    shutil.rmtree(files)
    Folder(runtime, FIXTURES / "documents/search-leads").refresh()
    assert b"oskar" not in cached()
    with pytest.raises(OSError, match="handbook: this file or folder is gone"):
        folder.answer(DESIGNER)


def test_a_folder_keeps_working_after_chdir(runtime, files, monkeypatch):
    monkeypatch.chdir(files.parent)
    folder = Folder(runtime, "handbook")
    monkeypatch.chdir(files)
    assert folder.answer(DESIGNER)["file"] == "handbook/lighthouse.txt"


def test_a_named_pdf_is_read_once(runtime, tmp_path, monkeypatch):
    path = write_pdf(tmp_path / "a.pdf", ["Oskar Venn designed the lighthouse."])
    Folder(runtime, path).refresh()
    monkeypatch.setattr("qanet_reader.documents.intake.read_document", None)
    assert Folder(runtime, path).answer(DESIGNER)["answer"] == "Oskar Venn"
