"""An application that takes 10 ms over each event and notes its key in the file $HANDLED, for WSGI and for ASGI."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

Message = dict[str, Any]


def note(key: str) -> None:
    with Path(os.environ["HANDLED"]).open("a") as handled:
        handled.write(f"{key}\n")


def wsgi(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    if not environ["wsgi.input"].read():
        raise ValueError("the body is missing")
    time.sleep(0.01)
    note(environ["HTTP_HOOKBOX_KEY"])
    start_response("200 OK", [("Content-Length", "0")])
    return []


async def asgi(
    scope: Message,
    receive: Callable[[], Awaitable[Message]],
    send: Callable[[Message], Awaitable[None]],
) -> None:
    if not (await receive()).get("body"):
        raise ValueError("the body is missing")
    await asyncio.sleep(0.01)
    note(dict(scope["headers"])[b"hookbox-key"].decode())
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
