// Holds chat pages for the tests: one JSON command a line comes in, and one JSON answer goes out.
// A page is the AI SDK's own `AbstractChat`, which is all of `useChat` but the React state.
import { createInterface } from "node:readline";
import { AbstractChat, DefaultChatTransport, uiMessageChunkSchema, validateUIMessages } from "ai";

class State {
  status = "ready";
  error = undefined;
  constructor(messages) {
    this.messages = messages;
  }
  pushMessage = (message) => (this.messages = [...this.messages, structuredClone(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) =>
    (this.messages = this.messages.map((old, i) => (i === index ? structuredClone(message) : old)));
  snapshot = (value) => structuredClone(value);
}

class Page extends AbstractChat {
  calls = 0; // those that have not returned
}

const pages = [];

const commands = {
  async open({ api, id, messages }) {
    if (messages.length) await validateUIMessages({ messages });
    const transport = new DefaultChatTransport({ api, headers: { user: "ann" } });
    return pages.push(new Page({ id, transport, state: new State(messages) })) - 1;
  },
  begin({ page, method, args }) {
    const chat = pages[page];
    chat.calls++;
    chat[method](...args).finally(() => chat.calls--);
  },
  look({ page }) {
    const { messages, status, error, calls } = pages[page];
    return { messages, status, error: error?.message ?? null, busy: calls > 0 };
  },
  async accepts({ chunks }) {
    const schema = uiMessageChunkSchema();
    return Promise.all(chunks.map(async (chunk) => (await schema.validate(chunk)).success));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...options } = JSON.parse(line);
  console.log(JSON.stringify((await commands[command](options)) ?? null));
}
process.exit();
