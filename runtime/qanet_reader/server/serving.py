"""Starts the server."""

import ipaddress
import socket
import sys
from contextlib import nullcontext

import uvicorn

from qanet_reader.api import BaseReader
from qanet_reader.documents.folder import Folder
from qanet_reader.errors import InputError
from qanet_reader.server.app import make_app
from qanet_reader.server.background import making_vectors


def serve(reader: BaseReader, folder: Folder | None, host: str, port: int) -> None:
    host = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        raise InputError(f"{host}, port {port}: the server cannot listen there: {error}.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        skipped = folder.left_out(progress=True)["skipped"] if folder else {}
        for kind, count in sorted(skipped.items()):
            print(f"Skipped: {count} {kind}.", file=sys.stderr)
        name = f"[{address}]" if ":" in address else address
        hosts = ["localhost", "127.0.0.1", "::1", address, host.lower()]
        if not ipaddress.ip_address(address).is_loopback:
            hosts = ["*"]
            print("There is no login: whoever reaches this port can ask.", file=sys.stderr)
        print(f"Serving on http://{name}:{port}", flush=True)
        app = make_app(reader, folder, hosts)
        # Otherwise it would wait for ever for a client that has sent half of a request.
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)
        with making_vectors(folder) if folder else nullcontext():
            uvicorn.Server(config).run([listener])
