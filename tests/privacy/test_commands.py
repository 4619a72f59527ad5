"""What the commands print is searched for text in tests/cli, which must know of them all."""

import re

import pytest

from actors._cli.arguments import parse
from tests.cli.test_failures import COMMANDS


def test_the_search_for_printed_text_runs_every_command(capsys):
    with pytest.raises(SystemExit):
        parse(["--help"])
    offered = capsys.readouterr().out.partition("  COMMAND\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    (\S+)", offered, re.MULTILINE) == COMMANDS
