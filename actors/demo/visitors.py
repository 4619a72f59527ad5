"""Says who is asking, by a cookie that this server signed. Put your own login here."""

import hmac
import secrets

from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request


def visitors(secret: str) -> Middleware:
    # Browsers share cookies between the ports of a host, so two demos must not use one name.
    suffix = hmac.digest(secret.encode(), b"name", "sha256").hex()[:8]
    return Middleware(SessionMiddleware, secret_key=secret, session_cookie=f"actors_demo_{suffix}")


async def owner(request: Request) -> str:
    return str(request.session.setdefault("owner", secrets.token_urlsafe(16)))
