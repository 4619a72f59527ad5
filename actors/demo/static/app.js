// Decides which conversations are open, keeps that in the URL, and polls for what has changed.

import { call } from "./api.js";
import { setChildren } from "./dom.js";
import { explain, Notice, OUTAGES } from "./notice.js";
import { Pane } from "./pane.js";
import { Sidebar } from "./sidebar.js";

const POLL_MS = 1000;

const status = document.querySelector("#stats");
const trouble = new Notice(document.querySelector("#trouble"));
const sidebar = new Sidebar({
  open: (id) => go([id]),
  openBeside: (id) => go([...openIds.slice(0, 1), id]),
});
const panes = new Map(); // by id, closed ones too
let openIds = [];
let polls = 0;
let isCreating = false;

function pane(id) {
  const onClose = () => go(openIds.filter((other) => other !== id));
  if (!panes.has(id)) panes.set(id, new Pane(id, { onChange: poll, onClose }));
  return panes.get(id);
}

function idsInUrl() {
  const ids = location.hash.slice(1).toLowerCase().split(",");
  return [...new Set(ids)].filter((id) => /^[\w-]+$/.test(id)).slice(-2);
}

function go(ids, { replace = false } = {}) {
  const hash = `#${[...new Set(ids)].join(",")}`;
  if (replace || hash === location.hash) history.replaceState(null, "", hash);
  else history.pushState(null, "", hash);
  showUrl();
}

function showUrl() {
  openIds = idsInUrl();
  sidebar.closeDrawer();
  setChildren(document.querySelector("#panes"), openIds.map((id) => pane(id).node));
  (panes.get(openIds.at(-1)) ?? document.querySelector("#new")).focus();
  wakeVisiblePanes();
  poll();
}

function wakeVisiblePanes() {
  for (const [id, each] of panes) each.awake = openIds.includes(id) && !document.hidden;
}

async function poll() {
  const number = ++polls;
  try {
    const { conversations, actors, waiting } = await call("GET", "sidebar");
    if (number !== polls) return; // a later poll has fresher news
    status.textContent = `Live actors: ${actors} · Waiting: ${waiting}`;
    trouble.clearIf(...OUTAGES);
    if (conversations.length < sidebar.length) trouble.clearIf("CapacityReached");
    sidebar.show(conversations, openIds);
    for (const id of openIds) pane(id).hear(conversations.find((row) => row.id === id));
  } catch (failure) {
    if (failure instanceof Error) throw failure;
    if (number === polls) status.textContent = explain(failure);
  }
}

// Each poll waits for the last, so that they cannot pile up on a slow server.
async function keepPolling() {
  try {
    if (!document.hidden) await poll();
  } finally {
    setTimeout(keepPolling, POLL_MS);
  }
}

async function create(options) {
  if (isCreating) return;
  isCreating = true;
  try {
    const { id } = await call("POST", "conversations");
    trouble.clear();
    go([id], options);
  } catch (failure) {
    trouble.show(failure);
  } finally {
    isCreating = false;
  }
}

document.querySelector("#new").onclick = (event) => {
  const isSecondOfDoubleClick = event.detail > 1;
  if (isSecondOfDoubleClick) panes.get(openIds.at(-1))?.focus();
  else create();
};
window.onhashchange = showUrl;
document.onvisibilitychange = wakeVisiblePanes;

// This request goes alone, since a new visitor gets a cookie with the answer to each.
const conversations = await call("GET", "conversations").catch((failure) => trouble.show(failure));
if (idsInUrl().length) showUrl();
else if (conversations?.length) go([conversations[0].id], { replace: true });
else if (conversations) await create({ replace: true });
setTimeout(keepPolling, POLL_MS);
