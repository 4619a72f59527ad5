"""LLM chat history for async servers: one actor per conversation, atomic turns, no global lock."""

from actors._engine.catalog.pages import ConversationInfo, Page, TranscriptEntry
from actors._engine.observer import Observer, TurnObserver
from actors._engine.settings import DEFAULT
from actors._engine.stats import Stats
from actors._engine.turns.recorder import Recorder
from actors._engine.turns.turn import Turn
from actors._errors import (
    ActorsError,
    AlreadyCommitted,
    CallUnavailable,
    CapacityReached,
    CommitUnknown,
    ContextOverflow,
    ConversationBusy,
    ConversationUnavailable,
    EncryptionKeyMissing,
    FileUnavailable,
    InvalidArgument,
    InvalidMessage,
    InvalidOwner,
    MessageUnavailable,
    ModelStreamError,
    NameTaken,
    Overloaded,
    StoreError,
    SupervisorClosed,
    TurnAborted,
)
from actors._features.replies.feed import Ending
from actors._features.replies.reply import Event, Reply
from actors._features.search.search import SearchHit
from actors._features.summaries.summaries import SummaryDue
from actors._features.watch.changes import Change
from actors._history.calls.decisions import Decision
from actors._history.message import Message
from actors._history.parts import Data, File, Part, Reasoning, Source, Text, ToolCall, ToolResult
from actors._history.tokens import Budget
from actors._history.windows import MessageWindow, TokenWindow, TurnWindow
from actors._supervisor.supervisor import Supervisor

__all__ = [
    "DEFAULT",
    "ActorsError",
    "AlreadyCommitted",
    "Budget",
    "CallUnavailable",
    "CapacityReached",
    "Change",
    "CommitUnknown",
    "ContextOverflow",
    "ConversationBusy",
    "ConversationInfo",
    "ConversationUnavailable",
    "Data",
    "Decision",
    "EncryptionKeyMissing",
    "Ending",
    "Event",
    "File",
    "FileUnavailable",
    "InvalidArgument",
    "InvalidMessage",
    "InvalidOwner",
    "Message",
    "MessageUnavailable",
    "MessageWindow",
    "ModelStreamError",
    "NameTaken",
    "Observer",
    "Overloaded",
    "Page",
    "Part",
    "Reasoning",
    "Recorder",
    "Reply",
    "SearchHit",
    "Source",
    "Stats",
    "StoreError",
    "SummaryDue",
    "Supervisor",
    "SupervisorClosed",
    "Text",
    "TokenWindow",
    "ToolCall",
    "ToolResult",
    "TranscriptEntry",
    "Turn",
    "TurnAborted",
    "TurnObserver",
    "TurnWindow",
]
