// Reads a reply's server-sent events, each once and in order, over as many connections as it takes.
//
// A browser opens six connections to a host, for all of its tabs together, and further requests
// wait. So streams are rationed with Web Locks, which tabs share. Three may stay open. The rest
// take turns on a fourth, each going on from its last event, and two are left for other requests.
// Web Locks need HTTPS, or loopback.

const EVENTS = ["start", "data", "text", "done", "error"];
const LASTING_STREAMS = 3;
const TURN_MS = 250;
const SILENCE_MS = 40_000; // after this a connection may be dead, so a new one takes over
const MOST_DROPS = 5; // in a row, with no event between them

// Calls onEvent(name, data) until the reply ends, can no longer be read, or `signal` aborts.
export async function follow(path, replyId, signal, onEvent) {
  let lastId = replyId;
  let drops = 0;

  // One connection, which is "ended", "paused" or "dropped".
  async function read({ briefly }) {
    if (signal.aborted) return "ended";
    const source = new EventSource(`/api/${path}?after=${lastId}`);
    const { promise: outcome, resolve: hangUp } = Promise.withResolvers();
    let timer;
    function hangUpIn(milliseconds, as) {
      clearTimeout(timer);
      timer = setTimeout(hangUp, milliseconds, as);
    }

    function hear({ type, data, lastEventId }) {
      if (data === undefined) return hangUp("dropped"); // the browser's own "error"
      // For a reply that it has forgotten, the server sends the one that is running now.
      if (!lastEventId.startsWith(`${replyId}.`)) return hangUp("ended");
      lastId = lastEventId;
      drops = 0;
      onEvent(type, JSON.parse(data));
      if (type === "done" || type === "error") hangUp("ended");
      else if (!briefly) hangUpIn(SILENCE_MS, "paused");
    }

    hangUpIn(SILENCE_MS, "dropped");
    signal.onabort = () => hangUp("ended");
    source.onopen = () => hangUpIn(briefly ? TURN_MS : SILENCE_MS, "paused");
    for (const name of EVENTS) source.addEventListener(name, hear);
    return outcome.finally(() => source.close());
  }

  while (drops <= MOST_DROPS) {
    const outcome = await withConnection(read);
    if (outcome === "ended") return;
    if (outcome === "dropped") await new Promise((resolve) => setTimeout(resolve, 100 * ++drops));
  }
}

async function withConnection(read) {
  for (let slot = 0; slot < LASTING_STREAMS; slot++) {
    const outcome = await navigator.locks.request(
      `stream ${slot}`,
      { ifAvailable: true },
      (lock) => lock && read({ briefly: false }),
    );
    if (outcome) return outcome;
  }
  return navigator.locks.request("shared stream", () => read({ briefly: true }));
}
