"""The real demo, which a test can pause just before a save, or just before it reads a transcript.

`python -m tests.demo.gated` takes the demo's flags. A gate is a file in the server's folder.
"""

import runpy
from pathlib import Path

import anyio

from actors import Supervisor, Turn


class Gate:
    def __init__(self, folder, name):
        self._shut, self._reached = Path(folder, f"{name}.shut"), Path(folder, f"{name}.reached")

    def shut(self):
        self._reached.unlink(missing_ok=True)
        self._shut.touch()

    def open(self):
        self._shut.unlink(missing_ok=True)

    def is_reached(self):
        return self._reached.exists()

    def ahead_of(self, method):
        async def gated(*arguments, **options):
            if self._shut.exists():
                self._reached.touch()
            with anyio.fail_after(60):
                while self._shut.exists():
                    await anyio.sleep(0.005)
            return await method(*arguments, **options)

        return gated


if __name__ == "__main__":
    Turn.save = Gate(".", "save").ahead_of(Turn.save)
    Supervisor.transcript = Gate(".", "transcript").ahead_of(Supervisor.transcript)
    runpy.run_module("actors.demo", run_name="__main__")
