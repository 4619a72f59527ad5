// Talks to the server. Every failure is thrown as {error, detail}, as the server words it.

export const OFFLINE = { error: "Offline" };
const PATIENCE_MS = 20_000;

export async function call(method, path, body) {
  const response = await fetch(`/api/${path}`, {
    method,
    headers: { "content-type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => Promise.reject(OFFLINE));
  if (response.status === 204) return null;
  if (response.ok) return response.json().catch(() => Promise.reject(OFFLINE));
  throw await response.json().catch(() => ({ detail: `the server answered ${response.status}` }));
}
