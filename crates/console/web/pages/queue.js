import { get, may, post } from "../api.js";
import { h } from "../dom.js";
import { ago, badge, banner, button, code, counted, field, filters, input, link, number, outcomeArea, pager, row, section, select, table, traceLink, withCode, words } from "../parts.js";

const STATES = ["pending", "attempting", "failed", "dead_letter", "expired", "delivered"];
const RETRIABLE = ["dead_letter", "expired", "failed"];
const PAGE_SIZE = 50;

/** @type {(page: import("../page.js").Page, selector: object) => Promise<import("../dom.js").Child>} */
async function retry(page, selector) {
  const { affected, skipped } = await post("v1/queue/retry", selector);
  await page.refresh();
  const stuck = skipped > 0 && ` ${number(skipped)} stayed, because no route leads to their destination any more.`;
  return banner(affected > 0 && !stuck ? "good" : "warn", [`Queued ${counted(affected, "delivery", "deliveries")} again.`, stuck]);
}

/** @type {(page: import("../page.js").Page, outcome: Element, delivery: any) => import("../dom.js").Child} */
export function retryButton(page, outcome, { id, state }) {
  const work = () => retry(page, { delivery_id: id });
  return may("operator") && RETRIABLE.includes(state) && button("Retry", outcome, work, { key: `retry ${id}` });
}

/** @type {(flows: any[]) => import("../dom.js").Child} */
function counts(flows) {
  const count = (state) => ({ route, destination, states }) =>
    states[state] ? link(number(states[state]), ["queue"], { state, route, destination }) : null;
  return table(flows, "The store holds no delivery.", {
    Route: (it) => it.route,
    Destination: (it) => code(it.destination),
    ...Object.fromEntries(STATES.map((state) => [words(state).replace(/^./, (first) => first.toUpperCase()), count(state)])),
  });
}

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export function queue(page) {
  const { state = "dead_letter", route, destination, reason, before } = page.query;
  const [selector, outcome] = [{ state, route, destination, reason }, outcomeArea()];
  const purge = async () => {
    const { affected } = await post("v1/queue/purge", selector);
    await page.refresh();
    return banner("good", `Purged ${counted(affected, "delivery", "deliveries")}.`);
  };
  const loss = ["pending", "failed"].includes(state) ? "They become dead letters." : "They cannot be brought back.";
  const list = ({ deliveries, next }) => [
    table(deliveries, `There is no ${words(state)} delivery${route || destination || reason ? " that matches" : ""}.`, {
      Message: (it) => traceLink(it.message_id),
      Route: (it) => it.route,
      Destination: (it) => code(it.destination),
      State: (it) => badge(it.state),
      Why: (it) => [it.reason && code(it.reason), h("small", {}, withCode(it.advice))],
      Tries: (it) => it.attempts,
      Changed: (it) => ago(it.updated_at),
      ...(may("operator") && RETRIABLE.includes(state) && { Action: (it) => retryButton(page, outcome, it) }),
    }),
    pager(["queue"], page.query, "before", next),
    deliveries.length > 0 && may("operator") && row(
      RETRIABLE.includes(state) && button("Retry all that match", outcome, () => retry(page, selector)),
      state !== "attempting" && button("Purge all that match", outcome, purge, { asks: `Purge every ${words(state)} delivery that matches? ${loss}` }),
    ),
  ];
  return [
    section(
      "Deliveries",
      filters(
        ["queue"],
        field("State", select("state", STATES, state)),
        field("Route", input("route", route)),
        field("Destination", input("destination", destination)),
        field("Reason", input("reason", reason)),
      ),
      outcome,
      page.live(() => get("v1/queue", { ...selector, before, limit: PAGE_SIZE }), list),
    ),
    section("By route", page.live(async () => (await get("v1/queue/flows")).flows, counts)),
  ];
}
