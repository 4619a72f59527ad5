"""OpenAI Chat Completions: each chunk has a delta, which is merged into one message.

No event ends a call. One is whole when its JSON is closed and the next has begun, or when the
finish reason says that the model was not cut off. Many servers speak this form, each in its own
way, so fields that are not known here are merged too.
"""

import base64
from collections.abc import Sequence
from typing import Any

from actors._errors import ModelStreamError
from actors._history.formats.base import Wire
from actors._history.parts import File, Reasoning, Source
from actors._history.streams.events import failure, fields, first, sent_fields
from actors._history.streams.held import Budget, Growing
from actors._history.streams.reader import (
    FinishReason,
    Reader,
    Shown,
    Usage,
    is_closed,
    new_call_id,
    parts_of,
    usage_of,
)

_THINKING = ("reasoning_content", "reasoning")  # some servers send the same words under both
# a server may repeat these in each delta
_LABELS = {"channel", "format", "id", "name", "role", "type"}
_REASONS: dict[object, FinishReason] = {
    "stop": "stop",
    "eos": "stop",
    "length": "length",
    "model_length": "length",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "content_filter": "refusal",
}


class ChatReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._message: Wire = {"role": "assistant", "content": None}  # its strings are `Growing`
        self._words: dict[str, Growing] = {}  # content, refusal, transcript and thinking
        self._spoken_in: str | None = None  # the key in `_words` that is shown as the answer's text
        self._thought_in: str | None = None
        self._clip = bytearray()
        self._calls: list[Wire] = []
        self._by_index: dict[object, Wire] = {}
        self._kept: list[Wire] = []  # the calls that have been shown
        self._settled = 0  # how many calls have been shown or left out
        self._attachments_shown = 0
        self._has_old_call = False  # a `function_call`, from before calls had ids

    @staticmethod
    def claims(event: Wire) -> bool:
        return "choices" in event or event.get("type") == "chunk"

    def feed(self, event: Wire) -> Sequence[Shown]:
        if "choices" not in event:
            if event.get("type") == "chunk":  # the helper's wrapper
                event = fields(event["chunk"])
            elif event.get("type"):  # the helper's other events repeat what its chunks said
                return ()
            elif not event.keys() & {"usage", "object"}:
                raise ValueError("not a chunk")
        self.model = event.get("model") or self.model
        if event.get("usage"):
            usage = fields(event["usage"])
            self.tokens = fields(usage.get("prompt_tokens_details")) | usage
        choice = first(event.get("choices"))
        reason, delta = choice.get("finish_reason"), sent_fields(choice.get("delta"))
        if reason == "error":
            raise failure(choice.get("error"))
        if not reason and delta.get("audio") and _ends_audio(fields(delta["audio"])):
            reason = "stop"
        shown = self._take(delta)
        if reason:
            shown += self._finish(_REASONS.get(reason, "other"))
        return shown

    def whole(self) -> list[Wire]:
        return [self._with_calls(self._without_calls())]

    def so_far(self) -> list[Wire]:
        if not (self._spoken_in or self._kept):
            return []
        message = self._without_calls()
        if not self._attachments_shown:
            message.pop("annotations", None)
            if message.pop("audio", None) and self._spoken_in == "transcript":
                message["content"] = str(self._words["transcript"])
        return [self._with_calls(message)]

    def usage(self) -> Usage | None:
        tokens = self.tokens
        return usage_of(
            read=[tokens.get("prompt_tokens")],
            written=[tokens.get("completion_tokens")],
            cached=tokens.get("cached_tokens") or tokens.get("prompt_cache_hit_tokens"),  # DeepSeek
        )

    def _take(self, delta: Wire) -> list[Shown]:
        shown: list[Shown] = []
        for name, value in delta.items():
            if value is None:
                if name not in self._message and name != "tool_calls":
                    _merge(self._message, {name: None}, self.budget)
            elif name in ("content", "refusal"):
                shown += self._say(name, value if isinstance(value, str) else _text_in(value))
            elif name in _THINKING and isinstance(value, str):
                shown[:0] = self._think(name, value)
            elif name == "audio":
                shown += self._take_audio(sent_fields(value))
            elif name == "function_call":
                self._has_old_call = True
                self._take_call({"index": 0, "function": value})
            elif name not in ("role", "tool_calls"):
                _merge(self._message, {name: value}, self.budget)
        for piece in delta.get("tool_calls") or ():
            shown += self._take_call(sent_fields(piece))
        return shown

    def _grow(self, name: str, piece: str) -> str:
        if name not in self._words:
            self._words[name] = Growing(self.budget)
        return self._words[name].add(piece)

    def _say(self, name: str, piece: str) -> Sequence[str]:
        if piece and name == "content" and self._spoken_in not in (None, name):
            # A refusal or a transcript has been shown already. `parts` ignores those once there is
            # content, so copy the shown text into the content.
            self._grow(name, str(self._words[self._spoken_in]))
            self._spoken_in = name
        if not (new := self._grow(name, piece)):
            return ()
        self._spoken_in = self._spoken_in or name
        return (new,) if self._spoken_in == name else ()

    def _think(self, name: str, piece: str) -> Sequence[Reasoning]:
        if not (new := self._grow(name, piece)):
            return ()
        self._thought_in = self._thought_in or name
        return (Reasoning(new),) if self._thought_in == name else ()

    def _take_audio(self, audio: Wire) -> Sequence[str]:
        rest = {name: audio[name] for name in audio if name not in ("data", "transcript")}
        _merge(self._message, {"audio": rest}, self.budget)
        if data := audio.get("data"):
            self.budget.spend(len(data))
            self._clip += base64.b64decode(data)  # each piece has its own padding
        return self._say("transcript", audio.get("transcript") or "")

    def _take_call(self, piece: Wire) -> list[Shown]:
        index, shown = piece.get("index"), []
        call = self._by_index.get(index)
        if call is None and index is None and self._calls:
            call = self._calls[-1]
        if call is None or _begins_another(piece, call):
            shown = self._show_closed_calls() if self._calls else self._show_attachments()
            self.budget.spend(256)  # for what `_finished` fills in
            call = self._by_index[index] = {}
            self._calls.append(call)
            self.finish_reason = None  # some servers send a finish reason after each call
        elif any(call is settled for settled in self._calls[: self._settled]):
            if (fields(piece.get("function")).get("arguments") or "").strip():
                raise ModelStreamError("the model's stream went on with a call that had ended")
            return []
        given = {name: piece[name] for name in piece if name != "index" and piece[name] is not None}
        _merge(call, given, self.budget)
        return shown

    def _show_closed_calls(self) -> list[Shown]:
        """Show the calls with closed JSON, up to the first open one, as calls may interleave."""
        shown = []
        for call in self._calls[self._settled :]:
            if not is_closed(_arguments(call)):
                break
            shown += self._keep(call)
            self._settled += 1
        return shown

    def _show_attachments(self) -> list[Shown]:
        """Show new audio and citations, which come between the text and the calls in `parts`."""
        if not (self._message.get("annotations") or self._message.get("audio")):
            return []
        attachments = [p for p in parts_of(self._without_calls()) if isinstance(p, File | Source)]
        new, self._attachments_shown = attachments[self._attachments_shown :], len(attachments)
        return self.show(new)

    def _finish(self, reason: FinishReason) -> list[Shown]:
        shown = self._show_attachments()
        for call in self._calls[self._settled :]:
            if reason in ("stop", "tool_calls") or is_closed(_arguments(call)):
                shown += self._keep(call)
            self._settled += 1
        if self.finish_reason in (None, "stop"):  # a last chunk with the usage may say "stop" again
            self.finish_reason = "refusal" if self._words.get("refusal") else reason
        return shown

    def _keep(self, call: Wire) -> list[Shown]:
        finished = _finished(call)
        parts = parts_of({"role": "assistant", **self._as_fields([finished])})
        self._kept.append(finished)
        return self.show(parts)

    def _without_calls(self) -> Wire:
        message: Wire = _plain(self._message)
        message |= {name: str(words) for name, words in self._words.items()}
        if (transcript := message.pop("transcript", None)) is not None:
            data = base64.b64encode(self._clip).decode()
            message["audio"] |= {"data": data, "transcript": transcript}
        return message

    def _with_calls(self, message: Wire) -> Wire:
        return message | self._as_fields(self._kept) if self._kept else message

    def _as_fields(self, calls: list[Wire]) -> Wire:
        if self._has_old_call:
            return {"function_call": calls[0]["function"]}
        return {"tool_calls": calls}


def _ends_audio(audio: Wire) -> bool:
    """A spoken answer may have no finish reason. Its last chunk says only when the clip expires."""
    return bool(audio.get("expires_at")) and not (audio.get("data") or audio.get("transcript"))


def _text_in(content: list[object]) -> str:
    """Join the text of a list of parts, which Mistral's reasoning models send as content."""
    return "".join(fields(part).get("text") or "" for part in content)


def _begins_another(piece: Wire, call: Wire) -> bool:
    """Whether `piece` starts a new call, and does not continue `call`.

    Some servers give every call the same index, or none. A call's first piece always has its name.
    """
    function = fields(piece.get("function"))
    if not (function.get("name") or piece.get("custom")):
        return False
    if piece.get("id") and call.get("id") and piece["id"] != str(call["id"]):
        return True
    opens_arguments = str(function.get("arguments")).startswith("{")
    is_renamed = function.get("name") != str(fields(call.get("function")).get("name"))
    if is_renamed and piece.get("index") is None:
        return True
    return (opens_arguments or is_renamed) and is_closed(_arguments(call))


def _arguments(call: Wire) -> object:
    return _plain(fields(call.get("function")).get("arguments"))


def _finished(call: Wire) -> Wire:
    """Return the call with the fields that the API requires and that some servers do not send."""
    wire: Wire = _plain(call)
    wire["id"] = str(wire.get("id") or new_call_id())
    wire["type"] = wire.get("type") or "function"
    if wire["type"] == "function":
        function = wire.setdefault("function", {})
        function["name"] = function.get("name") or ""
        function["arguments"] = function.get("arguments") or ""
    return wire


def _merge(held: Wire, delta: Wire, budget: Budget) -> None:
    """Strings grow, objects merge, lists get longer, and anything else is replaced."""
    for name, value in delta.items():
        old = held.get(name)
        if name not in held:
            name = budget.copy(name)
        if value is None or (value == old and not isinstance(value, list)):
            held.setdefault(name, None)
        elif isinstance(value, str):
            if not isinstance(old, Growing):
                old = held[name] = Growing(budget)
            if not (name in _LABELS and old and (name != "name" or value == str(old))):
                old.add(value)
        elif isinstance(value, list) and name == "reasoning_details":
            held[name] = old or []
            for detail in value:
                _merge_detail(held[name], fields(detail), budget)
        elif isinstance(value, list):
            longer = old if isinstance(old, list) else []
            longer += budget.copy(value)
            held[name] = longer
        elif name in ("audio", "custom", "function"):
            held[name] = old or {}
            _merge(held[name], sent_fields(value), budget)
        else:
            held[name] = budget.copy(value)


def _merge_detail(details: list[Wire], piece: Wire, budget: Budget) -> None:
    """Merge a piece of OpenRouter's thinking. Each block must go back whole, with its signature."""
    last = details[-1] if details else {}
    is_same = all(_plain(last.get(name)) == piece.get(name) for name in ("type", "index"))
    if not (last and is_same) or last.get("data") or (last.get("signature") and piece.get("text")):
        details.append({})
    _merge(details[-1], piece, budget)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, Growing) else value
