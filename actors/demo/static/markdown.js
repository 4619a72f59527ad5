// Turns a model's Markdown into nodes. A model says whatever its prompt talks it into, so there are
// three defences: markdown-it leaves HTML as text, DOMPurify lets through only the tags below, and
// the page's Content-Security-Policy stops what is left.

import { copy, fromTemplate, named } from "./dom.js";
import MarkdownIt from "./vendor/markdown-it.esm.min.mjs";
import "./vendor/purify.min.js";

const ALLOWED = {
  ALLOWED_TAGS: `p br hr h1 h2 h3 h4 h5 h6 em strong s a code pre blockquote ul ol li
    table thead tbody tr th td`.split(/\s+/),
  ALLOWED_ATTR: ["href", "title", "start", "align", "class"],
  RETURN_DOM_FRAGMENT: true,
};

const markdown = new MarkdownIt({ html: false, breaks: true, linkify: true });
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

// An image becomes a link. To load it would hand its address, and any secret in that, to its host.
rules.image = (tokens, index) => {
  const address = tokens[index].attrGet("src");
  return `<a href="${escapeHtml(address)}">${escapeHtml(tokens[index].content || address)}</a>`;
};

// The policy forbids the `style` attribute with which a table's columns are aligned.
rules.th_open = rules.td_open = (tokens, index) => {
  const side = tokens[index].attrGet("style")?.replace("text-align:", "") ?? "left";
  return `<${tokens[index].tag} align="${side}">`;
};

export function renderMarkdown(text) {
  const fragment = DOMPurify.sanitize(markdown.render(text), ALLOWED);
  for (const link of fragment.querySelectorAll("a")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  }
  for (const pre of fragment.querySelectorAll("pre")) pre.replaceWith(codeBlock(pre.firstChild));
  return fragment;
}

function codeBlock({ className, textContent }) {
  const block = fromTemplate("code");
  const { language, code, copyCode } = named(block);
  language.textContent = className.replace("language-", "");
  code.textContent = textContent.replace(/\n$/, "");
  copyCode.onclick = () => copy(copyCode, code.textContent);
  return block;
}
