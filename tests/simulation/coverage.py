"""What a set of runs must have met, by the names under which `World.note` counts it.

A workload that never gets as far as some path would pass whatever that path did.
"""

from tests.calls.support import FORMS
from tests.simulation.machine.link import FAULTS
from tests.simulation.machine.troubles import TROUBLES
from tests.simulation.model.calls import ANSWERS
from tests.simulation.scenario import STORES
from tests.simulation.workload.body import EDITS, TOOL_EDITS
from tests.simulation.workload.traffic import CALLS, TOOL_CALLS

# Each comes often enough that the quick share meets it, however the engine's timing changes.
_COMMON = {
    "store": STORES,
    "fault": FAULTS,
    "trouble": TROUBLES,
    "worked": [operation.__name__ for operation in CALLS | TOOL_CALLS],
    "edit": [*EDITS, *TOOL_EDITS, "received a post"],
    "change": [
        *("create", "delete", "purge", "turn", "save", "partial", "add", "clear"),
        *("metadata", "post", "summary", "decisions", "wake", "firing", "redact", "transfer"),
        "unanswered posts",
    ],
    "turn": [
        *("cancelled", "stopped", "timeout", "shutdown", "ModelFailed", "StoreError"),
        *("AlreadyCommitted", "ConversationBusy", "ConversationUnavailable", "MessageUnavailable"),
    ],
    "refused": ["Overloaded", "the old owner"],
    "branch": ["forked"],
    "start": ["completed", "failed", "stopped", "timeout"],
    "follow": ["followed here", "elsewhere, completed"],
    "reply": ["resumed", "found again by its key"],
    "stop": ["stopped here", "stopped elsewhere"],
    "create": ["CapacityReached"],
    "get_or_create": ["created", "found"],
    "post": ["repeated"],
    "handler": ["coroutine", "generator", "while a call waits"],
    "summarizer": ["failed", "outdated", "caught up"],
    "view": ["wider", "narrower"],
    "transcript": ["turned on", "kept by a worker that would not"],
    "clock": ["fast", "slow"],
    "keys": ["a first key was refused", "plain text was sealed"],
    "lease": ["taken over"],
    "tool": [f"called in {form}" for form in (*FORMS, "relayed")] + ["handed out as approved"],
    "decision": list(ANSWERS),
    "decide": ["CallUnavailable"],
    "click_again": ["CallUnavailable"],
    "restore": ["closed its calls"],
    "waiting": ["ended with turn", "ended with add", "ended with posts held"],
    "redaction": ["closed a call", "erased a summary", "after a reply"],
    "after a redaction": ["a window", "a transcript", "an export", "a reply", "a search"],
    "prompt": ["has a redacted call", "has a redacted result"],
    "timer": [
        *("one from wake fired", "one from a turn fired", "outlived its worker", "handled"),
        *("replaced by wake", "erased by wake", "erased by turn", "erased by clear", "rolled back"),
    ],
    "retry": [
        *("ran again", "after its worker died", "gave up after a death"),
        *("gave up a post", "gave up a saved post", "gave up a timer"),
    ],
    "transfer": ["NameTaken", "CapacityReached"],
    "transferred": ["with posts or timers", "with others in line"],
}
_RARE = {
    "change": ["switch", "eviction"],
    "turn": ["lease_lost", "CommitUnknown"],
    "keys": ["a running worker was locked out"],
    "decide": ["AlreadyCommitted", "ConversationBusy", "cancelled", "stopped", "lease_lost"],
    "waiting": ["began with switch", "ended with switch", "ended with clear", "began with partial"],
    "delete_all": ["several"],
    "post": ["CommitUnknown"],
    "wake": ["CommitUnknown"],
    "timer": ["replaced by turn", "replaced by save", "replaced by partial"],
    "handover": ["lost request", "lost reply", "late request"],
    "transfer": ["CommitUnknown"],
    "transferred": ["by a worker that had died"],
    "save": ["StoreError"],
    "start": ["lease_lost", "unavailable", "shutdown"],
    "follow": [f"elsewhere, {how}" for how in ("lease_lost", "erased", "shutdown", "unavailable")],
}
QUICK_SEEDS = 120
_SEEDS_FOR_THE_RARE = 5000


def never_reached(counts, seeds):
    """What so many seeds should have met, and did not."""
    tables = []
    if seeds >= QUICK_SEEDS:
        tables.append(_COMMON)
    if seeds >= _SEEDS_FOR_THE_RARE:
        tables.append(_RARE)
    wanted = {f"{kind}: {name}" for table in tables for kind in table for name in table[kind]}
    return sorted(name for name in wanted if not counts[name])
