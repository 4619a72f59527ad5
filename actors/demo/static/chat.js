// One chat as the server has it, and all that can be done to it. Nothing here touches the page.
//
// `refresh` is the only way in which stored messages arrive: after a click, after a reload, and when
// another tab has done something. The history leaves out the answer of a running reply, which is
// then read from its start. So every tab gets a reply in the same way, even the one that asked.

import { asRefusal, call, Refusal, request } from "./api.js";
import { readReply } from "./reply.js";
import { oneAtATime, sleep } from "./timing.js";

const PAGE = 30; // messages
const POSTED_BEFORE = 6; // messages, by which the server knows this tab's branch
const RETRY_MS = 500;

export function textOf({ parts }) {
  return parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n\n");
}

export class Chat {
  info = null; // until the first question has created it
  context = {}; // what the model remembers
  trouble = null; // why the last refresh failed
  isLoaded = false;
  #stored = [];
  #cursor = null; // leads to the messages before those
  #live = null; // the running reply's answer
  #following = null; // an AbortController, while a reply is being read
  #posting = null; // a promise, until the server has taken this tab's request
  #isAwake = false;
  #isNew;
  #onChange;

  constructor(id, { isNew, onChange }) {
    this.id = id;
    this.path = `chat/${encodeURIComponent(id)}`;
    this.#isNew = isNew;
    this.#onChange = onChange;
  }

  get messages() {
    const live = this.#live;
    const isDue = live && this.#stored.at(-1)?.role === "user" && !this.has(live.id);
    return isDue ? [...this.#stored, live] : this.#stored;
  }

  get hasEarlier() {
    return this.#cursor !== null;
  }

  get isGone() {
    return this.isLoaded && !this.info && !this.#isNew;
  }

  get isRunning() {
    return Boolean(this.#posting || this.info?.busy);
  }

  has(id) {
    return this.#stored.some((message) => message.id === id);
  }

  // A chat that is out of sight holds no connection. Its reply goes on without it.
  set awake(isAwake) {
    if (isAwake === this.#isAwake) return;
    this.#isAwake = isAwake;
    if (isAwake) this.refresh();
    else this.#stopFollowing();
  }

  // Reading.

  refresh = oneAtATime(async () => {
    try {
      await this.#load();
      this.trouble = null;
    } catch (error) {
      this.trouble = asRefusal(error);
    }
    if (!this.info?.busy) {
      this.#stopFollowing();
      this.#live = null;
    } else if (this.#isAwake && !this.#following) this.#follow();
    this.#onChange();
  });

  async #load() {
    try {
      // In this order, a reply that ends between two of the requests is still read.
      const info = await call("GET", `${this.path}/info`);
      const context = info.busy ? this.context : await call("GET", `${this.path}/context`);
      await this.#loadMessages();
      Object.assign(this, { info, context });
      this.#isNew = false;
    } catch (error) {
      if (asRefusal(error).error !== "ConversationUnavailable") throw error;
      [this.info, this.context, this.#stored, this.#cursor] = [null, {}, [], null];
    }
    this.isLoaded = true;
  }

  // As far back as before, since another tab may have changed any of them.
  async #loadMessages() {
    let { items, next_cursor: cursor } = await this.#page(this.#stored.length + PAGE, "");
    while (cursor && items.length < this.#stored.length + PAGE) {
      const earlier = await this.#page(this.#stored.length + PAGE - items.length, cursor);
      [items, cursor] = [[...earlier.items, ...items], earlier.next_cursor];
    }
    const start = items.findIndex(({ id }) => id === this.#stored[0]?.id);
    if (start > 0) this.#stored = items.slice(start);
    else [this.#stored, this.#cursor] = [items, cursor];
  }

  loadEarlier = oneAtATime(async () => {
    const cursor = this.#cursor;
    const page = cursor && (await this.#page(PAGE, cursor));
    if (!page || cursor !== this.#cursor) return;
    [this.#stored, this.#cursor] = [[...page.items, ...this.#stored], page.next_cursor];
    this.#onChange();
  });

  #page(limit, cursor) {
    return call("GET", `${this.path}/messages?${new URLSearchParams({ limit, cursor })}`);
  }

  async #follow() {
    const { signal } = (this.#following = new AbortController());
    const show = (answer) => {
      this.#live = answer;
      this.#onChange();
    };
    while (!signal.aborted) {
      const hasEnded = await readReply(`${this.path}/stream`, signal, show);
      if (!signal.aborted) await this.refresh(); // which aborts, unless the chat is still busy
      if (hasEnded && !signal.aborted) show(null);
      await sleep(RETRY_MS);
    }
  }

  #stopFollowing() {
    this.#following?.abort();
    this.#following = null;
  }

  // Brings a search's hit among `messages`, from further back or from another branch.
  async reach({ message_id: id, version }) {
    const isHit = ({ id: other, metadata: { versions, version: index } = {} }) =>
      other === id && (!versions || versions[index] === version);
    const findOnThisBranch = async () => {
      while (!this.#stored.some(isHit) && this.hasEarlier) await this.loadEarlier();
      return this.#stored.some(isHit);
    };
    await this.refresh();
    if (await findOnThisBranch()) return;
    await this.switchTo(version);
    await findOnThisBranch();
  }

  // Starting a reply.

  // If a connection drops, the question may have arrived or not. It keeps its id when it is sent
  // again, and the server stores it once.
  async ask(question) {
    try {
      await this.#post({ messages: [...this.#before(question), question] });
    } catch (error) {
      if (!this.has(question.id)) throw error;
    }
    if (!this.has(question.id) && !this.trouble) {
      throw new Refusal({ detail: "the question was not saved, so please send it again" });
    }
  }

  edit(question) {
    return this.#post({ messages: [...this.#before(question), question], messageId: question.id });
  }

  // `message` is an answer to replace, or a question that has none.
  regenerate(message) {
    const messages = this.#before(message);
    const index = this.#stored.findIndex(({ id }) => id === message.id);
    const question = message.role === "user" ? message : this.#stored[index - 1];
    if (question !== message) messages.pop();
    return this.#post({ messages: [...messages, question], trigger: "regenerate-message" });
  }

  decide(answer, toolCall, approved) {
    const approval = { ...toolCall.approval, approved };
    const part = { ...toolCall, state: "approval-responded", approval };
    this.#live = answer; // the reply goes on with it, so the history is about to leave it out
    return this.#post({ messages: [{ ...answer, parts: [part] }] });
  }

  #before({ id }) {
    const index = this.#stored.findIndex((message) => message.id === id);
    return (index < 0 ? this.#stored : this.#stored.slice(0, index))
      .slice(-POSTED_BEFORE)
      .map(({ id, role, parts }) => ({ id, role, parts: parts.filter(({ type }) => type === "text") }));
  }

  async #post(body) {
    if (this.isRunning) throw new Refusal({ error: "ConversationBusy" });
    this.#posting = request("POST", "chat", { body: { id: this.id, ...body } });
    this.#onChange();
    try {
      (await this.#posting).body.cancel().catch(() => {}); // the reply outlives its request
    } finally {
      await this.refresh();
      this.#posting = null;
      this.#onChange();
    }
  }

  // Everything else.

  async stop() {
    await this.#posting?.catch(() => {});
    await this.#change("POST", "/stop");
  }

  rename(title) {
    return this.#change("PATCH", "", { title });
  }

  delete() {
    return call("DELETE", this.path);
  }

  switchTo(version) {
    return this.#change("POST", `/messages/${encodeURIComponent(version)}/switch`);
  }

  rate({ id }, rating) {
    return this.#change("PUT", `/messages/${encodeURIComponent(id)}/rating`, { rating });
  }

  // By its version if it has several, since another tab may have switched to another of them.
  remove({ id, metadata: { versions, version } = {} }) {
    return this.#change("POST", `/messages/${encodeURIComponent(versions?.[version] ?? id)}/redact`);
  }

  async #change(method, route, body) {
    await call(method, this.path + route, body);
    await this.refresh();
  }
}
