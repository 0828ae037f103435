// Folders, and one message with its thread.

import { fill, h } from "../dom.js";
import { address, ago, badge, button, facts, field, filters, input, outcomeArea, pager, row, section, table } from "../parts.js";
import { person } from "./consent.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {(page: import("../page.js").Page, home: import("./home.js").Home) => Child | Promise<Child>} Draw */

const TAGS = new Set(["p", "h3", "blockquote", "pre", "ol", "ul", "li", "em", "strong", "s", "span", "code", "br", "hr"]);

/** Markdown as the node has parsed it. @type {(node: string | any[]) => Child} */
function rendered(node) {
  if (typeof node === "string") return node;
  const [tag, detail, ...children] = node;
  if (tag === "a" && /^(https?:\/\/|mailto:)/.test(detail)) {
    return h("a", { href: detail, title: detail, target: "_blank", rel: "noopener noreferrer" }, children.length > 0 ? children.map(rendered) : detail);
  }
  return h(TAGS.has(tag) ? tag : "span", { start: tag === "ol" && detail }, children.map(rendered));
}

/** @type {(summary: any) => Child} */
const flags = (it) => h("span", { class: "list" }, !it.is_read && badge("unread"), it.is_crisis && badge("crisis"), it.is_recorded && badge("recorded"));

/** @type {(messages: any[], mailbox?: string) => Child} */
const listing = (messages, mailbox) =>
  table(messages, "There is no message here.", {
    With: (it) => (it.is_outgoing ? ["To ", person(it.to)] : person(it.from, it.from_name)),
    Message: (it) => h("a", { class: "preview", href: address(["message", it.id], { mailbox }), "data-key": it.id }, it.preview || "(empty)"),
    Flags: flags,
    ...(mailbox && { "Why here": (it) => it.resolution }),
    Time: (it) => ago(it.received_at),
  });

/** @type {Draw} */
export function folder(page, home) {
  const { search, before } = page.query;
  const mailbox = page.name === "operator" ? "operator" : undefined;
  const query = { mailbox, folder: mailbox || search ? undefined : page.name, search, before, limit: 50 };
  return [
    filters([page.name], field("Words in any folder", input("search", search, { type: "search" }))),
    page.live(() => home.get(["messages"], query), ({ messages, next }) => [listing(messages, mailbox), pager([page.name], page.query, "before", next)]),
  ];
}

/** @type {Draw} */
export async function message(page, home) {
  const [id, { mailbox }, outcome, actions] = [page.argument, page.query, outcomeArea(), h("div")];
  const mark = (marking) => home.post(["marks"], { mailbox, ids: [id], device: "browser", ...marking });
  const { summary, body, rendered: nodes, vault } = await home.get(["messages", id], { mailbox, render: true });
  await mark({ read: true });
  const leaving = (marking) => async () => {
    await mark(marking);
    location.hash = address([mailbox ?? "inbox"]);
  };
  const showActions = (isCrisis) => {
    const toggle = async () => showActions(await mark({ crisis: !isCrisis }).then(() => !isCrisis));
    const isArchived = summary.folder === "archive";
    fill(actions, row(
      h("a", { class: "button primary", href: address(["compose"], { parent: id, to: summary.is_outgoing ? summary.to : summary.from }) }, "Reply"),
      button("Mark unread", outcome, leaving({ read: false })),
      button(isCrisis ? "Clear the crisis mark" : "Mark as crisis", outcome, toggle, { key: "crisis" }),
      button(isArchived ? "Unarchive" : "Archive", outcome, leaving({ retention: isArchived ? "keep-local" : "archive" })),
      button("Delete", outcome, leaving({ retention: "delete" }), { asks: "Delete this message for good?" }),
    ));
  };
  showActions(summary.is_crisis);
  const thread = ({ messages }) => messages.length > 1 && section("Thread", listing(messages.toReversed(), mailbox));
  return [
    facts({ From: person(summary.from, summary.from_name), To: person(summary.to), Sent: ago(summary.sent_at), Vault: vault?.replace("vault.", "") }),
    h("article", { class: `card letter ${nodes ? "" : "plain-text"}` }, nodes ? nodes.map(rendered) : body.replaceAll("\r\n", "\n")),
    actions,
    outcome,
    page.live(() => home.get(["messages"], { mailbox, thread: summary.thread }), thread),
  ];
}
