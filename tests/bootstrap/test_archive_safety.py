import io
import pickle
import tarfile
import tempfile
from pathlib import Path

import pytest
import torch

from qanet_bootstrap.archives import ArchiveError
from qanet_plugin import Reader
from tests.support import TINY_ARCHIVE, TRAIN


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


def with_member(path, name, content=b"", **attributes):
    with tarfile.open(TINY_ARCHIVE) as source, tarfile.open(path, "w:gz") as target:
        for member in source:
            target.addfile(member, source.extractfile(member))
        extra = tarfile.TarInfo(name)
        for key, value in {"size": len(content), **attributes}.items():
            setattr(extra, key, value)
        target.addfile(extra, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("../../escaped", {}),
        ("vocabulary/.lock", {"type": tarfile.SYMTYPE, "linkname": "../../../escaped"}),
        ("link", {"type": tarfile.LNKTYPE, "linkname": "../../escaped"}),
    ],
)
def test_an_archive_cannot_write_outside_its_folder(
    tmp_path, temporary, allennlp, name, attributes
):
    archive = with_member(tmp_path / "bad.tar.gz", name, **attributes)
    with pytest.raises(ArchiveError, match="unsafe"):
        Reader.load(archive)
    with pytest.raises(SystemExit, match="unsafe"):
        allennlp("evaluate", archive, TRAIN)
    assert sorted(tmp_path.rglob("*")) == [archive, temporary]


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_only_tensors_are_unpickled(tmp_path, allennlp):
    weights = io.BytesIO()
    torch.save({"weight": TouchesAFile(tmp_path / "ran")}, weights)
    archive = with_member(tmp_path / "bad.tar.gz", "weights.th", weights.getvalue())
    with pytest.raises(pickle.UnpicklingError):
        Reader.load(archive)
    with pytest.raises(SystemExit, match="holds more than tensors"):
        allennlp("squad-tune", archive, TRAIN, "--output-file", tmp_path / "new")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("keep", [0, 5, 1000, 100_000, -4])
def test_a_cut_off_archive_gets_a_clear_error(tmp_path, temporary, keep):
    (tmp_path / "cut.tar.gz").write_bytes(TINY_ARCHIVE.read_bytes()[:keep])
    with pytest.raises(ArchiveError, match=r"cut\.tar\.gz: this archive is cut off"):
        Reader.load(tmp_path / "cut.tar.gz")
    assert not list(temporary.iterdir())
