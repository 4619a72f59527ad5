// Holds chat pages for the tests: one JSON command a line comes in, and one JSON answer goes out.
// An AI SDK page is its own `AbstractChat`, which is all of `useChat` but the React state, and an
// AG-UI page is its `HttpAgent`. A page with no `api` hands each request to the test to answer.
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";
import { HttpAgent } from "@ag-ui/client";
import * as ai6 from "ai6";
import * as ai7 from "ai7";

const SDKS = { 6: ai6, 7: ai7 };
const headers = { user: "ann" };
const pages = [];
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {}; // AG-UI's client logs the errors that it also throws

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

function newPage(api) {
  const page = { calls: 0, ran: [] }; // the calls that have not returned, and the tools it has run
  const toTheTest = (_, { body }) =>
    new Promise((respond) => (page.request = { body: body ? JSON.parse(body) : null, respond }));
  page.fetch = api ? fetch : toTheTest;
  return page;
}

const commands = {
  async open({ api, id, messages, version = 6, runsTools = true }) {
    const sdk = SDKS[version];
    if (messages.length) await sdk.validateUIMessages({ messages });
    const page = newPage(api);
    page.client = new sdk.AbstractChat({
      id,
      state: new State(messages),
      transport: new sdk.DefaultChatTransport({ api, headers, fetch: page.fetch }),
      sendAutomaticallyWhen: (chat) =>
        sdk.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        sdk.lastAssistantMessageIsCompleteWithToolCalls(chat),
      onToolCall({ toolCall: { toolName, toolCallId } }) {
        if (toolName !== "locate" || !runsTools) return;
        page.ran.push(toolCallId);
        page.client.addToolOutput({ tool: toolName, toolCallId, output: { city: "Oslo" } });
      },
    });
    return pages.push(page) - 1;
  },
  openAgent({ api, id }) {
    const page = newPage(api);
    page.client = new HttpAgent({ url: api, threadId: id, headers, fetch: page.fetch });
    page.client.subscribe({
      onRunInitialized: () => void (page.outcome = page.error = undefined),
      onRunFinishedEvent: ({ event }) => void (page.outcome = event.outcome),
      onRunErrorEvent: ({ event }) => void (page.error = event.code),
    });
    return pages.push(page) - 1;
  },
  async begin({ page: number, method, args }) {
    const page = pages[number];
    page.calls++;
    Promise.resolve(page.client[method](...args))
      .catch((error) => (page.error = error.message))
      .finally(() => page.calls--);
    await setImmediate();
  },
  async respond({ page, status, body }) {
    const { respond } = pages[page].request;
    pages[page].request = undefined;
    const headers = { "content-type": "text/event-stream" };
    respond(new Response(status === 204 ? null : body, { status, headers }));
    await setImmediate();
  },
  look({ page }) {
    const { client, calls, ran, request, outcome, error } = pages[page];
    return {
      messages: client.messages,
      error: error ?? client.error?.message ?? null,
      busy: calls > 0 || ["submitted", "streaming"].includes(client.status),
      request: request ?? null,
      outcome: outcome ?? null,
      warnings: warnings.splice(0),
      ran,
    };
  },
  async accepts({ chunks }) {
    const schemas = Object.values(SDKS).map((sdk) => sdk.uiMessageChunkSchema());
    const results = (chunk) => Promise.all(schemas.map((schema) => schema.validate(chunk)));
    return Promise.all(chunks.map(async (chunk) => (await results(chunk)).every((r) => r.success)));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, ...options } = JSON.parse(line);
  console.log(JSON.stringify((await commands[command](options)) ?? null));
}
process.exit();
