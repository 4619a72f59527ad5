"""The demo's command line."""

import argparse
import os
import secrets
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


def flag(default: object, help: str, **how: object) -> Any:
    """A field of `Options`, with its arguments for `add_argument`."""
    return field(metadata={"default": default, "help": help, **how})


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)


@dataclass(frozen=True, repr=False)
class Options:
    port: int = flag(8000, "the port to listen on", type=positive)
    workers: int = flag(1, "worker processes", type=positive)
    store: str = flag("actors-demo.db", "a SQLite file, a postgresql:// URL or 'memory'")
    model: str | None = flag(None, "the model's name; without it a stand-in answers")
    system: str = flag("You are a helpful assistant. Answer briefly.", "system text")
    timeout: float = flag(60, "seconds to wait for the model's next text", type=seconds)
    max_question: int = flag(2000, "characters in a question", type=positive)
    max_answer: int = flag(4000, "characters in an answer", type=positive)
    max_tokens: int = flag(600, "tokens to ask the model for", type=positive)
    turns: int = flag(3, "turns that the model remembers", type=positive)
    summarize: bool = flag(False, "have the model summarise older turns", action="store_true")
    lifetime: float = flag(1800, "seconds that a conversation lasts", type=seconds)
    max_conversations: int = flag(1000, "conversations at one time", type=positive)
    secret_file: str = flag("actors-demo.secret", "holds the key that signs cookies")
    log: bool = flag(False, "print the supervisor's events", action="store_true")


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m actors.demo",
        description="A chat server on 127.0.0.1. OPENAI_BASE_URL and OPENAI_API_KEY say where "
        "the model is.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    for option in fields(Options):
        parser.add_argument("--" + option.name.replace("_", "-"), **option.metadata)
    options = Options(**vars(parser.parse_args()))
    if options.port > 65535:
        parser.error("--port must be at most 65535")
    if options.store == "memory" and options.workers > 1:
        parser.error("workers cannot share memory; give --store a file or a URL")
    if options.model and not (os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL")):
        parser.error("--model needs OPENAI_API_KEY, or OPENAI_BASE_URL for a local server")
    return options


def cookie_secret(options: Options) -> str:
    """Read or create the cookie key. It is in a file so that all workers and runs share it."""
    path = Path(options.secret_file).expanduser()
    if not path.exists():
        path.touch(mode=0o600)
    if not path.read_text(encoding="utf-8-sig").strip():
        path.write_text(secrets.token_hex(32))
    return path.read_text(encoding="utf-8-sig").strip()
