// One open chat: its title and buttons, its log, and the box for the next question.

import { asRefusal } from "./api.js";
import { Chat } from "./chat.js";
import { Composer } from "./composer.js";
import { fromTemplate, named, setText } from "./dom.js";
import { Log } from "./log.js";

export class Pane {
  node = fromTemplate("pane");
  #ui = named(this.node);
  #log;
  #composer;
  #notice = null; // {message, error}: why the last click did nothing
  #onChange;

  constructor(id, { isNew, onChange, onClose }) {
    const chat = (this.chat = new Chat(id, { isNew, onChange: () => this.#update() }));
    this.#onChange = onChange;
    this.#log = new Log(chat, this);
    this.#composer = new Composer(`draft ${id}`, {
      send: (question) => this.start(() => chat.ask(question)),
      stop: () => this.#stop(),
      changed: () => this.warn(""),
      warn: (text) => this.warn(text),
    });

    const ui = this.#ui;
    ui.welcome.after(this.#log.node);
    ui.footer.append(this.#composer.node);
    ui.export.href = `/api/${chat.path}/export`;
    ui.rename.onclick = () => this.#beginRenaming();
    ui.delete.onclick = () => this.#delete(onClose);
    ui.close.onclick = onClose;
    for (const button of ui.welcome.querySelectorAll("button")) {
      button.onclick = () => this.#composer.suggest(button.querySelector("span").textContent);
    }
    this.node.onkeydown = (event) => {
      if (event.key === "Escape" && !event.isComposing && chat.isRunning) this.#stop();
    };
    this.#takeDroppedFiles();
    this.#update();
  }

  focus() {
    this.#composer.focus();
  }

  scrollToEnd() {
    this.#log.scrollToEnd();
  }

  async showHit(hit) {
    if (await this.attempt(() => this.chat.reach(hit))) this.#log.pointTo(hit.message_id);
  }

  // Runs what a click asks for, and says why if the server refuses. Returns whether it worked.
  async attempt(action) {
    this.warn("");
    try {
      await action();
      return true;
    } catch (error) {
      const refusal = asRefusal(error);
      if (!this.chat.trouble) this.#notice = refusal; // otherwise that is shown, while it lasts
      this.#showNotice();
      return false;
    }
  }

  // The same, for what starts a reply.
  start(action) {
    this.focus(); // the button that has the focus is about to go
    this.scrollToEnd();
    return this.attempt(action);
  }

  warn(message) {
    this.#notice = message ? { message } : null;
    this.#showNotice();
  }

  #update() {
    const { info, messages, isGone, isLoaded, isRunning } = this.chat;
    const ui = this.#ui;
    const tokens = (info?.usage.input_tokens ?? 0) + (info?.usage.output_tokens ?? 0);
    this.node.ariaLabel = info?.title ?? (isGone || !isLoaded ? "Chat" : "New chat");
    setText(ui.title, this.node.ariaLabel);
    setText(ui.tokens, tokens ? `${tokens.toLocaleString("en")} tokens` : "");
    ui.rename.hidden = ui.export.hidden = ui.delete.hidden = !info;
    ui.gone.hidden = !isGone;
    this.#composer.isClosed = isGone;
    ui.welcome.hidden = !isLoaded || isGone || messages.length > 0;
    this.#log.node.hidden = isGone || !ui.welcome.hidden;
    this.#composer.isRunning = isRunning;
    this.#composer.settle(messages);
    if (!isRunning && this.#notice?.error === "ConversationBusy") this.#notice = null;
    this.#showNotice();
    this.#log.update();
    this.#onChange();
  }

  #showNotice() {
    setText(this.#ui.notice, (this.chat.trouble ?? this.#notice)?.message ?? "");
  }

  #stop() {
    this.focus();
    this.attempt(() => this.chat.stop());
  }

  #beginRenaming() {
    const { title, newTitle, rename } = this.#ui;
    const original = this.chat.info.title ?? "";
    [title.hidden, newTitle.hidden, newTitle.value] = [true, false, original];
    newTitle.focus();
    newTitle.select();
    newTitle.onkeydown = (event) => {
      if (!["Enter", "Escape"].includes(event.key) || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Escape") newTitle.value = original;
      rename.focus();
    };
    newTitle.onblur = () => {
      [title.hidden, newTitle.hidden] = [false, true];
      if (newTitle.value !== original) this.attempt(() => this.chat.rename(newTitle.value));
    };
  }

  async #delete(onClose) {
    if (!confirm("Delete this chat for good?")) return;
    if (!(await this.attempt(() => this.chat.delete()))) return;
    this.#composer.clear();
    onClose();
  }

  #takeDroppedFiles() {
    const { classList } = this.node;
    this.node.ondragover = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      classList.add("dropping");
    };
    this.node.ondragleave = () => classList.remove("dropping");
    this.node.ondrop = (event) => {
      classList.remove("dropping");
      if (event.dataTransfer.files.length === 0) return;
      event.preventDefault();
      this.#composer.addFiles(event.dataTransfer.files);
      this.focus();
    };
  }
}
