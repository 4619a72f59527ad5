"""The demo's command line."""

import argparse
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Options:
    port: int
    workers: int
    store: str = field(repr=False)
    model: str | None
    system: str = field(repr=False)
    timeout: float
    max_question: int
    max_answer: int
    max_tokens: int
    turns: int
    summarize: bool
    lifetime: float
    max_conversations: int
    secret_file: str
    log: bool


def parse(arguments: Sequence[str] | None = None) -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m actors.demo",
        description="A chat server on 127.0.0.1. OPENAI_BASE_URL and OPENAI_API_KEY say where "
        "the model is.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--port", type=positive, default=8000, help="the port to listen on")
    add("--workers", type=positive, default=1, help="worker processes")
    add("--store", default="actors-demo.db", help="a SQLite file, a postgresql:// URL or 'memory'")
    add("--model", help="the model's name; without it a stand-in answers")
    add("--system", default="You are a helpful assistant. Answer briefly.", help="system text")
    add("--timeout", type=seconds, default=60, help="seconds to wait for the model's next text")
    add("--max-question", type=positive, default=2000, help="characters in a question")
    add("--max-answer", type=positive, default=4000, help="characters in an answer")
    add("--max-tokens", type=positive, default=600, help="tokens to ask the model for")
    add("--turns", type=positive, default=3, help="turns that the model remembers")
    add("--summarize", action="store_true", help="have the model summarise older turns")
    add("--lifetime", type=seconds, default=1800, help="seconds that a conversation lasts")
    add("--max-conversations", type=positive, default=1000, help="conversations at one time")
    add("--secret-file", default="actors-demo.secret", help="holds the key that signs cookies")
    add("--log", action="store_true", help="print the supervisor's events")
    options = Options(**vars(parser.parse_args(arguments)))
    if options.port > 65535:
        parser.error("--port must be at most 65535")
    if options.store == "memory" and options.workers > 1:
        parser.error("workers cannot share memory; give --store a file or a URL")
    if options.model and not (os.getenv("OPENAI_API_KEY") or os.getenv("OPENAI_BASE_URL")):
        parser.error("--model needs OPENAI_API_KEY, or OPENAI_BASE_URL for a local server")
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return float(text)


def cookie_secret(options: Options) -> str:
    """Kept in a file, so that every worker, and every later run, knows the same visitors."""
    path = Path(options.secret_file).expanduser()
    if not path.exists():
        path.touch(mode=0o600)
    if not path.read_text(encoding="utf-8-sig").strip():
        path.write_text(secrets.token_hex(32))
    return path.read_text(encoding="utf-8-sig").strip()
