// A box in which a question is written or edited, with its files.
//
// A question stays in the box, through a reload too, until the history has it. So nothing that is
// typed is lost, whether the server refuses it or never hears of it.

import { textOf } from "./chat.js";
import { fromTemplate, named, setChildren } from "./dom.js";
import { file } from "./parts.js";
import { recall, remember } from "./remembered.js";

const MOST_BYTES = 10 * 2 ** 20; // the server's limit, so that a film is not read in vain

export class Composer {
  node = fromTemplate("composer");
  #ui = named(this.node);
  #name;
  #actions;
  #id;
  #files;
  #isClosed = false;
  #reading = Promise.resolve(); // of files that have just been added

  static hasDraft(name) {
    return recall(name) !== null;
  }

  // `actions` has send(question), changed(), warn(text), and stop() or, for an edit, cancel().
  constructor(name, actions, original = null) {
    this.#name = name;
    this.#actions = actions;
    const { box, picker, attach, stop, cancel, send } = this.#ui;
    const draft = recall(name);
    const originalFiles = original?.parts.filter(({ type }) => type === "file");
    this.#id = original?.id ?? draft?.id ?? crypto.randomUUID();
    box.value = draft?.text ?? (original ? textOf(original) : "");
    this.#setFiles(recall(`${name} files`) ?? originalFiles ?? []);
    if (original) {
      cancel.hidden = false;
      box.ariaLabel = "Your edited message";
      send.ariaLabel = send.title = "Send the edit";
      this.#save();
    }

    this.node.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    box.onkeydown = (event) => this.#onKey(event);
    box.oninput = () => this.#changed();
    box.onpaste = (event) => {
      if (event.clipboardData.files.length === 0) return;
      event.preventDefault();
      this.addFiles(event.clipboardData.files);
    };
    attach.onclick = () => picker.click();
    picker.onchange = () => {
      this.addFiles(picker.files);
      picker.value = "";
    };
    stop.onclick = actions.stop;
    cancel.onclick = actions.cancel;
  }

  focus() {
    this.#ui.box.focus();
  }

  set isRunning(isRunning) {
    this.#ui.stop.hidden = !isRunning;
    this.#ui.send.hidden = isRunning;
  }

  // What was typed can still be copied.
  set isClosed(isClosed) {
    this.#isClosed = this.#ui.send.disabled = this.#ui.attach.disabled = isClosed;
    this.node.hidden = isClosed && !this.#ui.box.value;
  }

  suggest(text) {
    this.#ui.box.value = text;
    this.#submit();
  }

  addFiles([...chosen]) {
    this.#reading = this.#reading.then(async () => {
      for (const each of chosen) {
        const url = each.size && each.size <= MOST_BYTES ? await dataUrlOf(each) : null;
        if (!url) return this.#actions.warn(`${each.name} is empty, unreadable or over 10 MiB.`);
        const part = { type: "file", url, mediaType: each.type, filename: each.name };
        this.#setFiles([...this.#files, part]);
        this.#changed();
      }
    });
  }

  // Empties the box once its question is stored. If more has been typed since, that is a new one.
  settle(messages) {
    const stored = messages.find(({ id }) => id === this.#id);
    if (!stored) return;
    this.#id = crypto.randomUUID();
    if (textOf(stored) === this.#ui.box.value.trim()) this.clear();
    this.#changed();
  }

  clear() {
    this.#ui.box.value = "";
    this.#setFiles([]);
    remember(this.#name, null);
    remember(`${this.#name} files`, null);
  }

  #onKey(event) {
    if (event.isComposing) return;
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      this.#submit();
    } else if (event.key === "Escape" && this.#actions.cancel) {
      event.stopPropagation();
      this.#actions.cancel();
    }
  }

  async #submit() {
    const { box } = this.#ui;
    if (box.readOnly || this.#isClosed) return;
    box.readOnly = true;
    try {
      await this.#reading;
      const text = box.value.trim();
      const parts = [...this.#files, ...(text ? [{ type: "text", text }] : [])];
      this.#save();
      if (parts.length) await this.#actions.send({ id: this.#id, role: "user", parts });
    } finally {
      box.readOnly = false;
    }
  }

  #setFiles(files) {
    this.#files = files;
    remember(`${this.#name} files`, files); // apart from the text, which is saved at every key
    setChildren(this.#ui.files, files.map((part) => this.#attachment(part)));
  }

  #attachment(part) {
    const node = fromTemplate("attachment");
    const { detach } = named(node);
    const view = file();
    view.update(part);
    node.prepend(view.node);
    detach.ariaLabel = `Remove ${part.filename ?? "the file"}`;
    detach.onclick = () => {
      this.#setFiles(this.#files.filter((other) => other !== part));
      this.#changed();
      this.focus();
    };
    return node;
  }

  #changed() {
    this.#save();
    this.#actions.changed();
  }

  #save() {
    remember(this.#name, { id: this.#id, text: this.#ui.box.value });
  }
}

function dataUrlOf(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result);
    reader.readAsDataURL(blob);
  });
}
