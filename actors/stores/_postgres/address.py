"""Reads a PostgreSQL URL as libpq, SQLAlchemy, Prisma and the hosting providers write it.

asyncpg sends any parameter that it does not know to the server as a setting, and the server then
refuses the connection. So other clients' own parameters are translated or left out here. One that
asks for a protection is never left out: the connection has it, or the URL is refused.
"""

import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://"  # SQLAlchemy's URLs name a driver
    r"(?:(?P<user>[^:@/?]*):?(?P<password>[^@/?]*)@)?"
    r"(?P<host>[^/?]*)/?(?P<dbname>[^?]*)\??(?P<query>(?s:.*))"
)
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):([^:/]*)")  # a bare ::1 does not match
_SECONDS = re.compile(r"[0-9]+(\.[0-9]*)?")
_LONGEST_CONNECT = 10.0

_RENAMED = {
    "ssl": "sslmode",
    "database": "dbname",
    "fallback_application_name": "application_name",
    "ApplicationName": "application_name",
    "currentSchema": "search_path",
}
_SSL_MODES = {
    **dict.fromkeys(("true", "1", "no-verify"), "require"),
    **dict.fromkeys(("false", "0"), "disable"),
}
# These parameters tune another client's sockets, pool or statement cache, and are ignored.
_NOT_OURS = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "load_balance_hosts", "sslcompression", "sslsni", "client_encoding"),
    *("statement_cache_size", "prepared_statement_cache_size", "command_timeout", "timeout"),
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "pool_mode", "supa"),
}
_VERIFY = "authenticate the server with sslmode=verify-full&sslrootcert=system"
# asyncpg supports none of these parameters. Each maps to the values that demand nothing, and to the
# advice to give for any other value.
_LACKING = {
    "channel_binding": (("prefer", "disable"), _VERIFY),
    "gssencmode": (("prefer", "disable"), _VERIFY),
    "require_auth": ((), _VERIFY),
    "requirepeer": ((), "keep the socket in a folder that only the server can write to"),
    "sslcertmode": (("allow",), "name the client's certificate in sslcert, if it has one"),
    "sslidentity": ((), "convert that file to PEM files, for sslcert and sslkey"),
    "sslcrldir": ((), "name one file in sslcrl"),
    "hostaddr": ((), "write the address as the host"),
}


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    connect_timeout: float


def address_of(dsn: object) -> Address:
    """Raises `ValueError`, which never quotes the URL."""
    if not isinstance(dsn, str) or not (url := _URL.fullmatch(dsn.strip())):
        raise ValueError("dsn must be a URL such as postgresql://user@host/database")
    if any(parameter and "=" not in parameter for parameter in url["query"].split("&")):
        raise ValueError(
            "write the URL's parameters as name=value, and percent-encode its password"
        )
    given: dict[str, str] = {}
    for name, value in parse_qsl(url["query"]):
        is_another_host = name == "host" and name in given  # as SQLAlchemy lists them
        if name not in _NOT_OURS:
            given[name] = f"{given[name]},{value}" if is_another_host else value

    timeout = given.pop("connect_timeout", "0")
    if not _SECONDS.fullmatch(timeout):
        raise ValueError("connect_timeout in the URL must be a number of seconds")
    for name, (harmless, advice) in _LACKING.items():
        variable = "PG" + name.replace("_", "").upper()  # libpq's default for the parameter
        where = f"{name} in the URL" if name in given else variable
        if (value := given.pop(name, os.getenv(variable, ""))) and value not in harmless:
            raise ValueError(f"asyncpg cannot do what {where} asks; remove it, and {advice}")
    for theirs, ours in _RENAMED.items():
        if theirs in given:
            given.setdefault(ours, given.pop(theirs))
    if schema := given.pop("schema", None):  # Prisma's is one name, in its exact case
        given.setdefault("search_path", '"' + schema.replace('"', '""') + '"')
    _translate_tls(given)

    # In libpq a parameter overrides the rest of the URL, and in asyncpg it is ignored. So asyncpg
    # is given nothing but parameters.
    hosts = _hosts(given.pop("host", ""))
    before = {name: unquote(url[name] or "") for name in ("user", "password", "dbname")}
    given = before | _hosts(unquote(url["host"])) | hosts | given
    query = urlencode({name: value for name, value in given.items() if value}, quote_via=quote)
    seconds = float(timeout) or _LONGEST_CONNECT  # libpq's 0 is for ever
    return Address(f"postgresql://?{query}", seconds)


def _hosts(text: str) -> dict[str, str]:
    """The `host` and `port` parameters that a list such as `one:5433,two` stands for, if any."""
    hosts, ports = [], []
    for entry in text.split(","):
        host, port = match.groups() if (match := _HOST_AND_PORT.fullmatch(entry)) else (entry, "")
        hosts.append(f"[{host}]" if ":" in host and host[0] not in "[/" else host)
        ports.append(port)
    found = {"host": ",".join(hosts)} if any(hosts) else {}
    return found | ({"port": ",".join(port or "5432" for port in ports)} if any(ports) else {})


def _translate_tls(given: dict[str, str]) -> None:
    if given.pop("requiressl", None) == "1":
        given.setdefault("sslmode", "require")
    if given.pop("sslaccept", None) not in (None, "accept_invalid_certs"):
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
