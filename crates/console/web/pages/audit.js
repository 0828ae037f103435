import { get } from "../api.js";
import { h } from "../dom.js";
import { banner, button, clock, code, counted, field, filters, input, number, outcomeArea, pager, row, select, table } from "../parts.js";

/** @type {() => Promise<import("../dom.js").Child>} */
async function verify() {
  const { intact, entries, head, faults } = await get("v1/audit/verify");
  if (!intact) return banner("bad", "The log has been altered.", faults);
  return banner("good", [`The chain of ${counted(entries, "entry", "entries")} is intact. It ends at `, code(head), "."]);
}

/** @type {(page: import("../page.js").Page) => Promise<import("../dom.js").Child>} */
export async function audit(page) {
  const { action, actor, subject, before } = page.query;
  const { parameters } = (await get("v1/openapi.json")).paths["/v1/audit"].get;
  const { schema } = parameters.find((parameter) => parameter.name === "action");
  const actions = schema.enum ?? schema.oneOf.flatMap((choice) => choice.enum ?? []);
  const outcome = outcomeArea();
  const draw = ({ entries, next }) => [
    table(entries, "No entry matches.", {
      Entry: (it) => it.seq,
      When: (it) => h("span", { class: "unbroken" }, clock(it.at)),
      Who: (it) => it.actor,
      Action: (it) => code(it.action),
      Subject: (it) => it.subject,
      Detail: (it) => [it.detail, it.count > 1 && h("small", {}, `${number(it.count)} times`)],
    }),
    pager(["audit"], page.query, "before", next),
  ];
  return [
    filters(["audit"], field("Action", select("action", actions, action, "any")), field("Who", input("actor", actor)), field("Subject", input("subject", subject))),
    row(button("Verify the chain", outcome, verify)),
    outcome,
    page.live(() => get("v1/audit", { action, actor, subject, before, limit: 50 }), draw),
  ];
}
