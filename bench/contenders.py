"""Who takes part, and a fresh place to store things for each run."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg

from bench.engine import open_engine
from bench.locks import GlobalLock, LockEach
from bench.work import Chats

Storage = Literal["memory", "SQLite", "PostgreSQL"]
LOCK_EACH = "lock per conversation"


@dataclass(frozen=True)
class Contender:
    family: str
    storage: Storage
    connect: Callable[[str], AbstractAsyncContextManager[Chats]]
    postgres: str | None = None

    @property
    def name(self) -> str:
        return self.family if "lock" in self.family else f"{self.family}, {self.storage}"

    @property
    def is_peer(self) -> bool:
        return self.family != "actors" and "lock" not in self.family

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Chats]:
        async with self.place() as place, self.connect(place) as chats:
            yield chats

    @asynccontextmanager
    async def place(self) -> AsyncIterator[str]:
        """Nothing, a new file, or a new database. Either is removed afterwards."""
        if self.storage == "PostgreSQL":
            admin, name = await asyncpg.connect(self.postgres), f"bench_{uuid4().hex}"
            await admin.execute(f"CREATE DATABASE {name}")
            try:
                yield urlsplit(self.postgres or "")._replace(path=f"/{name}").geturl()
            finally:
                await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
                await admin.close()
        elif self.storage == "SQLite":
            # Not the system's temporary folder, which may be memory, where a flush is free.
            with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
                yield str(Path(folder, "bench.db"))
        else:
            yield ""


async def bytes_stored(place: str) -> int:
    if "://" not in place:
        return sum(file.stat().st_size for file in Path(place).parent.iterdir())
    db = await asyncpg.connect(place)
    size = await db.fetchval("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    await db.close()
    return int(size)


def available(postgres: str | None) -> tuple[list[Contender], list[str]]:
    """The contenders, and a note for each kind that is left out."""
    durable: list[Storage] = ["SQLite", "PostgreSQL"] if postgres else ["SQLite"]
    every: list[Storage] = ["memory", *durable]
    notes = [] if postgres else ["PostgreSQL is left out: give --postgres URL."]
    found = [
        Contender("global lock", "memory", lambda _: nullcontext(GlobalLock())),
        Contender(LOCK_EACH, "memory", lambda _: nullcontext(LockEach())),
        *(Contender("actors", storage, open_engine, postgres) for storage in every),
    ]
    try:
        from bench.peers.langchain import LangChain, open_langgraph
        from bench.peers.openai_agents import open_agents
    except ModuleNotFoundError:
        return found, [*notes, "The peers are left out: pip install -e . --group peers"]
    found.append(Contender("LangChain", "memory", lambda _: nullcontext(LangChain())))
    found += [Contender("LangGraph", storage, open_langgraph, postgres) for storage in every]
    found += [Contender("OpenAI Agents", storage, open_agents, postgres) for storage in durable]
    try:
        from bench.peers.pydantic_ai import open_pydantic_ai
    except ModuleNotFoundError:
        return found, [*notes, "Pydantic AI is left out: pip install -e . --group peers"]
    found += [Contender("Pydantic AI", storage, open_pydantic_ai, postgres) for storage in durable]
    return found, notes
