"""The benchmarks' proxy, with faults that a test can arm."""

from bench.proxy import Proxy


class FaultyProxy(Proxy):
    cut_at = None  # the next request that holds these bytes loses its connection...
    delivered = True  # ...after the server has carried it out, or before the server sees it
    stay_down = False  # ...and `down` is then set
    down = False
    _doomed = None

    def trips(self):
        """The requests but for heartbeats and sweeps, which come when they please."""
        return [r for r in self.requests if b"actors_workers" not in r and b"actors_purge" not in r]

    async def on_request(self, link, data):
        if self.down:
            raise ConnectionError
        await super().on_request(link, data)
        if self.cut_at and self.cut_at in link.request:
            self.cut_at, self._doomed, self.down = None, link, self.stay_down
            if not self.delivered:
                raise ConnectionError

    async def on_reply(self, link):
        if link is self._doomed:
            raise ConnectionError
        await super().on_reply(link)
