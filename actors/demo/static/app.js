// The list of conversations, and which of them are open.

import { call, explain } from "./api.js";
import { Pane } from "./pane.js";

const list = document.querySelector("#list");
const trouble = document.querySelector("#trouble");
const panes = new Map(); // kept when closed, so that a reply goes on streaming out of sight
let shown = [];

function pane(id) {
  if (!panes.has(id)) {
    const onClose = () => {
      show(shown.filter((other) => other !== id));
      (panes.get(shown[0])?.input ?? document.querySelector("#new")).focus();
    };
    panes.set(id, new Pane(id, { onChange: refresh, onClose }));
  }
  return panes.get(id);
}

function show(ids) {
  shown = [...new Set(ids)].slice(-2);
  history.replaceState(null, "", `#${shown.join(",")}`);
  document.querySelector("#panes").replaceChildren(...shown.map((id) => pane(id).node));
  for (const id of shown) pane(id).reload();
  panes.get(shown.at(-1))?.input.focus();
  refresh();
}

function timeLeft(seconds) {
  if (seconds === null) return "does not expire";
  if (seconds < 60) return `${Math.ceil(seconds)} s left`;
  if (seconds < 7200) return `${Math.ceil(seconds / 60)} min left`;
  return `${Math.round(seconds / 3600)} h left`;
}

function row({ id, title, seconds_left }) {
  let node = [...list.children].find((child) => child.dataset.id === id);
  if (!node) {
    node = document.querySelector("#item").content.firstElementChild.cloneNode(true);
    node.dataset.id = id;
    node.querySelector(".open").onclick = () => show([id]);
    node.querySelector(".beside").onclick = () => show([...shown.slice(0, 1), id]);
  }
  node.querySelector(".title").textContent = title ?? "New conversation";
  node.querySelector(".left").textContent = timeLeft(seconds_left);
  node.querySelector(".open").ariaCurrent = shown.includes(id);
  node.querySelector(".beside").ariaLabel = `Open beside: ${title ?? "New conversation"}`;
  if (panes.has(id)) pane(id).title = title;
  return node;
}

async function refresh() {
  const status = document.querySelector("#stats");
  try {
    const [items, stats] = await Promise.all([call("GET", "conversations"), call("GET", "stats")]);
    status.textContent = `Live actors: ${stats.actors} · Waiting: ${stats.waiting}`;
    const rows = items.map(row);
    if (rows.length !== list.children.length || rows.some((r, i) => r !== list.children[i])) {
      const focused = document.activeElement;
      list.replaceChildren(...rows);
      focused.focus(); // moving a row takes the keyboard's place with it
    }
    // One that is open and not listed has expired, and reloading it makes it say so.
    for (const id of shown) if (!items.some((item) => item.id === id)) pane(id).reload();
  } catch (failure) {
    status.textContent = explain(failure);
  }
}

async function create() {
  try {
    const { id } = await call("POST", "conversations");
    trouble.textContent = "";
    show([id]);
  } catch (failure) {
    trouble.textContent = explain(failure);
  }
}

document.querySelector("#new").onclick = create;
setInterval(() => document.hidden || refresh(), 1000);

const remembered = location.hash.slice(1).split(",").filter(Boolean);
if (remembered.length) {
  show(remembered);
} else {
  const [latest] = await call("GET", "conversations").catch(() => []);
  if (latest) show([latest.id]);
  else await create();
}
