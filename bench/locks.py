"""The two versions that one would write by hand."""

from uuid import uuid4

import anyio

from bench.work import WINDOW, Model, Prompt


class GlobalLock:
    """One lock, held across the model call, with a snapshot to restore on failure."""

    def __init__(self) -> None:
        self._lock = anyio.Lock()
        self._histories: dict[str, Prompt] = {}

    async def create(self, history: Prompt) -> str:
        id = str(uuid4())
        self._histories[id] = history
        return id

    async def turn(self, id: str, question: str, model: Model) -> None:
        async with self._lock:
            history = self._histories[id]
            snapshot = list(history)
            try:
                history.append({"role": "user", "content": question})
                history.append({"role": "assistant", "content": await model(list(history))})
                del history[:-WINDOW]
            except BaseException:
                self._histories[id] = snapshot
                raise

    async def history(self, id: str) -> list[str]:
        return [message["content"] for message in self._histories[id]]


class LockEach(GlobalLock):
    """A lock for each conversation, and no owners, caps, expiry or checks: the floor."""

    def __init__(self) -> None:
        super().__init__()
        self._locks: dict[str, anyio.Lock] = {}

    async def create(self, history: Prompt) -> str:
        id = await super().create(history)
        self._locks[id] = anyio.Lock()
        return id

    async def turn(self, id: str, question: str, model: Model) -> None:
        async with self._locks[id]:
            prompt = [*self._histories[id], {"role": "user", "content": question}]
            reply = {"role": "assistant", "content": await model(prompt)}
            self._histories[id] = [*prompt, reply][-WINDOW:]
