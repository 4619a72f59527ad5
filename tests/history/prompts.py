"""Prompts for a history, as a turn gives them."""

import anyio
import pytest

from actors import Budget, Message
from tests.history.providers import PROVIDERS
from tests.support import roomy, words

every_provider = pytest.mark.parametrize("p", PROVIDERS)


def prompt_of(history, **options):
    """`turn.prompt(**options)`, in a new conversation to which these messages were added."""

    async def in_a_turn():
        async with roomy() as chats, chats.turn("ann", await chats.create("ann")) as turn:
            if history:
                turn.add(*history)
            return turn.prompt(**options)

    return anyio.run(in_a_turn)


def prompt(wires, tokens=None, **options):
    budget = tokens and Budget(tokens, words)
    return prompt_of([Message.of(wire) for wire in wires], budget=budget, **options)


def tool_turn(p, question="q", id="call_0"):
    return p.say("user", question) + p.call(id) + p.result(id) + p.say("assistant", "a")
