"""Reads a PostgreSQL URL as libpq, SQLAlchemy, Prisma and the hosting providers write it.

asyncpg sends any parameter that it does not know to the server as a setting, and the server then
refuses the connection. So other clients' own parameters are translated or left out here. One that
asks for a protection is never left out: the connection has it, or the URL is refused.
"""

import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlencode

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")  # SQLAlchemy's URLs name a driver
_SECONDS = re.compile(r"[0-9]+(\.[0-9]*)?")
_LONGEST_CONNECT = 10.0

_RENAMED = {
    "ssl": "sslmode",
    "fallback_application_name": "application_name",
    "ApplicationName": "application_name",
    "currentSchema": "search_path",
}
_SSL_MODES = {
    **dict.fromkeys(("true", "1", "no-verify"), "require"),
    **dict.fromkeys(("false", "0"), "disable"),
}
# They tune another client's sockets, pool or statement cache.
_NOT_OURS = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "load_balance_hosts", "sslcompression", "sslsni", "client_encoding"),
    *("statement_cache_size", "prepared_statement_cache_size", "command_timeout", "timeout"),
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "pool_mode", "supa"),
}
# asyncpg has none of these. Each has the values with which it demands nothing.
_PROTECTIONS = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "sslcertmode": ("allow",),
    "require_auth": (),
}


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    connect_timeout: float


def address_of(dsn: object) -> Address:
    """Raises `ValueError`, which never quotes the URL."""
    if not isinstance(dsn, str) or not _SCHEME.match(dsn.strip()):
        raise ValueError("dsn must be a URL such as postgresql://user@host/database")
    base, _, query = _SCHEME.sub("postgresql://", dsn.strip(), count=1).partition("?")
    given: dict[str, str] = {}
    for name, value in parse_qsl(query):
        is_another_host = name == "host" and name in given  # as SQLAlchemy lists them
        if name not in _NOT_OURS:
            given[name] = f"{given[name]},{value}" if is_another_host else value

    timeout = given.pop("connect_timeout", "0")
    if not _SECONDS.fullmatch(timeout):
        raise ValueError("connect_timeout in the URL must be a number of seconds")
    for name, harmless in _PROTECTIONS.items():
        if name in given and given.pop(name) not in harmless:
            raise ValueError(
                f"asyncpg cannot give what {name} in the URL requires; "
                "remove it, and use sslmode=verify-full to authenticate the server"
            )
    for theirs, ours in _RENAMED.items():
        if theirs in given:
            given.setdefault(ours, given.pop(theirs))
    if schema := given.pop("schema", None):  # Prisma's is one name, in its exact case
        given.setdefault("search_path", '"' + schema.replace('"', '""') + '"')
    _translate_tls(given)

    url = f"{base}?{urlencode(given, quote_via=quote)}" if given else base
    return Address(url, float(timeout) or _LONGEST_CONNECT)  # libpq's 0 is for ever


def _translate_tls(given: dict[str, str]) -> None:
    if given.pop("requiressl", None) == "1":
        given.setdefault("sslmode", "require")
    if given.pop("sslaccept", None) == "strict":
        given["sslmode"] = "verify-full"
        given.setdefault("sslrootcert", "system")
    if given.get("sslrootcert") == "system":
        roots = ssl.get_default_verify_paths().cafile
        if roots is None:
            raise ValueError(
                "this system has no file of root certificates; name one in sslrootcert"
            )
        # Anyone can get a certificate from those roots, so it is worthless without the host's name.
        given.update(sslrootcert=roots, sslmode="verify-full")
    if mode := given.get("sslmode"):
        given["sslmode"] = _SSL_MODES.get(mode.lower(), mode)
