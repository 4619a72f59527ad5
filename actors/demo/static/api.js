// Requests to ChatAPI, and the words for what can go wrong with them.

const WORDS = {
  Offline: "The server cannot be reached.",
  StoreError: "The database cannot be reached.",
  Overloaded: "The server is busy. Try again in a moment.",
  SupervisorClosed: "The server is shutting down.",
  CommitUnknown: "The database did not confirm that this was saved.",
  ConversationUnavailable: "This chat has expired or was deleted.",
  ConversationBusy: "An answer is on its way. Wait for it, or stop it.",
  CallUnavailable: "That tool call no longer waits for a decision.",
  CapacityReached: "There are too many chats. Delete one, or wait for one to expire.",
};
const REASONS = {
  timeout: "The reply took too long.",
  shutdown: "The server shut down.",
  lease_lost: "The server lost this reply.",
};

export function explain({ error, detail, reason }) {
  return REASONS[reason] ?? WORDS[error] ?? `${detail[0].toUpperCase()}${detail.slice(1)}.`;
}

// What the server said, or that it said nothing. Any other error is a fault in this page.
export class Refusal extends Error {
  constructor(body) {
    super(explain(body));
    this.error = body.error;
  }
}

export function asRefusal(error) {
  if (error instanceof Refusal) return error;
  throw error;
}

function offline() {
  throw new Refusal({ error: "Offline" });
}

// Gives the response once its headers have come.
export async function request(method, path, { body, signal } = {}) {
  const json = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const response = await fetch(`/api/${path}`, { method, signal, ...json }).catch(offline);
  if (response.ok) return response;
  const said = await response.json().catch(() => null);
  throw new Refusal(said?.detail ? said : { detail: `the server answered ${response.status}` });
}

export async function call(method, path, body) {
  const response = await request(method, path, { body });
  return response.status === 204 ? null : response.json().catch(offline);
}

// Follows a listing's cursors, since a page may be short or empty before the end.
export async function collect(path, query, most = Infinity) {
  const items = [];
  let cursor = "";
  while (cursor !== null && items.length < most) {
    const page = await call("GET", `${path}?${new URLSearchParams({ ...query, cursor })}`);
    items.push(...page.items);
    cursor = page.next_cursor;
  }
  return items;
}
