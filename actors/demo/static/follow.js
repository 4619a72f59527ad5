// Reads a reply's server-sent events, each once and in order, over as many connections as it takes.
//
// A browser opens six connections to a host, for all of its tabs together, and further requests
// wait. So streams are rationed with Web Locks, which tabs share. Three may stay open. The rest
// take turns on a fourth, each going on from its last event, and two are left for other requests.

import { OFFLINE, request } from "./api.js";

const LASTING_STREAMS = 3;
const TURN_MS = 250;
const SILENCE_MS = 40_000; // the server pings every 15 s
const MOST_DROPS = 5; // in a row, with no event between them

// Calls onEvent({name, data}) until the reply ends, can no longer be found, or `signal` aborts.
export async function follow(path, replyId, signal, onEvent) {
  let lastId = replyId;
  let drops = 0;

  async function read(options) {
    const outcome = await readEvents(path, lastId, signal, options, (event) => {
      // For a reply that it has forgotten, the server sends the one that is running now.
      if (!event.id.startsWith(`${replyId}.`)) return false;
      lastId = event.id;
      drops = 0;
      onEvent(event);
      return event.name !== "done" && event.name !== "error";
    });
    if (outcome === "dropped") drops++;
    return outcome;
  }

  while (drops <= MOST_DROPS) {
    if (signal.aborted || (await withConnection(read)) === "ended") return;
    if (drops) await new Promise((resolve) => setTimeout(resolve, 100 * drops));
  }
  throw OFFLINE;
}

async function withConnection(read) {
  if (!navigator.locks) return read({ briefly: true }); // they need HTTPS, or loopback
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

// One connection. It is "ended" once `accept` returns false, and else "paused" or "dropped".
async function readEvents(path, lastId, signal, { briefly }, accept) {
  const hangUp = new AbortController();
  let timer;
  function hangUpIn(milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(() => hangUp.abort(), milliseconds);
  }

  try {
    hangUpIn(SILENCE_MS);
    const response = await request(path, {
      headers: { "last-event-id": lastId },
      cache: "no-store", // or the browser queues the same URL from two tabs behind each other
      signal: AbortSignal.any([signal, hangUp.signal]),
    });
    if (response.status === 204) return "ended";
    if (briefly) hangUpIn(TURN_MS);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    const next = async () => (await reader.read().catch(() => ({}))).value;
    let unread = "";
    for (let text = await next(); text !== undefined; text = await next()) {
      if (!briefly) hangUpIn(SILENCE_MS);
      const blocks = (unread + text).split("\n\n");
      unread = blocks.pop();
      for (const event of blocks.map(parse).filter(Boolean)) {
        if (signal.aborted || !accept(event)) return "ended";
      }
    }
    return briefly && hangUp.signal.aborted ? "paused" : "dropped";
  } catch (failure) {
    if (failure === OFFLINE) return "dropped";
    throw failure;
  } finally {
    clearTimeout(timer);
    hangUp.abort();
  }
}

function parse(block) {
  const [, id, name, json] = block.match(/^id: (.*)\nevent: (.*)\ndata: (.*)$/) ?? [];
  return id && { id, name, data: JSON.parse(json) };
}
