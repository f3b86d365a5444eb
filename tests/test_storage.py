import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from qanet_plugin.storage.weights import save_tensors
from qanet_reader.files.writing import atomic_write


def write(path, text):
    with atomic_write(path) as partial:
        partial.write_text(text)


def test_a_link_stays_a_link_and_its_file_keeps_its_mode(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def test_a_fifo_is_written_to(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "fifo").read_text)
        write(tmp_path / "fifo", "new")
    assert (received.result(), (tmp_path / "fifo").is_fifo()) == ("new", True)


@pytest.mark.slow
def test_standard_output_goes_on_where_it_is_even_in_a_file(tmp_path):
    code = "from tests.test_storage import write; print(1); write('/dev/stdout', '2'); print(3)"
    with (tmp_path / "out").open("w") as output:
        subprocess.run([sys.executable, "-c", code], stdout=output, check=True)
    assert (tmp_path / "out").read_text() == "1\n23\n"


def test_a_full_disk_is_named_with_the_file(tmp_path, monkeypatch):
    with pytest.raises(OSError, match=r"No space left.*/dev/full"):
        write("/dev/full", "new")
    save = torch.save
    monkeypatch.setattr(torch, "save", lambda state, _: save(state, "/dev/full"))
    with pytest.raises(OSError, match=r"disk full.*best\.th"):
        save_tensors(torch.zeros(10**5), tmp_path / "best.th")
    assert not list(tmp_path.iterdir())
