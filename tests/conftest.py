import logging
import os
import shutil
import sys

import pytest
import torch

# Without a GPU, Triton's kernels run in its interpreter. It reads this when it is imported.
os.environ.update({} if torch.cuda.is_available() else {"TRITON_INTERPRET": "1"})

from allennlp.commands import main
from hypothesis import settings
from transformers import BertForQuestionAnswering

import qanet_reader
from benchmarks.run import peer_environment
from qanet_plugin import Reader
from qanet_plugin.acceleration.cpu import library
from tests.support import (
    FIXTURES,
    TINY_ARCHIVE,
    fixture_words,
    train,
    write_transformer,
    write_vectors,
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    write_vectors(folder / "vectors.txt", ["zebra", "giraffe", *fixture_words()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SQUAD_DIR", str(FIXTURES))
        patch.setenv("WORD_VECTORS", str(folder / "vectors.txt"))
        patch.setenv("QANET_CACHE", str(folder / "cache"))
        patch.setenv("NLTK_DATA", peer_environment(folder)["NLTK_DATA"])
        yield


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Seeds torch, and undoes what AllenNLP's commands do to logging."""
    torch.manual_seed(0)
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", root.handlers[:])
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    yield
    root.handlers.clear()
    root.setLevel(logging.WARNING)
    for name in ("allennlp", "qanet_plugin", "qanet_plugin.acceleration"):
        logging.getLogger(name).setLevel(logging.NOTSET)
    logging.getLogger("allennlp.common.params").disabled = False


@pytest.fixture(params=["kernels", "plain"])
def backend(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setenv("QANET_KERNELS", "0")
    elif library.load() is None:
        pytest.skip("no C++ compiler")


@pytest.fixture
def allennlp(monkeypatch, capsys):
    """Runs a command line in this process, and returns what it printed."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["allennlp", *map(str, arguments)])
        with monkeypatch.context() as patch:  # `train` would leave its log on standard output.
            patch.setattr(logging.root, "handlers", logging.root.handlers[:])
            main(prog="allennlp")
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The archive of a toy-sized config, trained once for all tests."""
    archives = {}

    def archive(name):
        if name not in archives:
            archives[name] = train(name, tmp_path_factory.mktemp(name))
        return archives[name]

    return archive


@pytest.fixture
def transformer(tmp_path):
    """The folder of a tiny BERT with random weights."""
    return str(write_transformer(tmp_path / "bert"))


@pytest.fixture(scope="session")
def reader():
    """A model that has memorised the fixture's training questions."""
    return Reader.load(TINY_ARCHIVE)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def extractive(tmp_path_factory):
    """The folder of a tiny Hugging Face reader with random weights."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("extractive")
    return str(write_transformer(folder, BertForQuestionAnswering, max_position_embeddings=98))


@pytest.fixture(scope="session")
def runtime():
    return qanet_reader.Reader.load()
