// A conversation's heading, which turns into a field to rename it.

export const UNTITLED = "New conversation";

export class Title {
  #pane;
  #heading;
  #field;

  constructor(pane, onRename) {
    this.#pane = pane;
    this.#heading = pane.querySelector("h2");
    this.#field = pane.querySelector(".new-title");
    this.text = null;

    const button = pane.querySelector(".rename");
    button.onclick = () => {
      this.#field.value = this.#heading.textContent;
      this.#field.hidden = false;
      this.#field.focus();
      this.#field.select();
    };
    this.#field.onblur = () => {
      if (this.#field.hidden) return;
      this.#field.hidden = true;
      if (this.#field.value !== this.#heading.textContent) onRename(this.#field.value);
    };
    this.#field.onkeydown = (event) => {
      event.stopPropagation(); // here Escape cancels the rename, and does not stop the reply
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Escape") this.#field.value = this.#heading.textContent;
      button.focus();
    };
  }

  set text(text) {
    if (!this.#field.hidden) return;
    this.#heading.textContent = this.#pane.ariaLabel = text ?? UNTITLED;
  }
}
