"""The database stops answering, with no error and no closed connection, while calls keep coming."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from itertools import count, cycle

from actors import ActorsError, Message, Supervisor
from bench.contenders import Contender
from bench.engine import open_engine
from bench.strain.arrivals import Arrivals
from bench.strain.crowd import Chat, Ledger, populate
from bench.strain.network import relay_to
from bench.work import Figures, answer, full_window, question

_CALLS_A_SECOND = 120  # of every six, five are turns
_MODEL_SECONDS = 0.02


async def silence(contender: Contender, conversations: int, seconds: float) -> Figures:
    silent, longest_recovery, normal = 60 * seconds, 30 * seconds, min(1, 10 * seconds)
    async with contender.place() as place, relay_to(place) as relay:
        async with open_engine(relay.url, keep_transcript=True) as engine:
            owners = [f"owner {n}" for n in range(1 + conversations)]
            crowd = await populate(engine.supervisor, owners, full_window())
            callers = _Callers(engine.supervisor, crowd, normal)
            # Callers outlast the silence, so that it is the engine that ends their wait.
            arrivals = Arrivals(callers.call, patience=silent + longest_recovery)
            await arrivals.offer(_CALLS_A_SECOND, seconds)

            relay.set_silent(True)
            await arrivals.offer(_CALLS_A_SECOND, silent / 2)
            waiting_early, arrivals.most_waiting = arrivals.most_waiting, 0
            await arrivals.offer(_CALLS_A_SECOND, silent / 2)
            waiting_late, stats = arrivals.most_waiting, engine.supervisor.stats()
            relay.set_silent(False)
            ended = time.perf_counter()

            def is_normal() -> bool:
                calm_for = time.perf_counter() - max(ended, callers.last_abnormal)
                return calm_for > 2 * normal and arrivals.longest_wait() < normal

            await arrivals.offer(_CALLS_A_SECOND, longest_recovery, until=is_normal)
            await arrivals.finish()
        return {
            "slowest turn s": callers.slowest["turn"],
            "slowest other s": callers.slowest["other"],
            "never answered": callers.unanswered,
            "most waiting, first half": waiting_early,
            "most waiting, second half": waiting_late,
            "Stats.backlog": stats.backlog,
            "s to recover": max(0, callers.last_abnormal - ended),
            "faults": await callers.ledger.faults(place),
        }


class _Callers:
    def __init__(self, chats: Supervisor, crowd: list[Chat], normal: float) -> None:
        self.ledger = Ledger()
        self.slowest = {"turn": 0.0, "other": 0.0}
        self.unanswered = 0
        self.last_abnormal = 0.0  # when the last call that failed, or was slow, was due
        self._chats, self._normal = chats, normal
        self._popular, self._ordinary = crowd[0], cycle(crowd[1:])
        self._numbers = count()
        others: list[Callable[[Chat], Awaitable[object]]] = [
            lambda chat: chats.conversations(chat.owner),
            lambda chat: chats.transcript(*chat),
            lambda chat: chats.peek(*chat),
            lambda chat: chats.get(*chat),
            lambda chat: chats.info(*chat),
            lambda chat: chats.create(chat.owner),
            lambda chat: chats.update_metadata(*chat, {"title": "A title"}),
            lambda chat: chats.post(*chat, Message.user(question())),
            lambda chat: chats.follow(*chat),
        ]
        self._others = cycle(others)

    async def call(self, due: float) -> None:
        number, succeeded = next(self._numbers), False
        kind = "turn" if number % 6 else "other"
        # These queue behind one another in a mailbox, where each could add its wait to the next's.
        chat = self._popular if number % 11 == 0 else next(self._ordinary)
        try:
            await (self._turn(chat) if kind == "turn" else next(self._others)(chat))
            succeeded = True
        except ActorsError:
            pass
        except asyncio.CancelledError:
            self.unanswered += 1
            raise
        finally:
            waited = time.perf_counter() - due
            self.slowest[kind] = max(self.slowest[kind], waited)
            if not succeeded or waited > self._normal:
                self.last_abnormal = max(self.last_abnormal, due)

    async def _turn(self, chat: Chat) -> None:
        async with self._chats.turn(*chat) as turn:
            number = self.ledger.ask(chat, turn)
            await asyncio.sleep(_MODEL_SECONDS)
            turn.add(Message.assistant(answer(number)))
        self.ledger.acknowledge(chat, number)
