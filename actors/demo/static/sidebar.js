// The list of chats, and the search that takes its place while there is a query.

import { asRefusal, collect } from "./api.js";
import { fromTemplate, named, setChildren, setText } from "./dom.js";
import { oneAtATime } from "./timing.js";

const TYPING_MS = 150;
const CLOCK_MS = 20_000;
const MOST_HITS = 40;

export class Sidebar {
  #node = document.querySelector("nav");
  #ui = named(this.#node);
  #actions;
  #chats = [];
  #rows = new Map();
  #openIds = [];
  #shownHits = "";

  // `actions` has create(), open(id), openBeside(id) and showHit(hit).
  constructor(actions) {
    this.#actions = actions;
    const { menu, create, query } = this.#ui;
    let typing;
    menu.onclick = () => (menu.ariaExpanded = menu.ariaExpanded !== "true");
    this.#node.onkeydown = (event) => {
      if (event.key !== "Escape" || menu.ariaExpanded !== "true") return;
      this.close();
      menu.focus();
    };
    create.onclick = actions.create;
    query.oninput = () => {
      clearTimeout(typing);
      typing = setTimeout(this.refresh, TYPING_MS);
    };
    setInterval(() => this.#showChats(), CLOCK_MS); // for the minutes that are left
  }

  set openIds(ids) {
    this.#openIds = ids;
    this.#showChats();
  }

  // At phone width the list covers the chats.
  close() {
    this.#ui.menu.ariaExpanded = false;
  }

  refresh = oneAtATime(async () => {
    const { query, chats, hits, status } = this.#ui;
    const q = query.value.trim();
    try {
      if (q) this.#showHits(await collect("search", { q }, MOST_HITS), q);
      else this.#chats = await collect("chat", {});
      this.#showChats();
      [chats.hidden, hits.hidden] = [Boolean(q), !q];
      const isEmpty = (q ? hits : chats).children.length === 0;
      setText(status, isEmpty ? (q ? "Nothing was found." : "Your chats will be listed here.") : "");
    } catch (error) {
      setText(status, asRefusal(error).message);
    }
  });

  #showChats() {
    this.#rows = new Map(this.#chats.map((chat) => [chat.id, this.#row(chat)]));
    setChildren(this.#ui.chats, [...this.#rows.values()]);
  }

  #row({ id, title, busy, awaiting, expires_at }) {
    const row = this.#rows.get(id) ?? fromTemplate("row");
    const ui = named(row);
    setText(ui.title, title ?? "New chat");
    setText(ui.left, timeLeft(expires_at));
    setText(ui.activity, busy ? "Answering" : awaiting ? "Needs approval" : "");
    ui.open.ariaCurrent = this.#openIds.includes(id);
    ui.open.onclick = () => this.#actions.open(id);
    ui.beside.ariaLabel = `Open ${ui.title.textContent} beside this chat`;
    ui.beside.onclick = () => this.#actions.openBeside(id);
    return row;
  }

  #showHits(hits, query) {
    // A change elsewhere must not take the focus from a hit.
    const shown = JSON.stringify([query, hits.map((hit) => [hit.chat.title, hit.version, hit.snippet])]);
    if (shown === this.#shownHits) return;
    this.#shownHits = shown;
    const rows = hits.map((hit) => {
      const row = fromTemplate("hit");
      const { open, title, snippet } = named(row);
      title.textContent = hit.chat.title ?? "New chat";
      snippet.append(...marked(hit.snippet, query));
      open.onclick = () => this.#actions.showHit(hit);
      return row;
    });
    this.#ui.hits.replaceChildren(...rows);
  }
}

function timeLeft(expiry) {
  if (!expiry) return "";
  const minutes = Math.max(1, Math.round((new Date(expiry) - Date.now()) / 60_000));
  return minutes < 120 ? `${minutes} min left` : `${Math.round(minutes / 60)} h left`;
}

function marked(text, query) {
  const words = query.match(/[\p{L}\p{N}]+/gu);
  if (!words) return [text];
  return text.split(new RegExp(`(${words.join("|")})`, "iu")).map((piece, index) => {
    return index % 2 ? Object.assign(document.createElement("mark"), { textContent: piece }) : piece;
  });
}
