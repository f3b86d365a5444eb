import asyncio
import json
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import requests

from qanet_reader.exported.model_file import Graph
from qanet_reader.server.app import make_app
from tests.support import FIXTURES, QANET, URANUS, write_pdf

MARKUP = '<img src=x onerror="window.hacked=1">'
DESIGNER = "Who designed the lighthouse?"
ASKED = {"id": 7, "question": "When was Uranus discovered?", "context": URANUS}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    files = shutil.copytree(FIXTURES / "handbook", tmp_path_factory.mktemp("served") / "files")
    (files / "<b>.txt").write_text(f"{MARKUP} The harbour museum was founded by Ida Marsh.")
    pages = ["The quay was once leased to Ann Reed.", "Since 1990 the quay is owned by Ann Reed."]
    write_pdf(
        files / "quay.pdf", ["The quay is long and old, and many boats tie up there.", *pages]
    )
    command = "tidectl purge " + " ".join(f"--without-{n}-old-items" for n in range(40))
    for name in ("a.md", "b.md"):
        (files / name).write_text(f"# Purging\n\nTo purge the cache, run:\n\n    {command}\n")
    (files / "cut.pdf").write_text("%PDF-1.4")
    subprocess.run([QANET, "index", files], check=True)
    command = [QANET, "serve", files, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[-1]
        server.terminate()


def call(address, path="/answer", method="POST", **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request(method, address + path, timeout=120, **options)


def test_it_listens_on_loopback_and_describes_itself(address):
    assert address.startswith("http://127.0.0.1:")
    assert call(address, "/health", "GET").json() == {"status": "ok", "documents": True}
    route = call(address, "/openapi.json", "GET").json()["paths"]["/answer"]["post"]
    assert route["operationId"] == "answer"
    described = route["responses"]["200"]["content"]["application/json"]["schema"]["properties"]
    assert (
        call(address, json={"question": "Who built the ferry?"}).json().keys() <= described.keys()
    )


def test_a_line_with_a_context_gets_predicts_result(address, runtime):
    expected = runtime.answer(ASKED["question"], URANUS).to_json()
    assert call(address, json=ASKED).json() == {"id": 7, **expected}


def test_32_clients_get_the_answers_that_they_get_alone(address):
    asked = [ASKED, *({"question": q} for q in ("Who built the ferry?", "How tall is it?", "Why"))]
    alone = [call(address, json=request).json() for request in asked]
    with ThreadPoolExecutor(32) as pool:
        together = pool.map(lambda request: call(address, json=request).json(), asked * 8)
        assert list(together) == alone * 8


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "broken JSON"),
        (b"[]", 400, "must be an object"),
        (b"[" * 10**5, 400, "broken JSON"),
        (b"\xff", 400, "not UTF-8"),
        (b'{"context": "x"}', 400, '"question" is missing'),
        (b'{"question": "Who?", "top_k": 0}', 400, '"top_k" must be'),
        (b'{"question": "Who?", "attention": true}', 400, "needs a"),
        (b" " * (2**21 + 1), 413, "limit"),
        (b'{"question": "Who?", "topk": 2}', 400, 'Did you mean "top_k"?'),
        (b'{"question": "Who?", "context": "x", "under": "a"}', 400, 'takes no "context"'),
    ],
    ids=range(10),
)
def test_bad_input_gets_its_cause(address, body, status, cause):
    for data in (body, iter([body])):  # With its length, and without.
        response = call(address, data=data)
        assert (response.status_code, cause in response.json()["error"]) == (status, True)


def test_another_host_name_is_refused(address):
    assert call(address, json=ASKED, headers={"Host": "other.example"}).status_code == 400
    assert call(address, json=ASKED, headers={"Host": "localhost:1"}).status_code == 200


def test_a_request_cannot_name_a_file(address):
    path = str(FIXTURES / "uranus.txt")
    asked = {"question": ASKED["question"]}
    assert "1781" not in call(address, json=asked | {"context": path}).text
    for key in ("file", "under"):
        assert call(address, json=asked | {key: path}).status_code == 400
    assert call(address, "/page/%2e%2e/app.py", "GET").status_code == 404


@pytest.fixture
def page(browser, address):
    page, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url.startswith(address) or problems.append(sent.url))
    page.goto(address)
    page.wait_for_selector("#sources")
    yield page
    assert problems == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def ask(page, question):
    page.fill("#question", question)
    with page.expect_response("**/answer"):
        page.keyboard.press("Enter")
    page.wait_for_selector("#answer:not(:empty)")
    return page.inner_text("#answer")


def test_the_page_asks_the_folder_by_keyboard_and_documents_stay_text(page):
    assert ask(page, "Who founded the harbour museum?") == page.inner_text("mark") == "Ida Marsh"
    assert MARKUP in page.inner_text("blockquote")
    assert page.inner_text("figcaption").endswith("<b>.txt, line 1")
    assert page.locator("img, b").count() == 0
    page.click("#skipped summary")
    assert "cut.pdf: this PDF file cannot be read" in page.inner_text("#skipped")
    assert ask(page, "Who painted the lighthouse in 1990?") == "No answer"
    assert ("Oskar Venn" in page.inner_text("blockquote"), page.locator("mark").count()) == (
        True,
        0,
    )


def test_the_page_marks_the_chosen_words_and_names_their_page(page):
    assert ask(page, "Who has owned the quay since 1990?") == "Ann Reed"
    assert page.inner_text("figcaption").endswith("quay.pdf, page 3")
    assert page.evaluate("document.querySelector('mark').previousSibling.data").endswith(
        "owned by "
    )
    assert ask(page, DESIGNER) == "Oskar Venn"
    assert page.locator("h3 >> nth=0").inner_text() == "Where it says so"
    assert page.locator("h3 + figure").count() == min(2, page.locator("figure").count())


def test_on_a_phone_a_command_is_whole_and_its_card_says_each_thing_once(page):
    assert ask(page, "How do I purge the cahce?").startswith("tidectl purge --without-0")
    assert "\u201ccache\u201d for \u201ccahce\u201d" in page.inner_text("#detail")
    card = page.locator("figure").first
    assert (card.inner_text().count("Purging"), "Also in" in card.inner_text()) == (1, True)
    assert card.locator("blockquote").evaluate("q => q.scrollHeight - q.clientHeight") <= 1
    heights = card.locator(".word").evaluate_all("words => words.map(w => w.offsetHeight)")
    assert (len(heights), len(set(heights))) == (40, 1)


def test_a_guess_does_not_look_like_an_answer(page, address):
    result = call(address, json={"question": DESIGNER}).json() | {"is_sure": False}
    page.route("**/answer", lambda route: route.fulfill(json=result))
    assert (ask(page, DESIGNER), page.inner_text("h3")) == (
        "No sure answer",
        "These passages may help",
    )
    assert (page.inner_text(".guess mark"), "%" in page.inner_text("#verdict")) == (
        "Oskar Venn",
        False,
    )


def test_a_new_question_clears_the_answer_and_a_silent_server_gives_a_message(page):
    ask(page, "Who founded the harbour museum?")
    page.route("**/answer", lambda route: None)
    page.clock.install()
    page.keyboard.press("Enter")
    assert (page.inner_text("#answer"), page.locator("figure").count()) == ("", 0)
    page.clock.fast_forward(121_000)
    page.wait_for_selector("text=The server does not answer")


def test_the_page_reads_a_pasted_passage_and_scrolls_to_the_answer(page):
    page.check("[value=passage]")
    page.fill("#passage", f"\U0001f600\U0001f600 {URANUS}")
    page.set_viewport_size({"width": 360, "height": 400})
    assert ask(page, ASKED["question"]) == page.inner_text("mark") == "1781"
    assert 0 <= page.locator("#answer").bounding_box()["y"] < 200
    assert ask(page, "When was Pluto discovered?") == "No answer"
    assert ask(page, " ") == "That did not work"


def test_another_sites_page_is_refused(address):
    statuses = [
        call(address, json=ASKED, headers={"Origin": o}).status_code
        for o in (address, "https://other.example", "null")
    ]
    assert statuses == [200, 403, 403]


def test_a_search_gives_a_list_of_passages(address):
    (passage,) = call(address, "/search", json={"question": "ticket price", "top_k": 1}).json()
    assert "9 pounds" in passage["text"]
    assert call(address, "/search", json=ASKED).status_code == 400


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_missing_folder_is_named_and_sigterm_ends_it_with_half_a_request(host, tmp_path):
    try:
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
    except OSError:
        pytest.skip("no IPv6")
    (files := tmp_path / "files").mkdir()
    command = [QANET, "serve", files, "--port", "0", "--host", host, "--model", "qanet-distilled"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().split()[-1]
        with socket.create_connection((host, int(address.rpartition(":")[2]))) as client:
            client.sendall(
                b"POST /answer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
            )
            files.rmdir()
            response = call(address, json={"question": "Who?"})
            server.terminate()
            server.wait(60)
    assert (response.status_code, "files: this file or folder is gone" in response.text) == (
        503,
        True,
    )


def test_work_stops_when_the_client_leaves(runtime, monkeypatch):
    passes, has_begun, run = [], threading.Event(), Graph.run
    monkeypatch.setattr(Graph, "run", lambda *given: passes.append(has_begun.set()) or run(*given))
    body = json.dumps(ASKED | {"context": " ".join(f"{n} {URANUS}" for n in range(2000))}).encode()
    messages = [{"type": "http.request", "body": body}]

    async def receive():
        if messages:
            return messages.pop()
        await asyncio.to_thread(has_begun.wait)
        return {"type": "http.disconnect"}

    scope = {
        "type": "http",
        "method": "POST",
        "path": "/answer",
        "headers": [],
        "query_string": b"",
    }
    handling = make_app(runtime, None, ["*"])(scope, receive, mock.AsyncMock())
    with ThreadPoolExecutor() as pool:  # The browser's driver may have a loop in this thread.
        pool.submit(asyncio.run, handling).result()
    assert 0 < len(passes) < 30  # The whole text takes over 100.
