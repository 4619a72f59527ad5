"""Runs a web server in a process of its own, and reads its event streams."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager

from tests.support import PATIENCE, eventually, free_port
from tests.support.examples import ROOT


@contextmanager
def serving(arguments, folder, environment=(), port=None):
    port = port or free_port()
    command = [sys.executable, "-m", *arguments, "--port", str(port)]
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"} | dict(environment)

    def output():
        return os.pread(log.fileno(), 2**24, 0).decode()

    def listening():
        assert process.poll() is None, output()
        with socket.socket() as probe:
            return "startup complete" in output() and probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as process,
    ):
        process.url, process.port, process.output = f"http://127.0.0.1:{port}", port, output
        try:
            eventually(listening)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()


def events(response):
    assert response.status_code == 200
    assert response.headers["content-type"].startswith("text/event-stream")
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)
