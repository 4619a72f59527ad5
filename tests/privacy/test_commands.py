"""What the commands print is searched for text in tests/cli, which must know of them all."""

import re
import subprocess
import sys

from tests.cli.test_failures import COMMANDS


def test_the_privacy_tests_cover_every_command_of_the_command_line():
    command = [sys.executable, "-m", "actors", "--help"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    offered = printed.partition("  COMMAND\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    (\S+)", offered, re.MULTILINE) == COMMANDS
