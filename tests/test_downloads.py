"""Downloads, from a server on this machine."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
from allennlp.common import file_utils
from huggingface_hub import file_download

from qanet_plugin import InputError
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.formats.vectors import load_vectors
from qanet_plugin.storage import downloads
from qanet_plugin.storage.locations import local_path
from tests.support import DEV, TINY_ARCHIVE, TRAIN, train

LOGIN = b"<!DOCTYPE html><title>Sign in</title>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path, b"half")
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.ranges.append(first)
        status = (206 if first else 200) if self.path in self.server.files else 503
        self.send_response(status)
        self.send_header("Content-Length", len(content) - first)
        if status == 206:
            self.send_header("Content-Range", f"bytes {first}-{len(content) - 1}/{len(content)}")
        self.send_header("ETag", "1")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[first : self.server.cut_at])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(file_utils, "CACHE_DIRECTORY", str(tmp_path / "cache"))
    monkeypatch.setattr(file_download.constants, "DOWNLOAD_CHUNK_SIZE", 100)
    monkeypatch.setattr(file_download, "time", mock.Mock())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.asked, server.ranges, server.cut_at = {}, [], [], None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_run_asks_once_for_each_file_and_recovers_with_the_server_down(
    server, tmp_path, monkeypatch
):
    server.files = {f"/{path.name}": path.read_bytes() for path in (TRAIN, DEV)}
    monkeypatch.setenv("SQUAD_DIR", server.url)
    train("bidaf", tmp_path / "run")
    server.files = {}
    train("bidaf", tmp_path / "run", recover=True)
    assert server.asked == ["/train-v2.0.json", "/dev-v2.0.json"]


@pytest.mark.parametrize("fault", ["/busy.zip", "/login.zip", "/cut.zip"])
def test_a_failed_download_leaves_nothing_and_the_mirror_is_tried(
    server, monkeypatch, capsys, fault
):
    packed, url = io.BytesIO(), server.url + fault
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("glove.txt", "a 1 2\n")
    server.files = {"/mirror.zip": packed.getvalue(), "/login.zip": LOGIN}
    server.files["/cut.zip"] = packed.getvalue()[:-9]
    with pytest.raises(InputError, match="the download failed"):
        local_path(url)
    monkeypatch.setitem(downloads.MIRRORS, url, [f"{server.url}/mirror.zip"])
    assert load_vectors(url, ["a"], 2)[0].tolist() == [[1, 2]]
    assert server.asked == [fault, fault, "/mirror.zip"]
    assert "mirror.zip: 100%" in capsys.readouterr().err


def test_a_cut_download_carries_on_where_it_stopped(server):
    server.files, server.cut_at = {"/dev.json": DEV.read_bytes()}, 1000
    with pytest.raises(InputError, match="the download failed"):
        local_path(f"{server.url}/dev.json")
    server.cut_at = None
    assert local_path(f"{server.url}/dev.json").read_bytes() == DEV.read_bytes()
    assert (server.ranges[0], set(server.ranges[1:])) == (0, {1000})


def test_a_cached_login_page_is_replaced_and_another_bad_file_is_named(server):
    server.files = {"/dev.json": LOGIN, "/other.json": b"{}"}
    file_utils.cached_path(f"{server.url}/dev.json")
    server.files["/dev.json"] = DEV.read_bytes()
    assert read_examples(f"{server.url}/dev.json") == read_examples(DEV)
    with pytest.raises(InputError, match=f"cached as {local_path(f'{server.url}/other.json')}"):
        read_examples(f"{server.url}/other.json")


def test_what_allennlp_has_cached_is_not_downloaded_again(server):
    server.files = {"/a": b"text"}
    file_utils.cached_path(f"{server.url}/a")
    server.asked.clear()
    assert (local_path(f"{server.url}/a").read_text(), server.asked) == ("text", [])


def test_an_archive_is_fetched_once_by_its_url(server, allennlp):
    server.files = {"/model.tar.gz": TINY_ARCHIVE.read_bytes()}
    first = allennlp("evaluate", f"{server.url}/model.tar.gz", DEV)
    server.asked.clear()
    assert (allennlp("evaluate", f"{server.url}/model.tar.gz", DEV), server.asked) == (first, [])
