// A chat's messages, with the marks between them, and how they scroll.

import { explain } from "./api.js";
import { fromTemplate, named, setChildren, setText } from "./dom.js";
import { MessageView } from "./message.js";

const NEAR_THE_END = 24; // pixels

export class Log {
  node = fromTemplate("log");
  #ui = named(this.node);
  #summary = fromTemplate("summary");
  #windowMark = fromTemplate("window");
  #chat;
  #pane;
  #views = new Map();
  #staysAtEnd = true;
  #lastTop = 0;

  constructor(chat, pane) {
    this.#chat = chat;
    this.#pane = pane;
    const { column, earlier, retry } = this.#ui;
    retry.onclick = () => pane.start(() => chat.regenerate(chat.messages.at(-1)));
    earlier.onclick = () => pane.attempt(() => chat.loadEarlier());
    this.node.onscroll = () => this.#onScroll();

    const sizes = new ResizeObserver(() => this.#staysAtEnd && this.scrollToEnd());
    sizes.observe(this.node);
    sizes.observe(column);
    const loadIfSeen = (entries) => entries.at(-1).isIntersecting && earlier.click();
    new IntersectionObserver(loadIfSeen, { root: this.node, rootMargin: "300px" }).observe(earlier);
  }

  update() {
    this.#onScroll(); // a scroll's own event comes only with the next frame
    const { messages, hasEarlier, isRunning } = this.#chat;
    const anchor = this.#ui.messages.querySelector(".message");
    const anchorTop = anchor?.offsetTop;
    this.#ui.earlier.hidden = !hasEarlier;
    setChildren(this.#ui.messages, this.#nodesFor(messages));
    this.#showEnding(messages.at(-1));
    this.node.ariaBusy = isRunning;
    if (this.#staysAtEnd) this.scrollToEnd();
    // Earlier messages go in above what is being read, which must stay where it is.
    else if (anchor?.isConnected && anchor.offsetTop !== anchorTop) {
      this.node.scrollTop += anchor.offsetTop - anchorTop;
    }
  }

  scrollToEnd() {
    this.#staysAtEnd = true;
    this.node.scrollTop = this.node.scrollHeight;
    this.#lastTop = this.node.scrollTop;
  }

  pointTo(id) {
    const node = [...this.#views.values()].find((view) => view.id === id)?.node;
    if (!node) return;
    this.#staysAtEnd = false;
    node.tabIndex = -1;
    node.onblur = () => node.removeAttribute("tabindex");
    node.focus({ preventScroll: true });
    node.scrollIntoView({ block: "center" });
  }

  #nodesFor(messages) {
    const { context, hasEarlier, info } = this.#chat;
    const [oldViews, nodes] = [this.#views, []];
    this.#views = new Map();
    for (const [index, message] of messages.entries()) {
      // All the answers to a question share a view, so its buttons keep the focus among versions.
      const key = message.role === "user" ? message.id : `answer to ${messages[index - 1]?.id}`;
      const view = oldViews.get(key) ?? new MessageView(this.#chat, this.#pane);
      this.#views.set(key, view);
      const isLast = index === messages.length - 1;
      view.update(message, { isLive: isLast && info.busy && message.role !== "user" });
      const isFirst = index === 0 && !hasEarlier;
      if (message.id === context.first_remembered && !isFirst) {
        setText(named(this.#summary).text, context.summary ?? "");
        nodes.push(...(context.summary ? [this.#summary] : []), this.#windowMark);
      }
      nodes.push(view.node);
    }
    return nodes;
  }

  #showEnding(last) {
    const { isRunning, info } = this.#chat;
    const { waiting, failure, cause } = this.#ui;
    const isUnanswered = last?.role === "user";
    waiting.hidden = !(isRunning && isUnanswered);
    const canRetry = last && !last.metadata?.redacted && (isUnanswered || info.failure);
    failure.hidden = isRunning || !canRetry;
    failure.classList.toggle("error", Boolean(info?.failure));
    const words = info?.failure ? explain(info.failure) : "This question has no answer.";
    setText(cause, failure.hidden ? "" : words);
  }

  // Only the reader scrolls up. The log can also grow, and that must not count as leaving its end.
  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.node;
    if (scrollHeight - scrollTop - clientHeight < NEAR_THE_END) this.#staysAtEnd = true;
    else if (scrollTop < this.#lastTop) this.#staysAtEnd = false;
    this.#lastTop = scrollTop;
  }
}
