// A line that says what went wrong, for as long as that is true.

const WORDS = {
  Offline: "The server cannot be reached.",
  StoreError: "The database cannot be reached.",
  SupervisorClosed: "The server is shutting down.",
  CommitUnknown: "The database did not confirm that this was saved.",
  ConversationUnavailable: "This conversation has expired or was deleted.",
  ConversationBusy: "This conversation is busy with another reply. Wait for it, or stop it.",
  CapacityReached: "There are too many conversations. Delete one, or wait for one to expire.",
};
const REASONS = {
  stopped: "Stopped.",
  timeout: "The reply took too long, and was cut short.",
  shutdown: "The server shut down, and the reply was cut short.",
  lease_lost: "The server lost this reply. Regenerate to ask again.",
};

// The failures that are over once the server answers again.
export const OUTAGES = ["Offline", "StoreError", "SupervisorClosed"];
// Those that tell how a reply ended, and are out of date once the conversation has moved on.
export const ENDINGS = ["TurnAborted", "ReplyFailed", "InvalidMessage"];

export function explain({ error, detail, reason, cause }) {
  if (cause) return `The model failed: ${cause}.`;
  return REASONS[reason] ?? WORDS[error] ?? `That did not work: ${detail}.`;
}

export class Notice {
  #node;
  #error = null;

  constructor(node) {
    this.#node = node;
  }

  show(failure) {
    if (failure instanceof Error) throw failure; // a fault in this page, and not the server's word
    this.#error = failure.error;
    this.#node.textContent = explain(failure);
  }

  clear() {
    this.#error = null;
    this.#node.textContent = "";
  }

  clearIf(...errors) {
    if (errors.includes(this.#error)) this.clear();
  }
}
