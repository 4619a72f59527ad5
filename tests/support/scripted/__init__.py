"""A model that says what it is told to, on loopback, in all four providers' APIs.

    with ScriptedModel() as model:
        model.script(Answer(Say("Let me look."), Call("find", {"id": 7})), Answer(Say("Found.")))

Each request takes the next answer, streamed or not as it asks. `model.environment` points every SDK
at the server, and `model.requests` has what it was sent. It shares no code with `actors`.
"""

from tests.support.scripted.answers import Answer, Call, Refuse, Say, Search, Think
from tests.support.scripted.server import APIS, ScriptedModel

__all__ = ["APIS", "Answer", "Call", "Refuse", "Say", "ScriptedModel", "Search", "Think"]
