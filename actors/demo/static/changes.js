// Tells the page which chat has changed, whichever tab or worker changed it.
//
// A browser opens six connections to a host, for all of its tabs together. So only the tab that
// holds a Web Lock listens to the server, and it tells the others. Web Locks need HTTPS, or loopback.

import { sleep } from "./timing.js";

const RETRY_MS = 3000;

// Calls `onChange` with a conversation's id, or with null if any of them may have changed.
export async function watchChanges(onChange) {
  const tabs = new BroadcastChannel("changes");
  tabs.onmessage = ({ data }) => onChange(data);
  function tell(id) {
    tabs.postMessage(id);
    onChange(id);
  }
  while (true) {
    await navigator.locks.request("changes", () => listen(tell));
    await sleep(RETRY_MS);
  }
}

// An EventSource reconnects by itself. This ends only if it gives up, as on a proxy's 502.
function listen(tell) {
  return new Promise((resolve) => {
    const source = new EventSource("/api/changes");
    source.onmessage = ({ data }) => tell(JSON.parse(data).conversation_id);
    source.onerror = () => {
      tell(null); // each tab then finds out whether the server is still there
      if (source.readyState === EventSource.CLOSED) resolve();
    };
  });
}
