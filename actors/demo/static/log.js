// The messages of one conversation: those that are stored, and then the reply that is streaming.

import { fromTemplate, setChildren } from "./dom.js";

function bubble({ role, content = "", interrupted, cause }) {
  const node = fromTemplate("message");
  const who = role === "user" ? "You" : "Assistant";
  node.classList.add(role);
  node.querySelector(".who").textContent = interrupted ? `${who} · interrupted` : who;
  node.querySelector(".text").textContent = content;
  node.querySelector(".cause").textContent = cause ? `Cut short: ${cause}.` : "";
  return node;
}

export class Log {
  #node;
  #actions;
  #stored = new Map(); // bubbles, by the JSON of their messages
  #marker = fromTemplate("window");
  #summary = fromTemplate("summary");
  #question = null;
  #answer = null;
  #sticksToEnd = true;
  #lastTop = 0;

  // `actions` has edit(message), retry(message) and switchTo(id).
  constructor(node, actions) {
    this.#node = node;
    this.#actions = actions;
    node.onscroll = () => this.#noteScroll();
    // Closing the pane shrinks the log to nothing, so it opens again at its end.
    new ResizeObserver(() => this.#keepingPlace(() => {})).observe(node);
  }

  show({ messages, window_start, summary, reply_id }) {
    const before = this.#stored;
    this.#stored = new Map();
    for (const message of messages) {
      const json = JSON.stringify(message);
      this.#stored.set(json, before.get(json) ?? this.#storedBubble(message));
    }
    const nodes = [...this.#stored.values()];
    if (window_start > 0) nodes.splice(window_start, 0, this.#marker);
    if (summary) nodes.splice(window_start, 0, this.#summaryOf(summary));
    this.#question = null;
    this.#answer = reply_id && bubble({ role: "assistant" });
    if (this.#answer) {
      this.#answer.classList.add("live");
      nodes.push(this.#answer);
    }
    this.#keepingPlace(() => setChildren(this.#node, nodes));
  }

  showQuestion(content) {
    if (this.#question) return;
    this.#question = bubble({ role: "user", content });
    this.#keepingPlace(() => this.#answer.before(this.#question));
  }

  appendText(text) {
    this.#keepingPlace(() => this.#answer.querySelector(".text").append(text));
  }

  scrollToEnd() {
    this.#sticksToEnd = true;
    this.#lastTop = 0;
    this.#keepingPlace(() => {});
  }

  #summaryOf(text) {
    const body = this.#summary.querySelector("p");
    if (body.textContent !== text) body.textContent = text; // which would drop a selection
    return this.#summary;
  }

  #storedBubble(message) {
    const node = bubble(message);
    const tools = node.appendChild(fromTemplate("tools"));
    const find = (selector) => tools.querySelector(selector);
    find(".edit").onclick = () => this.#actions.edit(message);
    find(".retry").onclick = () => this.#actions.retry(message);
    find(message.role === "user" ? ".retry" : ".edit").remove();

    const { alternatives } = message;
    const index = alternatives.indexOf(message.id);
    find(".place").textContent = `${index + 1} of ${alternatives.length}`;
    for (const [selector, step] of [[".previous", -1], [".next", 1]]) {
      const id = alternatives[index + step];
      find(selector).disabled = !id;
      find(selector).onclick = () => this.#actions.switchTo(id);
    }
    if (alternatives.length < 2) find(".versions").remove();
    return node;
  }

  // The view follows new text until the reader scrolls up, and again once they are back at the end.
  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#node;
    if (scrollHeight - scrollTop - clientHeight < 2) this.#sticksToEnd = true;
    else if (scrollTop < this.#lastTop) this.#sticksToEnd = false;
    this.#lastTop = scrollTop;
  }

  #keepingPlace(change) {
    this.#noteScroll(); // the scroll event comes a frame late
    change();
    this.#node.scrollTop = this.#sticksToEnd ? this.#node.scrollHeight : this.#lastTop;
    this.#lastTop = this.#node.scrollTop;
  }
}
