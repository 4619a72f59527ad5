// One message: its parts, its buttons, and the box in which a question is edited.

import { textOf } from "./chat.js";
import { Composer } from "./composer.js";
import { copy, fromTemplate, named, setChildren, setText } from "./dom.js";
import { viewFor } from "./parts.js";

export class MessageView {
  node = fromTemplate("message");
  #ui = named(this.node);
  #chat;
  #pane;
  #message;
  #wasRunning;
  #parts = []; // {make, node, update} for each part that is shown
  #editor = null;

  constructor(chat, pane) {
    this.#chat = chat;
    this.#pane = pane;
    const ui = this.#ui;
    ui.previous.onclick = () => this.#step(-1);
    ui.next.onclick = () => this.#step(1);
    ui.copy.onclick = () => copy(ui.copy, textOf(this.#message));
    ui.edit.onclick = () => this.#openEditor().focus();
    ui.regenerate.onclick = () => pane.start(() => chat.regenerate(this.#message));
    ui.good.onclick = () => this.#rate(1);
    ui.bad.onclick = () => this.#rate(-1);
    ui.remove.onclick = () => this.#remove();
  }

  get id() {
    return this.#message.id;
  }

  update(message, { isLive }) {
    const { isRunning } = this.#chat;
    // Each word of a reply updates the whole log, and only the live message has changed.
    if (message === this.#message && isRunning === this.#wasRunning && !isLive) return;
    const isFirstTime = !this.#message;
    [this.#message, this.#wasRunning] = [message, isRunning];
    const { role, metadata = {} } = message;
    this.node.dataset.role = role;
    this.node.ariaLabel = role === "user" ? "You" : "Assistant";
    this.node.classList.toggle("live", isLive);
    this.node.classList.toggle("removed", Boolean(metadata.redacted));
    this.#showParts(message);
    this.#showButtons(role === "user", metadata);
    if (isFirstTime && Composer.hasDraft(this.#draftName)) this.#openEditor();
  }

  #showParts({ role, parts, metadata }) {
    const shown = metadata?.redacted ? [] : parts.filter((part) => viewFor(part, role));
    const decide = (part, isApproved) =>
      this.#pane.start(() => this.#chat.decide(this.#message, part, isApproved));
    this.#parts = shown.map((part, index) => {
      const make = viewFor(part, role);
      const old = this.#parts[index];
      const view = old?.make === make ? old : { make, ...make({ decide }) };
      view.update(part, this.#chat);
      return view;
    });
    setChildren(this.#ui.parts, this.#parts.map(({ node }) => node));
  }

  #showButtons(isQuestion, { versions, version, rating, usage, interrupted, redacted }) {
    const ui = this.#ui;
    ui.versions.hidden = !versions;
    setText(ui.place, versions ? `${version + 1} / ${versions.length}` : "");
    // Not `disabled`, which would take the focus from a keyboard that has stepped to the end.
    ui.previous.ariaDisabled = this.#chat.isRunning || !versions?.[version - 1];
    ui.next.ariaDisabled = this.#chat.isRunning || !versions?.[version + 1];
    ui.copy.hidden = Boolean(redacted) || !textOf(this.#message);
    ui.remove.hidden = Boolean(redacted);
    ui.edit.hidden = !isQuestion || Boolean(redacted);
    ui.regenerate.hidden = isQuestion;
    ui.regenerate.disabled = this.#chat.isRunning;
    ui.good.hidden = ui.bad.hidden = isQuestion || Boolean(redacted);
    ui.good.ariaPressed = rating === 1;
    ui.bad.ariaPressed = rating === -1;
    ui.unfinished.hidden = !interrupted;
    setText(ui.usage, usage ? `${usage.input_tokens ?? 0} in · ${usage.output_tokens ?? 0} out` : "");
  }

  #step(by) {
    const { versions, version } = this.#message.metadata;
    const other = versions[version + by];
    if (other && !this.#chat.isRunning) this.#pane.attempt(() => this.#chat.switchTo(other));
  }

  #rate(rating) {
    const isTakenBack = this.#message.metadata?.rating === rating;
    this.#pane.attempt(() => this.#chat.rate(this.#message, isTakenBack ? null : rating));
  }

  #remove() {
    if (!confirm("Erase this message for good? The model will no longer be sent it.")) return;
    this.#pane.focus();
    this.#pane.attempt(() => this.#chat.remove(this.#message));
  }

  // Each question has a draft of its own, so to edit one never costs the draft of another.
  get #draftName() {
    return `edit ${this.#chat.id} ${this.#message.id}`;
  }

  #openEditor() {
    const actions = {
      send: async (question) => {
        if (await this.#pane.start(() => this.#chat.edit(question))) this.#closeEditor();
        else this.#editor?.focus();
      },
      cancel: () => {
        this.#closeEditor();
        this.#ui.edit.focus();
      },
      changed: () => this.#pane.warn(""),
      warn: (text) => this.#pane.warn(text),
    };
    this.#editor = new Composer(this.#draftName, actions, this.#message);
    this.node.append(this.#editor.node);
    return this.#editor;
  }

  #closeEditor() {
    this.#editor?.clear();
    this.#editor?.node.remove();
    this.#editor = null;
  }
}
