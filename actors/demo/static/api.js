// Talks to the server. Every failure is thrown as {error, detail}, as the server words it.

const OFFLINE = { error: "Offline" };

async function request(method, path, body) {
  const response = await fetch(`/api/${path}`, {
    method,
    headers: { "content-type": "application/json" },
    body: body && JSON.stringify(body),
  }).catch(() => Promise.reject(OFFLINE));
  if (response.ok) return response;
  throw await response.json().catch(() => ({ detail: `the server answered ${response.status}` }));
}

export async function call(method, path) {
  const response = await request(method, path);
  return response.status === 204 ? null : response.json();
}

// EventSource cannot POST, so this reads the server-sent events itself.
export async function stream(path, body, onText) {
  const response = await request("POST", path, body);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw OFFLINE;
    const events = (unread + value).split("\n\n");
    unread = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (\w+)\ndata: (.*)$/) ?? [];
      if (name === "text") onText(JSON.parse(data));
      if (name === "error") throw JSON.parse(data);
      if (name === "done") return;
    }
  }
}

export function explain({ error, detail, reason }) {
  if (reason) return reason === "stopped" ? "Stopped." : `The reply was cut short (${reason}).`;
  return {
    Offline: "The server cannot be reached.",
    ConversationUnavailable: "This conversation has expired or was deleted.",
    ConversationBusy: "This conversation is busy with another reply. Wait for it, or stop it.",
    CapacityReached: "There are too many conversations. Delete one, or wait for one to expire.",
    ReplyFailed: "The model failed. Nothing was saved.",
    CommitUnknown: "The database did not confirm that this was saved.",
  }[error] ?? `Nothing was saved: ${detail}.`;
}
