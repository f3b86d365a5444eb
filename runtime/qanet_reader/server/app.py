"""The routes."""

import json
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from qanet_reader.api import BaseReader
from qanet_reader.documents.folder import Folder
from qanet_reader.errors import InputError
from qanet_reader.files.streams import decode
from qanet_reader.lines import id_of, load_line
from qanet_reader.server.schema import ANSWER
from qanet_reader.text.requests import CONTEXT_KEYS, parse_request

MAX_REQUEST_BYTES = 2**21
_PAGE = Path(__file__).parent / "page"
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def make_app(reader: BaseReader, folder: Folder | None, hosts: list[str]) -> FastAPI:
    # The framework's own pages would load their scripts from elsewhere.
    app = FastAPI(title="qanet", version="1", docs_url=None, redoc_url=None)
    # Another site could otherwise point its own name at this machine, and read the answers.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)

    @app.post("/answer", openapi_extra=ANSWER)
    async def answer(request: Request) -> Response:
        """Answer from the request's context, or with none from the server's documents."""
        try:
            body = await _body(request)
        except ClientDisconnect:
            return Response(status_code=400)
        if body is None:
            cause = f"the request passes the limit of {MAX_REQUEST_BYTES:,} bytes."
            return _json({"id": None, "error": cause}, 413)
        return await run_in_threadpool(_respond, body, reader, folder)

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


async def _body(request: Request) -> bytes | None:
    """None if it is too long."""
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if max(len(body), int(request.headers.get("content-length", 0))) > MAX_REQUEST_BYTES:
            return None
    return bytes(body)


def _respond(body: bytes, reader: BaseReader, folder: Folder | None) -> Response:
    result: dict[str, Any] = {"id": None}
    try:
        request = load_line(decode(body, "the request"))
        result["id"] = id_of(request)
        has_text = not isinstance(request, dict) or any(
            request.get(k) is not None for k in CONTEXT_KEYS
        )
        if has_text or not folder:
            prediction = reader.pipeline.answer([parse_request(request)])[0]
            several = request.get("contexts") is not None
            return _json(result | prediction.to_json(with_context_index=several))
        asked = parse_request(request | {"context": ""})
        if asked.attention:
            raise InputError('"attention" needs a "context".')
        options = {"always_answer": asked.always_answer, "distinct": asked.distinct}
        return _json(result | folder.answer(asked.question, top_k=asked.top_k, **options))  # type: ignore[arg-type]
    except InputError as error:
        return _json(result | {"error": str(error)}, 400)
    except OSError as error:
        return _json(result | {"error": str(error)}, 503)


def _json(content: dict[str, Any], status: int = 200) -> Response:
    """In ASCII, because a user's text may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, media_type="application/json")
