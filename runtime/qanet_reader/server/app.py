"""The routes."""

import asyncio
import difflib
import json
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from qanet_reader.api import BaseReader
from qanet_reader.documents.folder import Folder
from qanet_reader.errors import InputError
from qanet_reader.files.streams import decode
from qanet_reader.lines import id_of, load_line
from qanet_reader.server.guard import SameSiteOnly
from qanet_reader.server.schema import ANSWER, ANSWER_KEYS, SEARCH, SEARCH_KEYS
from qanet_reader.text.records import Record
from qanet_reader.text.requests import CONTEXT_KEYS, parse_request
from qanet_reader.threads import cancellation

MAX_REQUEST_BYTES = 2**21
_PAGE = Path(__file__).parent / "page"
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def make_app(reader: BaseReader, folder: Folder | None, hosts: list[str]) -> FastAPI:
    # The framework's own pages would load their scripts from elsewhere.
    app = FastAPI(
        title="qanet",
        version="1",
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(SameSiteOnly, hosts=hosts)

    @app.post("/answer", openapi_extra=ANSWER)
    async def answer(request: Request) -> Response:
        """Answer from the request's context, or with none from the server's documents."""
        return await _handled(request, partial(_answer, reader, folder))

    @app.post("/search", openapi_extra=SEARCH)
    async def search(request: Request) -> Response:
        """The passages of the server's documents that bear on a question."""
        return await _handled(request, partial(_search, folder))

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """`documents` says whether a question may come without a context."""
        return {"status": "ok", "documents": folder is not None}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        html = (_PAGE / "index.html").read_bytes()
        return Response(html, media_type="text/html", headers={"Content-Security-Policy": _POLICY})

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app


async def _handled(request: Request, respond: Callable[[Any], Any]) -> Response:
    """The work runs in a thread, and stops when the client leaves or the server does."""
    try:
        body = await _body(request)
    except (ClientDisconnect, asyncio.CancelledError):
        return Response(status_code=400)
    if body is None:
        cause = f"the request passes the limit of {MAX_REQUEST_BYTES:,} bytes."
        return _json({"id": None, "error": cause}, 413)
    cancellation.set(unwanted := threading.Event())
    work = asyncio.ensure_future(run_in_threadpool(_response, body, respond))
    leaving = asyncio.ensure_future(request.receive())  # After the body, only that can come.
    try:
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        unwanted.set()
        leaving.cancel()
    return await work


async def _body(request: Request) -> bytes | None:
    """None if it is too long."""
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if max(len(body), int(request.headers.get("content-length", 0))) > MAX_REQUEST_BYTES:
            return None
    return bytes(body)


def _response(body: bytes, respond: Callable[[Any], Any]) -> Response:
    named: dict[str, Any] = {"id": None}
    try:
        request = load_line(decode(body, "the request"))
        named["id"] = id_of(request)
        result = respond(Record(request).fields)
        return _json(named | result if isinstance(result, dict) else result)
    except InputError as error:
        return _json(named | {"error": str(error)}, 400)
    except OSError as error:
        return _json(named | {"error": str(error)}, 503)
    except CancelledError:
        return Response(status_code=503)


def _answer(reader: BaseReader, folder: Folder | None, request: dict[str, Any]) -> dict[str, Any]:
    _check_keys(request, [*ANSWER_KEYS, *CONTEXT_KEYS])
    under = Record(request).optional("under", str)
    if not folder or any(request.get(key) is not None for key in CONTEXT_KEYS):
        if under is not None:
            raise InputError('"under" takes no "context", and needs a server with documents.')
        (prediction,) = reader.pipeline.answer([parse_request(request)])
        return prediction.to_json(with_context_index=request.get("contexts") is not None)
    asked = parse_request(request | {"context": ""})
    for key in filter(request.get, ("attention", "heading")):
        raise InputError(f'"{key}" needs a "context".')
    return folder.answer(
        asked.question,
        top_k=asked.top_k,
        always_answer=asked.always_answer,
        distinct=asked.distinct,
        under=under,
    )


def _search(folder: Folder | None, request: dict[str, Any]) -> list[dict[str, Any]]:
    if not folder or any(request.get(key) is not None for key in CONTEXT_KEYS):
        raise InputError(
            'a search takes no "context", and needs a server that was given documents.'
        )
    _check_keys(request, SEARCH_KEYS)
    record = Record(request)
    return folder.search(
        record.required("question", str),
        top_k=record.optional("top_k", int, default=3),
        under=record.optional("under", str),
    )


def _check_keys(request: dict[str, Any], known: list[str]) -> None:
    for key in (key[:100] for key in request if key not in known):
        near = difflib.get_close_matches(key, known, 1)
        hint = f'Did you mean "{near[0]}"?' if near else f"Known: {', '.join(sorted({*known}))}."
        raise InputError(f'the key "{key}" is unknown. {hint}')


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, because a user's text may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, media_type="application/json")
