"""`python -m tests.cli.unfinished COUNT COMMAND ...` waits for a signal after COUNT items.

So the command never finishes, however slow a test is to kill or interrupt it.
"""

import asyncio
import sys
import time

from actors._cli.main import main
from actors._cli.report import Progress
from tests.support import PATIENCE

WRITING = "copying", "importing", "encrypting values"


def advance_or_wait(progress, count, advance=Progress.advance):
    advance(progress, count)
    if progress._doing in WRITING and progress.done >= int(sys.argv[1]):
        while not asyncio.current_task().cancelling():  # which is what SIGINT does
            assert time.monotonic() < deadline, "no signal came"
            time.sleep(0.01)


if __name__ == "__main__":
    Progress.advance, deadline = advance_or_wait, time.monotonic() + 2 * PATIENCE
    sys.exit(main(sys.argv[2:]))
