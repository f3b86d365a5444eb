import time

import pytest
from markdown_it import MarkdownIt

from qanet_reader import Folder, InputError
from qanet_reader.exported.embedder import Embedder
from qanet_reader.server.background import making_vectors

NOTES = {
    "memory": "The heap limit is raised with --max-heap, for jobs that exhaust their memory.",
    "paths": "Settings are kept in the home directory of each user.",
    "van": "The tyres are replaced every four years.",
    "post": "Parcels are sent each Monday by Dan Lind.",
    **{f"buoys/{n}": f"Buoy {n} is red, and is painted every {n + 2} months." for n in range(20)},
}
RAM = "my script runs out of RAM"
PAGE = """# Mooring

A visiting boat pays {fee} pounds a night at the `east` quay, and must leave by noon:

- Water is free.
- Power costs extra.
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "buoys").mkdir()
    for name, text in NOTES.items():
        (tmp_path / f"{name}.md").write_text(text)
    return tmp_path


@pytest.fixture
def embedded(monkeypatch):
    texts, embed = [], Embedder.embed
    monkeypatch.setattr(
        Embedder, "embed", lambda self, text: texts.append(text) or embed(self, text)
    )
    return texts


def names(passages):
    return [passage["file"].rpartition("/")[2] for passage in passages]


def vectors(folder):
    return folder.index.database.execute("SELECT count(*) FROM vectors").fetchone()[0]


def test_a_passage_is_found_without_a_word_in_common(runtime, files):
    found = Folder(runtime, files).find(RAM)
    assert (names(found["passages"])[0], found["by_words_alone"]) == ("memory.md", 0)


def test_words_are_searched_before_the_vectors_are_made_and_the_result_says_so(runtime, files):
    folder = Folder(runtime, files)
    folder.vector_seconds = 0
    result = folder.answer("Who sends the parcels?")
    assert (result["answer"], result["by_words_alone"]) == ("Dan Lind", pytest.approx(23 / 24))
    assert folder.search("parcels")[0]["by_words_alone"] == result["by_words_alone"]
    folder.refresh()
    assert folder.answer("Who sends the parcels?")["by_words_alone"] == 0


def test_vectors_are_made_only_for_what_changed_and_go_with_their_text(runtime, files, embedded):
    (files / "post.md").write_text("# A\n\nOne.\n\n# B\n\nTwo.")
    Folder(runtime, files).refresh()
    embedded.clear()
    (files / "post.md").write_text("# A\n\nOne.\n\n# B\n\nThree.")
    (files / "memory.md").unlink()
    (folder := Folder(runtime, files)).refresh()
    assert (embedded, vectors(folder)) == (["post > B\nB Three."], 24)
    assert "memory.md" not in names(folder.search(RAM))


def test_making_vectors_is_resumed(runtime, files, embedded, monkeypatch):
    monkeypatch.setattr(runtime, "threads", 1)
    with monkeypatch.context() as patch:
        embed = Embedder.embed
        patch.setattr(
            Embedder, "embed", lambda *given: embed(*given) if len(embedded) < 15 else exit()
        )
        with pytest.raises(SystemExit):
            Folder(runtime, files).refresh()
    embedded.clear()
    (folder := Folder(runtime, files)).refresh()
    assert (len(embedded), vectors(folder)) == (12, 24)


def test_a_server_makes_them_in_the_background(runtime, files):
    folder, deadline = Folder(runtime, files), time.monotonic() + 120
    with making_vectors(folder):
        while (found := folder.find(RAM))["by_words_alone"] and time.monotonic() < deadline:
            pass
    assert names(found["passages"])[0] == "memory.md"


@pytest.mark.parametrize(
    ("question", "spellings", "file"),
    [
        ("hoem directroy", {"hoem": "home", "directroy": "directory"}, "paths.md"),
        ("When are the tires changed?", {"tires": "tyres"}, "van.md"),
        ("When is rent for parcels due?", {}, "post.md"),
    ],
)
def test_a_word_that_the_folder_lacks_is_matched_to_a_near_one(
    runtime, files, question, spellings, file
):
    found = Folder(runtime, files).find(question)
    assert (found["near_spellings"], names(found["passages"])[0]) == (spellings, file)


def test_copies_count_once_and_a_version_that_differs_is_no_copy(runtime, files):
    question = "How much does a visiting boat pay?"
    (files / "a.md").write_text(PAGE.format(fee=12))
    folder = Folder(runtime, files)
    alone = folder.answer(question)
    page = MarkdownIt().render(PAGE.format(fee=12))
    (files / "a.html").write_text(page.replace("</h1>", "</h1><p>Added in 2020."))
    for number in range(40):
        (files / f"copy{number}.md").write_text(PAGE.format(fee=12))
    result = folder.answer(question)
    assert ["12 pounds" in passage["text"] for passage in result["passages"]].count(True) == 1
    assert len(result["passages"][0]["also_in"]) == 20
    assert result["score"] == pytest.approx(alone["score"], abs=0.15)
    (files / "old.md").write_text(PAGE.format(fee=9))
    assert "old.md" in names(folder.search(question))


def test_copies_that_are_cut_at_other_places_count_once(runtime, files):
    facts = [f"Berth {n} is {n + 7} metres long, and lies on the east quay." for n in range(7)]
    (files / "a.txt").write_text(" ".join(facts[:6]))
    (files / "b.txt").write_text(" ".join(facts[1:]))
    first, *others = Folder(runtime, files).search("How long is berth 3?")
    assert set(names([first, *first["also_in"]])) == {"a.txt", "b.txt"}
    assert not any("Berth" in other["text"] for other in others)


@pytest.mark.parametrize("under", ["buoys", "buoys/", "./buoys", "{}/buoys", "buoys/1*", "1?.md"])
def test_under_narrows_a_question(runtime, files, under):
    (files / "buoys-old.md").write_text("Buoy 12 is painted every 9 years.")
    passages = Folder(runtime, files).search("When is buoy 12 painted?", under=under.format(files))
    assert names(passages)[0] == "12.md"
    assert all("/buoys/" in passage["file"] for passage in passages)


def test_a_passage_is_read_with_its_neighbours_and_nothing_outside_the_index(runtime, files):
    (files / "post.md").write_text("".join(f"# {name}\n\nIt is {name}.\n\n" for name in "ABCDE"))
    (files / ".env").write_text("hidden")
    folder = Folder(runtime, files)
    assert [p["headings"] for p in folder.read(str(files / "post.md"), 11)] == [["B"], ["C"], ["D"]]
    for name in (files / ".env", files / "buoys/../.env", __file__):
        with pytest.raises(InputError, match="none of the documents"):
            folder.read(str(name))
