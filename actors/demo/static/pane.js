// One open conversation. Text only ever enters the page through textContent.

import { call, explain, stream } from "./api.js";

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function bubble({ role, content, interrupted }) {
  const node = element("div", `message ${role}`, "");
  const who = role === "user" ? "You" : "Assistant";
  node.append(element("small", "who", interrupted ? `${who} · interrupted` : who));
  node.append(element("p", "text", content));
  return node;
}

export class Pane {
  #messages = [];
  #streaming = false;
  #busyElsewhere = false;
  #gone = false;
  #loads = 0;

  constructor(id, { onChange, onClose }) {
    this.path = `conversations/${encodeURIComponent(id)}`;
    this.id = id;
    this.onChange = onChange;
    this.node = document.querySelector("#pane").content.firstElementChild.cloneNode(true);
    this.input = this.#find("textarea");
    this.log = this.#find(".log");
    this.title = null;

    this.#find("form").onsubmit = (event) => {
      event.preventDefault();
      this.#send();
    };
    this.input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#send();
    };
    this.node.onkeydown = (event) => {
      if (event.key === "Escape") this.#find(".stop").click();
    };
    this.#find(".regenerate").onclick = () => this.#regenerate();
    this.#find(".stop").onclick = () => this.#attempt(() => this.#stop());
    this.#find(".export").onclick = () => this.#attempt(() => this.#export());
    this.#find(".close").onclick = onClose;
    this.#find(".delete").onclick = () => this.#attempt(async () => {
      if (!confirm("Delete this conversation for good?")) return;
      await call("DELETE", this.path);
      onClose();
      onChange();
    });
    this.#updateControls();
  }

  set title(text) {
    this.#find("h2").textContent = this.node.ariaLabel = text ?? "New conversation";
  }

  async reload() {
    if (!this.#streaming && !this.#gone) await this.#attempt(() => this.#load());
  }

  #find(selector) {
    return this.node.querySelector(selector);
  }

  async #load() {
    const load = ++this.#loads;
    const { messages, window_start } = await call("GET", this.path);
    if (load !== this.#loads) return; // a reply has begun since, and owns the log
    this.#messages = messages;
    const nodes = messages.map(bubble);
    if (window_start > 0) {
      nodes.splice(window_start, 0, element("p", "window", "The model remembers from here"));
    }
    this.log.replaceChildren(...nodes);
    this.log.scrollTop = this.log.scrollHeight;
  }

  async #send() {
    const text = this.input.value;
    if (this.#streaming || this.#gone || !text.trim()) return;
    this.input.value = "";
    const question = this.log.appendChild(bubble({ role: "user", content: text }));
    const failure = await this.#reply("messages", { text });
    const kept = this.#messages.findLast(({ role }) => role === "user")?.content === text;
    if (failure && !(failure.reason && kept)) {
      question.remove();
      this.input.value = [text, this.input.value].filter(Boolean).join("\n");
    }
  }

  async #regenerate() {
    if (this.log.lastElementChild?.matches(".assistant")) this.log.lastElementChild.remove();
    await this.#reply("regenerate");
  }

  async #reply(route, body) {
    const answer = this.log.appendChild(bubble({ role: "assistant", content: "" }));
    this.log.scrollTop = this.log.scrollHeight;
    this.#loads++;
    this.#streaming = true;
    this.#busyElsewhere = false;
    this.#find(".notice").textContent = "";
    this.input.focus(); // the button that had the focus is about to be disabled
    this.#updateControls();
    const failure = await this.#attempt(() => stream(`${this.path}/${route}`, body, (text) => {
      const following = this.log.scrollHeight - this.log.scrollTop - this.log.clientHeight < 40;
      answer.lastChild.append(text);
      if (following) this.log.scrollTop = this.log.scrollHeight;
    }));
    await this.#attempt(() => this.#load());
    if (failure) answer.remove();
    this.#streaming = false;
    this.#updateControls();
    this.onChange();
    return failure;
  }

  async #stop() {
    this.input.focus();
    await call("POST", `${this.path}/stop`);
    if (this.#busyElsewhere) this.#find(".notice").textContent = "Stopped.";
    this.#busyElsewhere = false;
    await this.reload();
  }

  async #export() {
    const { messages } = await call("GET", this.path);
    const file = new Blob([JSON.stringify({ id: this.id, messages }, null, 2)]);
    const link = element("a", "", "");
    link.href = URL.createObjectURL(file);
    link.download = `conversation-${this.id}.json`;
    link.click();
    URL.revokeObjectURL(link.href);
  }

  // Shows the failure, if there is one, and returns it.
  async #attempt(action) {
    try {
      await action();
    } catch (failure) {
      this.#find(".notice").textContent = explain(failure);
      this.#gone ||= failure.error === "ConversationUnavailable";
      this.#busyElsewhere ||= failure.error === "ConversationBusy";
      return failure;
    } finally {
      this.#updateControls();
    }
  }

  #updateControls() {
    const idle = !this.#streaming && !this.#gone;
    this.log.ariaBusy = this.#streaming;
    this.input.readOnly = this.#gone;
    this.#find(".send").disabled = !idle;
    this.#find(".regenerate").disabled = !idle || this.#messages.length === 0;
    this.#find(".stop").disabled = this.#gone || !(this.#streaming || this.#busyElsewhere);
    this.#find(".export").disabled = this.#find(".delete").disabled = this.#gone;
  }
}
