"""How a worker whose commit got no reply finds out whether it happened.

Each commit signs the conversation's row with `worker:version`. The row keeps the latest signature
of each of the last few workers to write, newest first. A worker that is waiting for one commit
makes no other on that conversation, so its signature stays until that many others have signed.
"""

_WORKERS_KEPT = 8


def signed(receipts: str, worker: str, version: int) -> str:
    if receipts.startswith(worker):  # the usual case: this worker also made the last commit
        _, space, rest = receipts.partition(" ")
        return f"{worker}:{version}{space}{rest}"
    others = [receipt for receipt in receipts.split() if not receipt.startswith(worker)]
    return " ".join([f"{worker}:{version}", *others[: _WORKERS_KEPT - 1]])


def committed(receipts: str, worker: str, version: int) -> bool | None:
    """Whether `worker` committed `version`, or None if the receipts no longer reach that far."""
    found = receipts.split()
    if f"{worker}:{version}" in found:
        return True
    overflowed = len(found) == _WORKERS_KEPT and int(found[-1].partition(":")[2]) > version
    return None if overflowed else False
