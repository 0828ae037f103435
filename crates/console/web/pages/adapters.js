import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, badge, banner, counted, duration, facts, meter, number, sentence, toneOf, words } from "../parts.js";

/** @type {(airtime: any) => import("../dom.js").Child} */
function airtimeOf({ used_ms, budget_ms, reserve_ms, legal_ms }) {
  const limits = [`${duration(reserve_ms)} kept for emergencies`, legal_ms != null && `legal limit ${duration(legal_ms)}`];
  return [
    meter("Airtime", used_ms, budget_ms),
    `${duration(used_ms)} of ${duration(budget_ms)} in the last hour`,
    h("small", {}, limits.filter(Boolean).join("; ")),
  ];
}

/** @type {(capabilities: Record<string, any>) => string} */
function abilitiesOf({ max_payload, ...abilities }) {
  const able = Object.keys(abilities).filter((name) => abilities[name] === true).map(words).join(", ");
  return max_payload ? `${able}; up to ${counted(max_payload, "byte")}` : able;
}

/** @type {(entry: [string, any]) => HTMLElement} */
function card([name, status]) {
  const gauges = Object.entries(status.gauges).map(([name, { value }]) => [words(name), number(value)]);
  return h(
    "article",
    { class: "card", "aria-label": name },
    h("h2", {}, h("span", {}, name), badge(status.health)),
    status.detail && banner(toneOf(status.health), sentence(status.detail)),
    facts({
      Waiting: counted(status.queued, "delivery", "deliveries"),
      Airtime: status.airtime && airtimeOf(status.airtime),
      Carries: status.capabilities && abilitiesOf(status.capabilities),
      Router: status.router,
      Version: status.version,
      Restarts: status.restarts || null,
      Sandbox: status.sandbox && [badge(status.sandbox.state), h("small", {}, status.sandbox.detail)],
    }),
    gauges.length > 0 && [h("h3", {}, "Reported ", ago(status.gauges_at)), facts(Object.fromEntries(gauges))],
  );
}

/** Those in trouble come first. @type {(plugins: Record<string, any>) => import("../dom.js").Child} */
function cards(plugins) {
  const rank = ([, { health }]) => ["bad", "warn", "good", "plain"].indexOf(toneOf(health));
  const entries = Object.entries(plugins).sort((a, b) => rank(a) - rank(b));
  return entries.length > 0 ? h("div", { class: "cards" }, entries.map(card)) : h("p", { class: "empty" }, "There is no adapter yet.");
}

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export const adapters = (page) => page.live(() => get("v1/plugins"), cards);
