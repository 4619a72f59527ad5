"""An answer as Gemini gives it. It signs its first call, or else its last part."""

from tests.support.scripted import answers
from tests.support.scripted.answers import Call, Refuse, Say, Search, Think, tokens

ERROR = {"error": {"code": 503, "status": "UNAVAILABLE", "message": answers.PRIVATE}}
_SIGNATURE = {"thoughtSignature": "c2lnbmVk"}


def response(answer):
    parts = []
    for part in (part for piece in answer.pieces for part in _parts(piece)):
        if parts and parts[-1].keys() == part.keys() == {"text"}:
            part = {"text": parts.pop()["text"] + part["text"]}
        parts.append(part)
    for part in [part for part in parts if "functionCall" in part][:1] or parts[-1:]:
        part |= _SIGNATURE
    reason = answer.reason(stop="STOP", length="MAX_TOKENS", calls="STOP", refusal="SAFETY")
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": reason}
    if cited := [{"web": {"uri": s.cites, "title": "A page"}} for s in answer.all(Say) if s.cites]:
        candidate["groundingMetadata"] = {"groundingChunks": cited}
    return {
        "candidates": [candidate],
        "modelVersion": answers.MODEL,
        "responseId": f"r{answer.serial}",
        "usageMetadata": {
            "promptTokenCount": answers.INPUT,
            "cachedContentTokenCount": answers.CACHED,
            "candidatesTokenCount": answers.OUTPUT - answers.THINKING,
            "thoughtsTokenCount": answers.THINKING,
            "totalTokenCount": answers.INPUT + answers.OUTPUT,
        },
    }


def events(answer):
    whole = response(answer)
    [candidate] = whole["candidates"]
    usage = {"promptTokenCount": answers.INPUT, "totalTokenCount": answers.INPUT}
    last = {"text": ""}
    for part in candidate["content"]["parts"]:
        pieces = [part]
        if "text" in part:
            if part.pop("thoughtSignature", None):
                last |= _SIGNATURE
            pieces = [part | {"text": token} for token in tokens(part["text"])]
        for piece in pieces:
            candidates = [{"index": 0, "content": {"role": "model", "parts": [piece]}}]
            yield whole | {"candidates": candidates, "usageMetadata": usage}
    yield whole | {"candidates": [candidate | {"content": {"role": "model", "parts": [last]}}]}


def _parts(piece):
    match piece:
        case Say(text) | Refuse(text):
            yield {"text": text}
        case Think(text):
            yield {"text": text, "thought": True}
        case Search(query, url):
            yield {"executableCode": {"language": "PYTHON", "code": f"search({query!r})"}}
            yield {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": url}}
        case Call(name, arguments) if not piece.is_cut:  # its calls come whole, and have no ids
            yield {"functionCall": {"name": name, "args": arguments}}
