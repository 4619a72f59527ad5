"""Decides whether a turn's span may be the current span while the turn's body runs.

The current span is a context variable, so whoever sets it must unset it in the same task, with no
outside code running in between. A turn promises neither. In an async generator, each `yield` would
hand the span to the consumer, and the generator may be closed in another task. A turn on an
`AsyncExitStack` can be left anywhere. The entering task would then keep the span for good, and
all its later work would be filed under a turn that has ended.

One shape is always safe: an `async with` statement in a plain coroutine, which cannot yield and
ends in the task where it began. `run`, `start`, `on_post` and `TurnResponse` have that shape too.
Only the caller's frame tells the shapes apart. Whatever is not recognised counts as unsafe.
"""

import dis
import inspect
from functools import lru_cache
from types import CodeType

_AFTER_AENTER = 1  # the argument of GET_AWAITABLE in an `async with`, as `dis` documents it


def is_plain_async_with() -> bool:
    """Whether the running `__aenter__` is awaited by an `async with` in a plain coroutine."""
    aenter = inspect.currentframe()
    while aenter is not None and aenter.f_code.co_name != "__aenter__":
        aenter = aenter.f_back
    caller = aenter.f_back if aenter else None
    if caller is None or not caller.f_code.co_flags & inspect.CO_COROUTINE:
        return False
    return _awaits_aenter(caller.f_code, caller.f_lasti)


@lru_cache(maxsize=1024)
def _awaits_aenter(code: CodeType, offset: int) -> bool:
    found = False
    for instruction in dis.get_instructions(code):
        if instruction.offset <= offset and instruction.opname == "GET_AWAITABLE":
            found = instruction.arg == _AFTER_AENTER
    return found
