"""Refuses changes that another site's page asks for, since a browser adds the user's cookies.

A browser says where a request comes from in `Sec-Fetch-Site`, which no page can set. Browsers leave
that header out over plain HTTP to anywhere but localhost, and `Origin` is then compared with
`Host`. A request with neither header is not from a browser, so it cannot borrow a user's cookies.

A content type proves nothing here: some routes have no body, and a CORS policy of "*" lets every
site send JSON.
"""

import re
from collections.abc import Collection

from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*\sA-Z]+")


def checked_origins(origins: Collection[str]) -> frozenset[str]:
    if not all(map(_ORIGIN.fullmatch, origins)):
        raise ValueError('origins must be a list such as ["https://app.example.com"], with no path')
    return frozenset(origins)


def refuse_other_sites(request: Request, allowed: Collection[str]) -> None:
    if request.method in ("GET", "HEAD") or not is_from_another_origin(request):
        return
    origin = request.headers.get("origin", "")
    if origin not in allowed and not _is_named_for_cors(request, origin):
        raise HTTPException(403, "This origin may not make changes: see ChatAPI's origins")


def is_from_another_origin(request: Request) -> bool:
    """A sibling subdomain is another origin too, and may belong to someone else."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _is_named_for_cors(request: Request, origin: str) -> bool:
    """Whether `CORSMiddleware` lists `origin`. A wildcard, often set carelessly, does not count."""
    if not _ORIGIN.fullmatch(origin):  # such as "null", which any site can send from a sandbox
        return False
    for middleware in getattr(request.scope.get("app"), "user_middleware", ()):
        policy = middleware.kwargs
        if middleware.cls is CORSMiddleware and origin in list(policy.get("allow_origins", ())):
            return bool(policy.get("allow_credentials")) or "cookie" not in request.headers
    return False
