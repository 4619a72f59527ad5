// One open conversation.
//
// The server holds the truth, and `#sync` is the only way that it reaches the screen: after a
// click, after a reload, and when another tab has done something. It shows the messages that come
// before the running reply, streams that reply from its first event, and then looks again.

import { call } from "./api.js";
import { Composer } from "./composer.js";
import { download, fromTemplate } from "./dom.js";
import { follow } from "./follow.js";
import { Log } from "./log.js";
import { ENDINGS, Notice, OUTAGES } from "./notice.js";
import { Outbox } from "./outbox.js";
import { Title } from "./title.js";

const SUMMARY_POLLS = 120; // a summary that has failed stays due, so the wait must end

export class Pane {
  node = fromTemplate("pane");
  #id;
  #path;
  #onChange;
  #title = new Title(this.node, (title) => this.#attempt(() => this.#rename(title)));
  #log = new Log(this.#find(".log"), {
    edit: (message) => this.#edit(message),
    retry: (message) => this.#ask({ instead_of: message.id }),
    switchTo: (messageId) => this.#attempt(() => this.#switchTo(messageId)),
  });
  #notice = new Notice(this.#find(".notice"));
  #composer;
  #outbox;
  #view = { messages: [] }; // the server's last answer
  #syncing = null; // an AbortController, while `#sync` runs
  #posting = null; // a promise, until the server has answered this tab's request for a reply
  #endedReplyId = null;
  #summaryPollsLeft = 0;
  #isAwake = false;
  #isStale = true;
  #isGone = false;

  constructor(id, { onChange, onClose }) {
    this.#id = id;
    this.#path = `conversations/${encodeURIComponent(id)}`;
    this.#onChange = onChange;
    this.#composer = new Composer(this.#find("form"), id, (question) => this.#ask(question));
    this.#outbox = new Outbox(this.#path, this.#composer);

    this.#find(".regenerate").onclick = () => this.#regenerate();
    this.#find(".stop").onclick = () => this.#attempt(() => this.#stop());
    this.#find(".export").onclick = () => this.#attempt(() => this.#export());
    this.#find(".delete").onclick = () => this.#attempt(() => this.#delete(onClose));
    this.#find(".close").onclick = onClose;
    this.node.onkeydown = (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      this.#find(this.#composer.question.instead_of ? ".cancel" : ".stop").click();
    };
    this.#updateControls();
  }

  focus() {
    this.#find("textarea").focus();
  }

  // A pane that is out of sight holds no connection. The reply goes on without it.
  set awake(isAwake) {
    if (isAwake === this.#isAwake) return;
    this.#isAwake = isAwake;
    this.#sync();
  }

  // Takes this conversation's row from the latest poll, which has none if it has expired.
  hear(row) {
    if (row) this.#title.text = row.title;
    this.#notice.clearIf(...OUTAGES);
    if (this.#syncing || this.#posting) return;
    const hasMovedOn = row?.updated_at !== this.#view.updated_at;
    if (hasMovedOn && !this.#isStale) this.#notice.clearIf(...ENDINGS);
    if (!row || hasMovedOn || row.busy || this.#view.busy || this.#isStale) this.#sync();
    // Storing a summary does not change the row.
    else if (this.#view.summary_due && this.#summaryPollsLeft-- > 0) this.#sync();
  }

  async #sync() {
    this.#cancelSync();
    if (!this.#isAwake || this.#isGone) return;
    this.#syncing = new AbortController();
    const { signal } = this.#syncing;
    try {
      await this.#load(signal);
      while (this.#view.reply_id && !signal.aborted) {
        await this.#stream(signal);
        await this.#load(signal);
        this.#onChange();
      }
      if (!signal.aborted) this.#isStale = false;
    } catch (failure) {
      if (!signal.aborted) this.#report(failure);
    }
    if (!signal.aborted) this.#syncing = null;
    this.#updateControls();
  }

  #cancelSync() {
    this.#syncing?.abort();
    this.#syncing = null;
    this.#isStale = true;
  }

  async #load(signal) {
    if (signal.aborted) return;
    // Naming a reply finds it even if it has just ended, so that its ending is not missed.
    const awaited = this.#outbox.request?.replyId ?? this.#view.reply_id;
    const query = awaited && awaited !== this.#endedReplyId ? `?reply=${awaited}` : "";
    const view = await call("GET", `${this.#path}/view${query}`);
    if (signal.aborted) return;
    if (view.updated_at !== this.#view.updated_at) this.#summaryPollsLeft = SUMMARY_POLLS;
    this.#view = view;
    this.#log.show(view);
    const { request } = this.#outbox;
    if (request?.text && request.replyId === view.reply_id) this.#log.showQuestion(request.text);
    if (!view.reply_id && !this.#posting) this.#outbox.settle(view.messages);
    if (!view.reply_id && !view.busy) this.#notice.clearIf("ConversationBusy");
    this.#updateControls();
  }

  async #stream(signal) {
    const replyId = this.#view.reply_id;
    let cause;
    this.#notice.clearIf(...ENDINGS);
    await follow(`${this.#path}/events`, replyId, signal, (name, data) => {
      if (name === "text") this.#log.appendText(data);
      if (name === "data" && data.question) this.#log.showQuestion(data.question);
      if (name === "data" && data.failure) cause = data.failure;
      if (name === "error") this.#notice.show({ ...data, cause });
      if (name === "error" || name === "done") this.#endedReplyId = replyId;
    });
  }

  async #ask(request) {
    if (this.#outbox.request || this.#isGone) return;
    if (request.text) this.#composer.clear();
    this.#notice.clear();
    this.focus(); // the button that had the focus is about to be disabled
    this.#cancelSync();
    this.#posting = this.#attempt(() => this.#outbox.send(request));
    this.#updateControls();
    await this.#posting;
    this.#posting = null;
    this.#log.scrollToEnd();
    this.#sync();
  }

  #regenerate() {
    const last = this.#view.messages.at(-1);
    this.#ask(last.role === "assistant" ? { instead_of: last.id } : {});
  }

  #edit({ id, content }) {
    this.#composer.edit(id, content);
    this.focus();
  }

  async #switchTo(messageId) {
    this.#notice.clear();
    this.#find(".log").focus(); // the arrow is about to be replaced
    await call("POST", `${this.#path}/branch`, { message_id: messageId });
    this.#sync();
  }

  async #stop() {
    this.focus();
    await this.#posting;
    const replyId = this.#outbox.request?.replyId ?? this.#view.reply_id;
    await call("POST", `${this.#path}/stop${replyId ? `?reply=${replyId}` : ""}`);
  }

  async #rename(title) {
    await call("PATCH", this.#path, { title });
    this.#onChange();
  }

  async #export() {
    const { messages } = await call("GET", this.#path);
    download(`conversation-${this.#id}.json`, JSON.stringify({ id: this.#id, messages }, null, 2));
  }

  async #delete(onClose) {
    if (!confirm("Delete this conversation for good?")) return;
    await call("DELETE", this.#path);
    this.#composer.clear();
    onClose();
  }

  async #attempt(action) {
    await action().catch((failure) => this.#report(failure));
    this.#updateControls();
  }

  #report(failure) {
    this.#notice.show(failure);
    this.#isGone ||= failure.error === "ConversationUnavailable";
  }

  #updateControls() {
    const { messages, reply_id, busy } = this.#view;
    const isGone = this.#isGone;
    const isAsking = Boolean(this.#outbox.request);
    const isRunning = !isGone && Boolean(isAsking || reply_id || busy);
    this.#find(".log").ariaBusy = isRunning;
    for (const tools of this.node.querySelectorAll(".tools")) tools.disabled = isGone || isRunning;
    this.#find("textarea").readOnly = isGone;
    this.#find(".send").disabled = isGone || isAsking;
    this.#find(".regenerate").disabled = isGone || isRunning || messages.length === 0;
    this.#find(".stop").disabled = !isRunning;
    for (const name of [".rename", ".export", ".delete"]) this.#find(name).disabled = isGone;
  }

  #find(selector) {
    return this.node.querySelector(selector);
  }
}
