import anyio

from tests.support import PATIENCE, U


class Answer:
    """Saves a question, yields the first items, and after `resume` yields or raises the rest."""

    def __init__(self, first=("one ",), rest=("two",), question="q"):
        self.first, self.rest, self.question = first, rest, question
        self.calls, self.paused, self._resumed = 0, anyio.Event(), anyio.Event()
        self.resume = self._resumed.set

    async def __call__(self, turn):
        self.calls += 1
        if self.question:
            turn.add(U(self.question))
            await turn.save()
        for item in self.first:
            yield item
        self.paused.set()
        await self._resumed.wait()
        for item in self.rest:
            if isinstance(item, Exception):
                raise item
            yield item


def at_once(*items, **options):
    answer = Answer((), items, **options)
    answer.resume()
    return answer


async def data_of(reply):
    with anyio.fail_after(PATIENCE):
        return [event.data async for event in reply.events()]
