// Reads a running reply, which comes as the AI SDK's UI message stream, always from its start.
//
// Streams are rationed with Web Locks, or they would use up the browser's six connections. Three
// may stay open. Any others take turns on a fourth, and each shows how far it got in its turn.

import { request } from "./api.js";

const LASTING_STREAMS = 3;
const TURN_MS = 400;

// Calls `show` with the answer so far. Returns whether the reply has ended, or only the connection.
export async function readReply(path, signal, show) {
  for (let slot = 0; slot < LASTING_STREAMS; slot++) {
    const readIfFree = (lock) => lock && read(path, signal, show);
    const hasEnded = await navigator.locks.request(`reply ${slot}`, { ifAvailable: true }, readIfFree);
    if (hasEnded !== null) return hasEnded;
  }
  return navigator.locks.request("shared reply", async () => {
    const turn = new AbortController();
    let answer = null;
    const endSoon = () => setTimeout(() => turn.abort(), TURN_MS);
    const either = AbortSignal.any([signal, turn.signal]);
    const hasEnded = await read(path, either, (soFar) => (answer = soFar), endSoon);
    if (answer && !signal.aborted) show(answer);
    return hasEnded;
  });
}

async function read(path, signal, show, onOpen) {
  const response = await request("GET", path, { signal }).catch(() => null);
  if (!response) return false;
  if (response.status === 204) return true;
  onOpen?.();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const answer = { role: "assistant", parts: [] };
  let unread = "";
  while (true) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined || signal.aborted) return false;
    const lines = (unread + value).split("\n");
    unread = lines.pop();
    const events = lines.filter((line) => line.startsWith("data: ")).map((line) => line.slice(6));
    for (const data of events) if (data !== "[DONE]") apply(JSON.parse(data), answer);
    if (answer.id) show(answer);
    if (events.includes("[DONE]")) return true;
  }
}

// Builds the message that the history will have. The page reads the history once the reply ends, so
// it passes over the chunks that tell how it ended.
function apply(chunk, answer) {
  const { parts } = answer;
  const [kind] = chunk.type.split("-");
  const text = () => parts.findLast((part) => part.type === kind && part.id === chunk.id);
  const call = () => parts.findLast((part) => part.toolCallId === chunk.toolCallId);
  switch (chunk.type) {
    case "start":
      answer.id = chunk.messageId;
      break;
    case "text-start":
    case "reasoning-start":
      parts.push({ type: kind, id: chunk.id, text: "", state: "streaming" });
      break;
    case "text-delta":
    case "reasoning-delta":
      text().text += chunk.delta;
      break;
    case "text-end":
    case "reasoning-end":
      text().state = "done";
      break;
    case "tool-input-available":
      parts.push({ ...chunk, type: `tool-${chunk.toolName}`, state: "input-available" });
      break;
    case "tool-approval-request":
      Object.assign(call(), { state: "approval-requested", approval: { id: chunk.approvalId } });
      break;
    case "tool-output-available":
    case "tool-output-error":
    case "tool-output-denied": {
      const { output, errorText } = chunk;
      Object.assign(call(), { state: chunk.type.slice("tool-".length), output, errorText });
    }
  }
}
