"""Each file stands for a kind of fault that users meet."""

import re
import shutil
from pathlib import Path

import pytest

from qanet_plugin.metrics.answer_scores import exact_and_f1
from qanet_reader import Folder
from tests.support import FIXTURES, read_lines

FOLDER = FIXTURES / "documents"


@pytest.mark.parametrize("case", read_lines(FOLDER / "cases.jsonl"), ids=lambda case: case["kind"])
def test_a_file_gives_its_answer_when_named_and_in_its_folder(runtime, case, tmp_path):
    paths = [FOLDER / case["file"]]
    if paths[0].is_file():
        shutil.copy(paths[0], tmp_path)
        paths.append(tmp_path)
    for path in paths:
        result = Folder(runtime, path).answer(case["question"])
        if case["kind"] != "code-block":
            assert exact_and_f1(result["answer"], [case["answer"], *case.get("also_right", [])])[0]
        assert not case["answer"] or case["answer"] in " ".join(
            result["passages"][0]["text"].split()
        )
        assert "line" not in case or result["line"] == case["line"]
        if result["line"]:
            lines = Path(result["file"]).read_bytes().splitlines()
            assert (
                re.search(r"[A-Za-z0-9]+", result["answer"])[0].encode()
                in lines[result["line"] - 1]
            )


def test_a_number_is_not_taken_from_the_next_column(runtime, tmp_path):
    buses = {"Red": (3, 17, 52), "Harbour": (9, 24, 70), "Night": (1, 31, 44)}
    rows = [",".join(map(str, (name, *numbers))) for name, numbers in buses.items()]
    (tmp_path / "buses.csv").write_text("\n".join(["Bus,Platform,Stops,Passengers", *rows]))
    questions = (
        "How many stops does the {} bus make?",
        "How many passengers does the {} bus carry?",
    )
    folder = Folder(runtime, tmp_path)
    for name, (_, *numbers) in buses.items():
        found = [folder.answer(question.format(name))["answer"] for question in questions]
        assert found == list(map(str, numbers))
