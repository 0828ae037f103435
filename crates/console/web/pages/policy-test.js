import { post } from "../api.js";
import { h } from "../dom.js";
import { badge, banner, clock, code, codes, facts, field, form, input, note, outcomeArea, row, section, select, sentence, submit, textarea } from "../parts.js";

export const PRIORITIES = ["emergency", "high", "normal", "bulk", "background"];

/** @type {(copy: any) => import("../dom.js").Child} */
const drawCopy = (copy) => [
  h("p", {}, badge(copy.verdict), " ", code(copy.destination), " ", copy.reason && code(copy.reason)),
  copy.content?.parts.map((part) => h("pre", {}, part)),
  facts({
    Priority: copy.priority,
    Policies: codes(copy.policies),
    Quotas: codes(copy.quotas.map((quota) => quota.name)),
    "Held until": copy.held_until && clock(copy.held_until),
    "Redirected by": copy.redirected_by,
    "Mirrored by": copy.mirrored_by,
  }),
];

/** @type {(rehearsal: any) => import("../dom.js").Child} */
const drawRehearsal = ({ refusal, routes, assumptions }) => [
  refusal && banner("bad", ["It would be refused as ", code(refusal.reason), ". ", sentence(refusal.detail)]),
  routes.map(({ name, problems, copies }) =>
    h("article", { class: "card" }, h("h3", {}, `On ${name}`), problems.map((problem) => banner("warn", problem)), copies.map(drawCopy)),
  ),
  assumptions.length > 0 && banner("plain", "It assumes:", assumptions),
];

/** `draft` gives the route as it stands in the editor. @type {(source: string | undefined, draft: (() => any) | null) => HTMLElement} */
export function policyTest(source, draft) {
  const outcome = outcomeArea();
  const test = async ({ source, body, kind, priority, sender, time }) => {
    const given = Object.entries({ kind, priority, sender, time }).filter(([, value]) => value);
    const message = { source: source.trim(), body, ...Object.fromEntries(given) };
    return drawRehearsal(await post("v1/policy/test", { message, drafts: draft ? [draft()] : [] }));
  };
  const example = source?.replace(/(?<=[:/])[+#](?=\/|$)/g, "example");
  return section(
    "Policy test",
    note(`Shows what would become of a made-up message${draft ? ", with the route as it stands here" : ""}. Nothing is sent.`),
    form(
      outcome,
      test,
      field("From", input("source", example, { required: true })),
      field("Text", textarea("body", "Road closed at the bridge", 2)),
      row(
        field("Kind", input("kind", "", { placeholder: "text" })),
        field("Claimed priority", select("priority", PRIORITIES, null, "none")),
      ),
      row(
        field("Sender", input("sender", "", { placeholder: "someone" })),
        field("Arrives at", input("time", "", { placeholder: "2027-01-05T23:00Z" })),
      ),
      row(submit("Test")),
    ),
    outcome,
  );
}
