// The box where a question is written or edited. What is in it survives a reload.

import { recall, remember } from "./remembered.js";

export class Composer {
  #input;
  #banner;
  #storageName;
  #editing = null; // {id, setAside}: the question being edited, and what was in the box before

  constructor(form, conversationId, onSubmit) {
    this.#input = form.querySelector("textarea");
    this.#banner = form.querySelector(".editing");
    this.#storageName = `draft ${conversationId}`;
    const { text = "", editing = null } = recall(this.#storageName);
    this.#set(text, editing);

    form.querySelector(".cancel").onclick = () => {
      this.clear();
      this.#input.focus();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      if (this.question.text.trim()) onSubmit(this.question);
    };
    this.#input.oninput = () => this.#remember();
    this.#input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    };
  }

  get question() {
    return { text: this.#input.value, instead_of: this.#editing?.id };
  }

  edit(id, text) {
    this.#set(text, { id, setAside: this.#editing?.setAside ?? this.#input.value });
  }

  clear() {
    this.#set(this.#editing?.setAside ?? "", null);
  }

  // Returns a question that was not stored, without losing what has been typed since.
  putBack({ text, instead_of }) {
    if (instead_of && !this.#editing) this.edit(instead_of, text);
    else this.#set([text, this.#input.value].filter(Boolean).join("\n"), this.#editing);
  }

  #set(text, editing) {
    this.#input.value = text;
    this.#editing = editing;
    this.#banner.hidden = !editing;
    this.#remember();
  }

  #remember() {
    remember(this.#storageName, { text: this.#input.value, editing: this.#editing });
  }
}
