// Writing, and what becomes of it.

import { h } from "../dom.js";
import { address, ago, badge, button, code, field, form, input, outcomeArea, pager, row, submit, table, textarea } from "../parts.js";
import { slug } from "./keys.js";

/** @typedef {(page: import("../page.js").Page, home: import("./home.js").Home) => import("../dom.js").Child} Draw */

const EXPLANATIONS = {
  "waiting-for-route": "Their node has not answered yet.",
  "waiting-for-contact-permission": "They have been asked, and see none of it until they accept.",
  "unknown-handle": "Nobody has that handle.",
  "unknown-domain": "No peer of your node answers for that domain.",
  "no-consent": "They have not consented in time.",
  "contacts-policy-denied": "Their node refused it, and does not say why.",
  "timed-out": "No receipt came. A retry cannot deliver it twice.",
  "delegation-lapsed": "Your node may not sign for you. Run switchyardctl mail rotate.",
  "handle-reassigned": "Somebody else has that handle now.",
  "handle-lapsed": "Your handle has lapsed. Ask your operator to renew it.",
};

/** @type {Draw} */
export function compose(page, home) {
  // One id for the form, so that sending it again after a lost answer makes no second message.
  const [id, { parent, to }, outcome] = [`message:${slug()}`, page.query, outcomeArea()];
  const [markdown, record] = [h("input", { type: "checkbox" }), h("input", { type: "checkbox" })];
  const send = async ({ to, body, greeting }) => {
    const content_type = markdown.checked ? "text/markdown" : "text/plain";
    await home.post(["outbox"], { id, to, parent, body, content_type, greeting: greeting || undefined, record: record.checked });
    location.hash = address(["outbox"]);
  };
  return [
    form(
      outcome,
      send,
      field("To", input("to", to, { required: true, placeholder: "ann@example.org" })),
      field("Message", textarea("body", "", 12)),
      field("Greeting", input("greeting", "", { maxlength: 255 }), "If they must be asked first, this is all that they see."),
      h("label", { class: "choice" }, markdown, "It is Markdown"),
      h("label", { class: "choice" }, record, "Keep it, and every reply, in both vaults for good"),
      submit("Send"),
    ),
    outcome,
  ];
}

/** @type {Draw} */
export function outbox(page, home) {
  const outcome = outcomeArea();
  const act = (label, { id }, method, path, asks) =>
    button(label, outcome, async () => void (await home.call(method, path).then(() => page.refresh())), { key: `${label} ${id}`, asks });
  const list = ({ items, next }) => [
    table(items, "Nothing is on its way.", {
      To: (it) => code(it.to),
      Message: (it) => it.preview,
      State: (it) => [badge(it.state), h("small", {}, EXPLANATIONS[it.failure ?? it.state])],
      Written: (it) => ago(it.composed_at),
      Action: (it) => it.state !== "delivered" && row(
        it.failure && act("Retry", it, "POST", ["outbox", it.id, "retry"]),
        it.state === "waiting-for-contact-permission" && act("Ask again", it, "POST", ["outbox", it.id, "retry"]),
        act("Cancel", it, "DELETE", ["outbox", it.id], "Take it out of the outbox? Its text is not kept."),
      ),
    }),
    pager(["outbox"], page.query, "before", next),
  ];
  return [outcome, page.live(() => home.get(["outbox"], { before: page.query.before, limit: 50 }), list)];
}
