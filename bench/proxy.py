"""A loopback proxy that puts a server at a distance, and notes each round trip to it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Link:
    """One client's connection."""

    request: bytearray | None = None  # what the client has sent since it last heard anything


class Proxy:
    def __init__(self, round_trip: float = 0) -> None:
        self.requests: list[bytearray] = []  # one for each round trip
        self._delay = round_trip / 2
        self._relays: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def before(self, url: str) -> AsyncIterator[str]:
        """Relay to the PostgreSQL at `url`, and give the URL that leads through the proxy."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relay = asyncio.create_task(
                self._relay(reader, writer, parts.hostname, parts.port or 5432)
            )
            self._relays.add(relay)
            relay.add_done_callback(self._relays.discard)

        parts = urlsplit(url)
        listener = await asyncio.start_server(accept, "127.0.0.1")
        user, at, _ = parts.netloc.rpartition("@")
        port = listener.sockets[0].getsockname()[1]
        try:
            yield parts._replace(netloc=f"{user}{at}127.0.0.1:{port}").geturl()
        finally:
            listener.close()
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

    async def on_request(self, link: Link, data: bytes) -> None:
        """Called before `data` is passed on. Raising `ConnectionError` drops the connection."""
        if link.request is None:
            link.request = bytearray()
            self.requests.append(link.request)
        link.request += data

    async def on_reply(self, link: Link) -> None:
        """Likewise, for what the server sends."""
        link.request = None

    async def _relay(
        self,
        from_client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
        host: str | None,
        port: int,
    ) -> None:
        async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            # A queue, so that data in flight does not hold up the data behind it.
            in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(16)
            tasks.create_task(deliver(in_flight, sink))
            while True:
                data = await source.read(2**16)
                await in_flight.put((loop.time() + self._delay, data))
                if not data:
                    return

        async def deliver(
            in_flight: asyncio.Queue[tuple[float, bytes]], sink: asyncio.StreamWriter
        ) -> None:
            while True:
                due, data = await in_flight.get()
                await asyncio.sleep(due - loop.time())
                if not data:
                    raise ConnectionError
                await (self.on_reply(link) if sink is to_client else self.on_request(link, data))
                sink.write(data)
                await sink.drain()

        link, loop, ends = Link(), asyncio.get_running_loop(), [to_client]
        try:
            from_server, to_server = await asyncio.open_connection(host, port)
            ends.append(to_server)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(carry(from_client, to_server))
                tasks.create_task(carry(from_server, to_client))
        except* OSError:
            pass  # either end has gone, and the other finds out below
        finally:
            for end in ends:
                end.close()
