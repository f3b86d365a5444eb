import runpy
import subprocess
import sys

import pytest

from tests.support import FIXTURES, ROOT, read_lines, write_lines


def test_the_pandas_example_fills_a_column():
    table = runpy.run_path(ROOT / "examples/with_pandas.py")["table"]
    assert table["built"].fillna("").tolist() == ["1926", "", ""]


def test_the_langchain_example_retrieves_passages_with_their_places():
    example = runpy.run_path(ROOT / "examples/with_langchain.py")
    retriever = example["FolderRetriever"](folder=example["folder"], top_k=1)
    (found,), nothing = retriever.batch(["What does a ticket cost?", "Who wrote Hamlet?"])
    assert ("9 pounds" in found.page_content, nothing) == (True, [])
    assert found.metadata["file"].endswith("ferry.md")


@pytest.mark.slow
def test_the_dask_example_answers_a_file_in_order(tmp_path):
    lines = [
        line | {"id": n} for n, line in enumerate(read_lines(FIXTURES / "questions.jsonl") * 3)
    ]
    files = [write_lines(tmp_path / "in", lines), tmp_path / "out"]
    subprocess.run([sys.executable, ROOT / "examples/with_dask.py", *files], check=True)
    assert [(line["id"], line["answer"]) for line in read_lines(files[1])] == list(
        enumerate(["1781", ""] * 3)
    )
