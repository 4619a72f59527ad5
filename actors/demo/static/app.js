// Decides which chats are open, keeps that in the URL, and passes on what has changed.

import { watchChanges } from "./changes.js";
import { setChildren } from "./dom.js";
import { Pane } from "./pane.js";
import { recall, remember } from "./remembered.js";
import { Sidebar } from "./sidebar.js";

// The page names its chats, and the first question creates one. Until then the URL calls it this.
const NEW = "+"; // which no encoded name can be

const panes = new Map(); // by id, closed ones too
let openIds = [];
let newId = recall("new chat") ?? nextNewId();

const sidebar = new Sidebar({
  create: () => go([newId]),
  open: (id) => go([id]),
  openBeside: (id) => go([openIds[0], id]),
  showHit(hit) {
    go([hit.chat.id]);
    paneFor(hit.chat.id).showHit(hit);
  },
});

function nextNewId() {
  const id = crypto.randomUUID();
  remember("new chat", id);
  return id;
}

function paneFor(id) {
  const onClose = () => go(openIds.filter((other) => other !== id));
  if (!panes.has(id)) panes.set(id, new Pane(id, { isNew: id === newId, onChange: noteCreation, onClose }));
  return panes.get(id);
}

function noteCreation() {
  const { info, isRunning } = panes.get(newId)?.chat ?? {};
  if (info) {
    newId = nextNewId();
    sidebar.refresh();
  }
  if (info || isRunning) history.replaceState(null, "", hashFor(openIds));
}

// A new chat gets its name as its question leaves. Any later, and a reload that has begun by then
// would come back to an empty chat.
function hashFor(ids) {
  const isNew = (id) => id === newId && !panes.get(id)?.chat.isRunning;
  return `#${[...new Set(ids)].map((id) => (isNew(id) ? NEW : encodeURIComponent(id))).join(",")}`;
}

function idsInUrl() {
  const names = location.hash.slice(1).split(",").filter(Boolean).slice(-2);
  try {
    const ids = names.map((name) => (name === NEW ? newId : decodeURIComponent(name)));
    return ids.length ? [...new Set(ids)] : [newId];
  } catch {
    return [newId]; // the URL is malformed
  }
}

function go(ids) {
  if (hashFor(ids) !== hashFor(openIds)) history.pushState(null, "", hashFor(ids));
  showUrl();
}

function showUrl() {
  const before = openIds;
  openIds = idsInUrl();
  sidebar.openIds = openIds;
  sidebar.close();
  setChildren(document.querySelector("main"), openIds.map((id) => paneFor(id).node));
  for (const id of openIds) if (!before.includes(id)) paneFor(id).scrollToEnd();
  paneFor(openIds.at(-1)).focus();
  wakeVisibleChats();
}

function wakeVisibleChats() {
  for (const [id, { chat }] of panes) chat.awake = openIds.includes(id) && !document.hidden;
}

// A hidden tab reads nothing, and catches up when it is shown.
function onChange(conversationId) {
  if (document.hidden) return;
  sidebar.refresh();
  for (const { chat } of openIds.map(paneFor)) {
    const known = chat.info?.conversation_id;
    if (!conversationId || !known || known === conversationId) chat.refresh();
  }
}

await sidebar.refresh(); // alone, since a new visitor would get another cookie with each request
showUrl();
window.onhashchange = showUrl;
document.onvisibilitychange = () => {
  wakeVisibleChats();
  if (!document.hidden) sidebar.refresh();
};
watchChanges(onChange);
