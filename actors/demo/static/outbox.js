// This tab's request for a reply, from the click until it is known what became of it.
//
// When a connection drops, the request may or may not have arrived. So it has a key, and keeps that
// key if it is made again, even after a reload. The server starts one reply for one key.

import { call, OFFLINE } from "./api.js";
import { recall, remember } from "./remembered.js";

export class Outbox {
  #path;
  #composer;
  #storageName;
  request = null; // {text, instead_of, key}, and once the server has accepted it, replyId
  #inDoubt = null; // a request that got no answer

  constructor(path, composer) {
    this.#path = path;
    this.#composer = composer;
    this.#storageName = `outbox ${path}`;
    const { request = null, inDoubt = null } = recall(this.#storageName);
    this.#set(request, inDoubt);
    if (request && !request.replyId) this.#giveUp(request); // the reload cut it off
  }

  // Throws the server's refusal, after returning the question to the composer.
  async send({ text, instead_of }) {
    const earlier = this.#inDoubt;
    const isRepeat = earlier && earlier.text === text && earlier.instead_of === instead_of;
    const request = { text, instead_of, key: isRepeat ? earlier.key : crypto.randomUUID() };
    this.#set(request, null);
    try {
      const { reply_id } = await call("POST", `${this.#path}/replies`, request);
      this.#set({ ...request, replyId: reply_id }, null);
    } catch (failure) {
      if (failure.error === "AlreadyCommitted") return; // `settle` finds out what became of it
      this.#giveUp(failure === OFFLINE || isRepeat ? request : null);
      throw failure;
    }
  }

  // Call it with the stored messages when no reply is running, and no `send` is under way.
  settle(messages) {
    const isStored = (request) => messages.some(({ key }) => key === request.key);
    if (this.#inDoubt && isStored(this.#inDoubt)) {
      if (this.#composer.question.text === this.#inDoubt.text) this.#composer.clear();
      this.#set(this.request, null);
    }
    if (!this.request) return;
    if (isStored(this.request)) this.#set(null, null);
    else this.#giveUp(null);
  }

  #giveUp(inDoubt) {
    if (this.request.text) this.#composer.putBack(this.request);
    this.#set(null, inDoubt);
  }

  #set(request, inDoubt) {
    this.request = request;
    this.#inDoubt = inDoubt;
    remember(this.#storageName, { request, inDoubt });
  }
}
