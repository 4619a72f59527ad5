// The list of conversations. On a phone it is a drawer.

import { fromTemplate, setChildren } from "./dom.js";
import { UNTITLED } from "./title.js";

function timeLeft(seconds) {
  if (seconds === null) return "does not expire";
  if (seconds < 60) return `${Math.ceil(seconds)} s left`;
  if (seconds < 7200) return `${Math.ceil(seconds / 60)} min left`;
  return `${Math.round(seconds / 3600)} h left`;
}

export class Sidebar {
  #list = document.querySelector("#list");
  #menu = document.querySelector("#menu");
  #actions;

  // `actions` has open(id) and openBeside(id).
  constructor(actions) {
    this.#actions = actions;
    this.#menu.onclick = () => (this.#menu.ariaExpanded = this.#menu.ariaExpanded !== "true");
  }

  get length() {
    return this.#list.children.length;
  }

  show(conversations, openIds) {
    const focused = document.activeElement;
    setChildren(this.#list, conversations.map((row) => this.#item(row, openIds.includes(row.id))));
    if (focused !== document.activeElement) focused.focus(); // moving a row drops its focus
  }

  closeDrawer() {
    this.#menu.ariaExpanded = false;
  }

  #item({ id, title, seconds_left, busy }, isOpen) {
    const node = this.#list.querySelector(`[data-id="${id}"]`) ?? fromTemplate("item");
    node.dataset.id = id;
    node.querySelector(".title").textContent = title ?? UNTITLED;
    node.querySelector(".left").textContent = timeLeft(seconds_left);
    node.querySelector(".answering").hidden = !busy;
    node.querySelector(".open").ariaCurrent = isOpen;
    node.querySelector(".beside").ariaLabel = `Open beside: ${title ?? UNTITLED}`;
    node.querySelector(".open").onclick = () => this.#actions.open(id);
    node.querySelector(".beside").onclick = () => this.#actions.openBeside(id);
    return node;
  }
}
