"""Reads a PostgreSQL URL as libpq, SQLAlchemy, Prisma and the hosting providers write it.

asyncpg sends any parameter that it does not know to the server as a setting, and the server then
refuses the connection. So other clients' own parameters are translated or left out here.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlencode

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")  # SQLAlchemy's URLs name a driver
_SECONDS = re.compile(r"[0-9]+(\.[0-9]*)?")
_LONGEST_CONNECT = 10.0

_RENAMED = {"ssl": "sslmode", "fallback_application_name": "application_name"}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# They tune another client's sockets, pool or statement cache.
_NOT_OURS = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "load_balance_hosts", "sslcompression", "sslsni", "client_encoding"),
    *("statement_cache_size", "prepared_statement_cache_size", "command_timeout", "timeout"),
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "pool_mode", "supa"),
}
_PROTECTIONS = {"channel_binding", "gssencmode"}  # asyncpg has neither


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    connect_timeout: float


def address_of(dsn: object) -> Address:
    """Raises `ValueError`, which never quotes the URL."""
    if not isinstance(dsn, str) or not _SCHEME.match(dsn.strip()):
        raise ValueError("dsn must be a URL such as postgresql://user@host/database")
    base, _, query = _SCHEME.sub("postgresql://", dsn.strip(), count=1).partition("?")
    kept, timeout = {}, _LONGEST_CONNECT
    for name, value in parse_qsl(query):
        if name == "connect_timeout":
            if not _SECONDS.fullmatch(value):
                raise ValueError("connect_timeout in the URL must be a number of seconds")
            timeout = float(value) or _LONGEST_CONNECT  # libpq's 0 is for ever
        elif name in _PROTECTIONS:
            if value not in ("prefer", "disable"):
                raise ValueError(
                    f"asyncpg cannot give what {name} in the URL requires; "
                    "remove it, and use sslmode=verify-full to authenticate the server"
                )
        elif name == "schema":
            kept["search_path"] = value
        elif name not in _NOT_OURS:
            value = _SSL_MODES.get(value.lower(), value) if name == "ssl" else value
            kept[_RENAMED.get(name, name)] = value
    return Address(f"{base}?{urlencode(kept, quote_via=quote)}" if kept else base, timeout)
