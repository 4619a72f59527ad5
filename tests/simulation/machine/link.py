"""The way from one process to the store, and what can go wrong on it.

Calls go one at a time and in order, as on a real connection. Like a real one, it carries on with
a call whose caller has been cancelled, frozen or killed.
"""

import contextvars
from collections import deque
from typing import NamedTuple

from actors import CommitUnknown, StoreError
from actors._runtime import wake
from actors.stores._protocol import Unreachable
from tests.simulation.machine.troubles import befall

_READ_FAULTS = ("unreachable", "slow request", "slow reply")
_WRITE_FAULTS = (*_READ_FAULTS, "lost request", "lost reply", "lost reply", "late request")
FAULTS = {*_WRITE_FAULTS, "silence", "full disk"}  # the last two come of `troubles.py`
# These are few beside heartbeats and polls, and have the most to lose.
_PRONENESS = {"write": 3, "publish": 5, "handover": 8}


class _Call(NamedTuple):
    access: str  # the store's word for the transaction, or "publish" or "handover"
    transaction: object
    waiter: object
    asked_at: float

    @property
    def writes(self):
        return self.access in ("lease", "write", "publish", "handover")


class Link:
    def __init__(self, world, process):
        self.patience = 10.0  # how long a call waits out a silence
        self._world, self._process = world, process
        self._loop, self._chance = world.loop, world.chance
        self._outside = contextvars.Context()  # of no process, so never frozen
        self._calls = deque()
        process.links.append(self)

    def is_waiting(self):
        return bool(self._calls)

    async def call(self, access, transaction):
        waiter = self._loop.create_future()
        self._calls.append(_Call(access, transaction, waiter, self._loop.time()))
        if len(self._calls) == 1:
            self._send()
        result = await waiter
        if isinstance(result, Exception):
            raise result
        return result

    def _send(self):
        call = self._calls[0]
        fault, delay = None, self._chance.random() * self._world.scenario.latency
        silence = self._process.silent_until - self._loop.time()
        if silence > 0:
            patience = max(0, call.asked_at + self.patience - self._loop.time())
            fault = "silence" if silence < patience else "unreachable"
            delay += min(silence, patience)
        elif call.writes and self._loop.time() < self._world.disk_full_until:
            fault = "full disk"
        elif self._chance.random() < self._world.fault_rate * _PRONENESS.get(call.access, 1):
            fault = self._chance.choice(_WRITE_FAULTS if call.writes else _READ_FAULTS)
        if fault:
            self._world.note(f"fault: {fault}", self._process)
            if call.access == "handover":
                self._world.note(f"handover: {fault}")
        self._after(delay + (self._long() if fault == "slow request" else 0), self._arrive, fault)

    def _arrive(self, fault):
        call = self._calls[0]
        if fault == "full disk" or self._world.is_over:
            result = StoreError("the disk is full")
        elif fault == "unreachable":
            result = Unreachable("the store is out of reach")
        elif fault in ("lost request", "late request", "lost reply"):
            result = CommitUnknown("the connection broke")
            if fault == "lost reply":
                self._execute(call)
            elif fault == "late request":  # it lands after the retry, or after much else
                self._world.late_requests += 1
                self._after(self._long(), self._land_late, call)
            if call.access in ("write", "handover") and self._world.is_taking_calls:
                self._maybe_stay_away()
        else:
            result = self._execute(call)
        if fault == "slow reply":
            self._after(self._long(), self._answer, result)
        else:
            self._answer(result)

    def _maybe_stay_away(self):
        """So that others take over, and commit, before it can ask what became of its own."""
        if self._chance.random() < 0.4:
            befall(self._world, self._process, self._chance.choice(["silence", "freeze"]))

    def _land_late(self, call):
        self._world.late_requests -= 1
        self._execute(call)

    def _execute(self, call):
        if self._world.is_over:
            return None
        self._world.writer = self._process
        try:
            result = call.transaction()
        except StoreError as refusal:
            return refusal
        if call.writes:
            self._world.note("transaction", self._process)
            self._world.oracle.observe(self._process)
        return result

    def _answer(self, result):
        wake(self._calls.popleft().waiter, result)
        if self._calls:
            self._send()

    def _long(self):
        return self._chance.random() * self._chance.choice([0.05, 0.3, 2])

    def _after(self, seconds, callback, *arguments):
        self._loop.call_later(seconds, callback, *arguments, context=self._outside)
