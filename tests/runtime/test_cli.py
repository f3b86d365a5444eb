import io
import json
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

from qanet_reader.cli import main
from tests.support import FIXTURES, QANET, ROOT, read_lines, write_pdf

QUESTIONS = FIXTURES / "questions.jsonl"


@pytest.fixture
def qanet(capsys):
    def run(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def test_both_commands_print_the_same_for_a_folder(qanet, allennlp):
    arguments = (
        "answer",
        "Who built the ferry?",
        FIXTURES / "handbook",
        "--model",
        "qanet-distilled",
    )
    assert qanet(*arguments) == allennlp(*arguments)
    assert "ferry.md:3: The ferry was built in 1926 by [Tern Shipyards]." in qanet(*arguments)


def test_a_named_pdf_is_read_whole(qanet, tmp_path):
    path = write_pdf(tmp_path / "a.pdf", ["A guide.", "Ida Marsh founded the museum."])
    assert "a.pdf, page 2: [Ida Marsh]" in qanet(
        "answer", "Who founded it?", "--always-answer", path
    )


def test_predict_writes_the_plugins_lines(qanet, allennlp, tmp_path):
    (source := tmp_path / "in.jsonl").write_text(QUESTIONS.read_text() + '{"id": 3}\nbroken\n')
    allennlp("predict", "qanet-distilled", source, "--output-file", tmp_path / "out", "--silent")
    ours, theirs = (
        map(json.loads, qanet("predict", source, "--model", "qanet-distilled").splitlines()),
        read_lines(tmp_path / "out"),
    )
    for line, expected in zip(ours, theirs, strict=True):
        assert list(line) == list(expected)
        for key in ("id", "answer", "start", "error"):
            assert line.get(key) == expected.get(key)


def test_a_pipe_is_answered_line_by_line():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([QANET, "predict"], **pipes) as process:
        print(QUESTIONS.read_text().splitlines()[0], file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["answer"] == "1781"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("answer", "Who?", "gone"), "gone: no such file"),
        (("answer", " ", "."), '"question" is empty'),
        (("answer", "Who?", ".", "-"), "Standard input"),
        (("predict", "in.jsonl", "--output-file", "in.jsonl"), "one of the inputs"),
        (("predict", "in.jsonl", "--threshold", "7"), "from 0 to 1"),
        (("serve", "--port", "99999"), "cannot listen"),
        (("answer", "Who?", ".", "--model", "qanet"), "qanet-verified, qanet-distilled"),
        (("search", "Who?", ".", "--under", "gone"), 'no document is under "gone"'),
        (("index",), "at least one"),
        (("mcp", "-"), "standard input is the assistant's"),
    ],
)
def test_an_error_is_one_line(qanet, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(QUESTIONS, "in.jsonl")
    with pytest.raises(SystemExit, match=f"qanet: error: .*{cause}"):
        qanet(*arguments)


def test_answering_imports_nothing_heavy():
    code = "import sys; from qanet_reader.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "answer", "When?", FIXTURES / "uranus.txt"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "onnxruntime" in loaded
    assert loaded.isdisjoint({"torch", "allennlp", "spacy", "transformers", "fastapi", "pypdfium2"})


def test_the_small_wheel_holds_the_model_and_the_page_and_no_plugin(tmp_path):
    source = shutil.copytree(ROOT / "runtime", tmp_path / "source")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    wanted = (
        "pretrained/qanet-distilled.onnx",
        "server/page/page.js",
        "documents/formats/pdf.py",
        "pretrained/qanet-verified.onnx",
        "pretrained/embedder.onnx",
    )
    assert {f"qanet_reader/{name}" for name in wanted} <= set(names)
    assert all(name.startswith("qanet_reader") for name in names)


def test_search_prints_passages_and_indexes_are_listed_and_cleared(qanet, tmp_path, monkeypatch):
    monkeypatch.setenv("QANET_CACHE", str(tmp_path))
    arguments = ("search", "ticket price", FIXTURES / "handbook", "--top-k", 1)
    (passage,) = json.loads(qanet(*arguments, "--json"))
    assert "9 pounds" in passage["text"]
    assert f"ferry.md:{passage['line']}" in qanet(*arguments)
    assert "ferry.md" not in qanet(*arguments, "--exclude", "*.md")
    assert qanet("indexes").count(f"MiB  {FIXTURES / 'handbook'}") == 2
    qanet("indexes", "--clear")
    assert list((tmp_path / "indexes").iterdir()) == []


def test_control_characters_in_names_and_text_do_not_reach_the_terminal(tmp_path, capsys):
    (tmp_path / "a\x1b]0;x\a.pdf").write_text("broken")
    (tmp_path / "b\x1b[2J.md").write_text("# Tide \x9b\n\nIda Marsh\x07 founded the museum.\x1b")
    main(["answer", "Who founded the museum?", str(tmp_path), "--verbose"])
    printed = "".join(capsys.readouterr())
    assert "Ida Marsh" in printed
    assert "PDF file cannot be read" in printed
    assert printed.replace("\n", "").isprintable()


def test_empty_standard_input_is_an_error(qanet, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\n")))
    with pytest.raises(SystemExit, match="standard input: it is empty"):
        qanet("answer", "Who?")


def test_it_gives_its_version(qanet, capsys):
    with pytest.raises(SystemExit, match="0"):
        qanet("--version")
    assert capsys.readouterr().out == f"qanet {metadata.version('qanet-plugin')}\n"


def test_a_closed_pipe_is_no_error():
    command = [QANET, "answer", "When?", FIXTURES / "uranus.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_guess_comes_after_the_passages(qanet, monkeypatch):
    arguments = ("answer", "Who designed the lighthouse?", FIXTURES / "handbook")
    assert qanet(*arguments).startswith("Oskar Venn\n")
    monkeypatch.setattr("qanet_reader.documents.results._SURE_CHANCE", 1)
    lead, guess = qanet(*arguments).split("The best guess:\n")
    assert lead.startswith("No sure answer.\nThese passages may help:")
    assert guess.startswith("Oskar Venn\n")


def test_a_question_says_what_lacks_vectors_until_index_has_made_them(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("qanet_reader.documents.folder._VECTOR_SECONDS", 0)
    for number in range(4):
        (tmp_path / f"{number}.txt").write_text("The buoy is red." if number else "It is a ferry.")
    main(["search", "ferry", str(tmp_path)])
    assert "75% of the text was searched by words alone" in capsys.readouterr().err
    main(["index", str(tmp_path)])
    main(["search", "frery", str(tmp_path)])
    assert capsys.readouterr().err == 'Searched for "ferry" for "frery".\n'
