import { get } from "../api.js";
import { h } from "../dom.js";
import { address, ago, badge, clock, code, codes, counted, duration, facts, field, form, input, nodeId, outcomeArea, pager, row, section, sentence, submit, table, toneOf, traceLink, withCode, words } from "../parts.js";
import { retryButton } from "./queue.js";

/** @typedef {{at: string, tone: string, title: import("../dom.js").Child, detail?: import("../dom.js").Child, isAhead?: boolean}} Step */

const FINISHED = ["delivered", "expired", "dead_letter"];

/** @type {(delivery: any, action: import("../dom.js").Child) => Step[]} */
function stepsOf(delivery, action) {
  const { route, destination, state, reason, attempts, policies = [], advice, next_attempt } = delivery;
  const isOwed = !FINISHED.includes(state);
  const summary = [attempts > 0 && `${counted(attempts, "attempt")}. `, state === "delivered" && sentence(words(delivery.delivery_state))];
  return [
    {
      at: delivery.created_at,
      tone: "good",
      title: ["Queued for ", code(destination), " on the route ", route],
      detail: policies.length > 0 && ["Policies: ", codes(policies)],
    },
    {
      at: delivery.updated_at,
      tone: toneOf(state),
      title: [badge(state), " ", code(destination), " ", reason && code(reason)],
      detail: [summary, withCode(advice), action && row(action)],
    },
    isOwed && next_attempt > delivery.updated_at && { at: next_attempt, tone: "plain", isAhead: true, title: ["Due for ", code(destination)] },
    isOwed && { at: delivery.expires_at, tone: "plain", isAhead: true, title: ["Expires for ", code(destination)] },
  ].filter(Boolean);
}

/** @type {(trace: any, actionFor: (delivery: any) => import("../dom.js").Child) => Step[]} */
function story({ refusal, provenance, source, received_at, deliveries }, actionFor) {
  if (refusal) {
    const title = [badge("refused"), " from ", code(refusal.adapter), " ", code(refusal.reason)];
    return [{ at: refusal.at, tone: "bad", title, detail: sentence(refusal.detail) }];
  }
  // Other nodes have their own clocks, so their steps come first whatever their times.
  const before = (provenance?.attestations ?? []).map(({ node_id, at }) => ({ at, tone: "good", title: ["Signed by ", nodeId(node_id)] }));
  const after = deliveries.flatMap((delivery) => stepsOf(delivery, actionFor(delivery)));
  after.sort((a, b) => Boolean(a.isAhead) - Boolean(b.isAhead) || new Date(a.at) - new Date(b.at));
  return [...before, { at: received_at, tone: "good", title: ["Accepted from ", code(source)] }, ...after];
}

/** @type {(steps: Step[], start: string) => HTMLElement} */
function timeline(steps, start) {
  const item = ({ at, tone, title, detail, isAhead }) => {
    const offset = new Date(at) - new Date(start);
    const when = h("div", { class: "when" }, clock(at), h("small", {}, `${offset < 0 ? "−" : "+"}${duration(Math.abs(offset))}`));
    return h("li", { class: `${tone} ${isAhead ? "ahead" : ""}` }, when, h("div", {}, title, h("div", { class: "note" }, detail)));
  };
  return h("ol", { class: "timeline" }, steps.map(item));
}

/** @type {(trace: any) => HTMLElement} */
const about = (trace) =>
  facts({
    Kind: trace.kind,
    Size: `${counted(trace.body_bytes, "byte")} of text, ${counted(trace.attachments, "attachment")}`,
    Security: trace.security_mode,
    Written: clock(trace.created_at),
    "Gateways before": trace.hops || null,
    Answers: trace.reply_to && traceLink(trace.reply_to),
    Origin: nodeId(trace.provenance?.origin),
  });

/** For an operator who has no id. @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
function latest(page) {
  const deliveries = ({ deliveries }) =>
    table(deliveries, "The store holds no delivery.", {
      Message: (it) => traceLink(it.message_id),
      Route: (it) => it.route,
      Destination: (it) => code(it.destination),
      State: (it) => badge(it.state),
      Accepted: (it) => ago(it.created_at),
    });
  const refusals = ({ refusals, next }) => [
    table(refusals, "No message has been refused.", {
      Message: (it) => traceLink(it.id),
      Adapter: (it) => it.adapter,
      Why: (it) => [code(it.reason), h("small", {}, sentence(it.detail))],
      Refused: (it) => ago(it.at),
    }),
    pager(["trace"], page.query, "before", next),
  ];
  return [
    section("Latest deliveries", page.live(() => get("v1/queue", { limit: 15 }), deliveries)),
    section("Refused messages", page.live(() => get("v1/refusals", { limit: 15, before: page.query.before }), refusals)),
  ];
}

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export function trace(page) {
  const outcome = outcomeArea();
  const go = async ({ id }) => void (location.hash = address(["trace", id.trim()]));
  const search = form(outcome, go, row(field("Message id", input("id", page.argument, { size: 40, required: true })), submit("Trace")));
  const draw = (trace) => [
    section("Timeline", timeline(story(trace, (delivery) => retryButton(page, outcome, delivery)), trace.received_at)),
    !trace.refusal && section("Message", about(trace)),
  ];
  return [search, outcome, page.argument ? page.live(() => get(`v1/messages/${encodeURIComponent(page.argument)}`), draw) : latest(page)];
}
