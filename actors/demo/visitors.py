"""Says who is asking, by a cookie that this server signed. Put your own login here.

Browsers share cookies between the ports of a host, so two demos must not use one name. Each names
its cookie after its secret. The plain name is accepted too, for clients that keep only that one,
and is set unless it is taken.
"""

import hmac
import json
import secrets
from base64 import b64decode, b64encode
from contextlib import suppress

from itsdangerous import BadSignature, TimestampSigner
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PLAIN_NAME = "actors_demo"
MAX_AGE = 14 * 24 * 60 * 60


def owner(request: Request) -> str:
    return str(request.state.owner)


class Visitors:
    """Middleware that gives each request an owner."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._signer = TimestampSigner(secret)
        self._name = f"{PLAIN_NAME}_{hmac.digest(secret.encode(), b'name', 'sha256').hex()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/static/"):
            await self._app(scope, receive, send)
            return

        request = Request(scope)
        is_cross_site = request.headers.get("sec-fetch-site") == "cross-site"
        if is_cross_site and request.method not in ("GET", "HEAD"):
            refusal = {"error": "Forbidden", "detail": "another site may not make changes"}
            await JSONResponse(refusal, 403)(scope, receive, send)
            return

        known = self._read(request, self._name)
        request.state.owner = known or self._read(request, PLAIN_NAME) or secrets.token_urlsafe(16)
        names = []
        # On a link from another site the browser may be holding back a cookie. Leave it be.
        if not known and not is_cross_site:
            names = [self._name] if PLAIN_NAME in request.cookies else [self._name, PLAIN_NAME]

        async def send_with_cookies(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("cache-control", "no-store")
                for name in names:
                    headers.append("set-cookie", self._cookie(name, owner(request)))
            await send(message)

        await self._app(scope, receive, send_with_cookies)

    def _read(self, request: Request, name: str) -> str | None:
        with suppress(BadSignature, ValueError, LookupError):
            payload = self._signer.unsign(request.cookies[name], max_age=MAX_AGE)
            return str(json.loads(b64decode(payload))["owner"])
        return None

    def _cookie(self, name: str, owner: str) -> str:
        value = self._signer.sign(b64encode(json.dumps({"owner": owner}).encode())).decode()
        return f"{name}={value}; Path=/; Max-Age={MAX_AGE}; HttpOnly; SameSite=Lax"
