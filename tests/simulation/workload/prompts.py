"""What a model would be sent, once something has been redacted."""

from actors import ContextOverflow
from tests.history.providers import PROVIDERS
from tests.simulation.machine.names import texts_in
from tests.simulation.model.history import RESULT


def check_prompt(world, turn, state):
    """`state` is the one that the turn began on."""
    provider = world.chance.choice(PROVIDERS)
    try:
        prompt = turn.prompt(format=provider.format)
    except ContextOverflow:  # the window has no question
        return
    left = texts_in((prompt, turn.summary)) & state.secrets
    world.require(not left, "redacted text is in a prompt", left)
    try:
        provider.check(prompt)
    except (AssertionError, LookupError, ValueError):
        world.require(False, "a prompt is not valid after a redaction", provider.format, prompt)
    for text in state.history.window:
        node = state.history.nodes[text]
        if state.notes.get(text, {}).get("redacted") and (node.calls or node.kind == RESULT):
            world.note(f"prompt: has a redacted {'call' if node.calls else 'result'}")
