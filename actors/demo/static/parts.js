// The parts of a message. Each function makes a node, and returns it with the way to update it.

import { fromTemplate, named, setText } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

const TOOL_STATES = {
  "approval-requested": "Waiting for you",
  "output-available": "Done",
  "output-error": "Failed",
  "output-denied": "Denied",
};

// The function that shows this part, if there is one.
export function viewFor({ type }, role) {
  if (type === "text") return role === "user" ? plainText : markdownText;
  if (type === "reasoning") return reasoning;
  if (type === "file") return file;
  return type.startsWith("tool-") ? toolCall : null;
}

function plainText() {
  const node = fromTemplate("text");
  return { node, update: ({ text }) => setText(node, text) };
}

function markdownText() {
  const node = fromTemplate("markdown");
  let shown = null;
  function update({ text }) {
    if (text !== shown) node.replaceChildren(renderMarkdown(text));
    shown = text;
  }
  return { node, update };
}

// It is open while the model thinks, and folds when it has done. In between it is the reader's.
function reasoning() {
  const node = fromTemplate("reasoning");
  const { label, thought } = named(node);
  let wasThinking = false;
  function update({ text, state }) {
    const isThinking = state === "streaming";
    if (isThinking !== wasThinking) node.open = isThinking;
    wasThinking = isThinking;
    setText(label, isThinking ? "Thinking…" : "Reasoning");
    setText(thought, text);
  }
  return { node, update };
}

function toolCall({ decide }) {
  const node = fromTemplate("tool");
  const { name, status, input, output, decision, approve, deny } = named(node);
  function update(part, { isRunning }) {
    const isApproved = part.state === "output-available" && part.approval?.approved;
    const hasInput = Object.keys(part.input ?? {}).length > 0;
    node.dataset.state = part.state;
    setText(name, part.type.slice("tool-".length));
    setText(status, isApproved ? "Approved" : (TOOL_STATES[part.state] ?? "Running…"));
    setText(input, hasInput ? asText(part.input) : "");
    setText(output, asText(part.output ?? part.errorText ?? ""));
    decision.hidden = part.state !== "approval-requested";
    decision.disabled = isRunning;
    approve.onclick = () => decide(part, true);
    deny.onclick = () => decide(part, false);
  }
  return { node, update };
}

function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

export function file() {
  const node = fromTemplate("file");
  const { picture, name } = named(node);
  let shown = null;
  function update({ url, mediaType, filename = "File" }) {
    setText(name, filename);
    if (url === shown) return;
    shown = url;
    const isOurs = url.startsWith("/api/") || url.startsWith("data:");
    const isPicture = isOurs && /^image\/(gif|jpeg|png|webp)$/.test(mediaType);
    node.classList.toggle("picture", isPicture);
    if (isPicture) Object.assign(picture, { src: url, alt: filename });
    if (isOurs) Object.assign(node, { href: url, download: filename });
    else node.removeAttribute("href");
  }
  return { node, update };
}
