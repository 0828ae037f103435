import { get, may, post } from "../api.js";
import { h } from "../dom.js";
import { address, ago, badge, banner, button, codes, link, outcomeArea, pager, row, section, table } from "../parts.js";
import { routeEditor } from "./route-editor.js";
import { stateOf } from "./topology.js";

/** @type {({routes}: {routes: any[]}) => HTMLElement} */
const list = ({ routes }) =>
  table(routes, "There is no route yet.", {
    Name: (it) => link(it.name, ["routes", it.name]),
    State: (it) => [badge(stateOf(it)), h("small", {}, [...it.refusals, ...it.missing_policies.map((name) => `no Policy ${name}`)].join("; "))],
    From: (it) => codes(it.sources),
    To: (it) => codes(it.destinations),
    Senders: (it) => it.identity_mode,
    Security: (it) => it.security_mode,
    Policies: (it) => codes(it.policies),
    Owner: (it) => it.owner,
  });

/** @type {(change: any) => string} */
const said = ({ kind, name, change }) => `${kind}/${name} ${change}`;

/** @type {(page: import("../page.js").Page) => HTMLElement} */
function history(page) {
  const outcome = outcomeArea();
  const rollBack = async (generation) => {
    const [{ generation: now }] = (await get("v1/history", { limit: 1 })).generations;
    const changes = (await post("v1/history/rollback", { generation }, { dry_run: true })).changes.filter((it) => it.change !== "unchanged");
    if (changes.length === 0) return banner("plain", `All that was applied through the API is as in generation ${generation}.`);
    if (!confirm(`Go back to generation ${generation}?\n\n${changes.map(said).join("\n")}`)) return null;
    const { warnings } = await post("v1/history/rollback", { generation }, { if_generation: now });
    await page.refresh();
    return banner("good", `Went back to generation ${generation}.`, [...changes.map(said), ...warnings]);
  };
  const action = ({ generation }) => button("Go back to this", outcome, () => rollBack(generation), { key: `back ${generation}` });
  const draw = ({ generations, next }) => [
    table(generations, "Nothing has been applied yet.", {
      Generation: (it) => it.generation,
      When: (it) => ago(it.at),
      Who: (it) => it.actor,
      Changes: (it) => codes(it.changes.map(said)),
      ...(may("route-admin", "security-admin") && { Action: action }),
    }),
    pager(["routes"], page.query, "before", next),
  ];
  return section("History", outcome, page.live(() => get("v1/history", { limit: 10, before: page.query.before }), draw));
}

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child | Promise<import("../dom.js").Child>} */
export function routes(page) {
  if (page.argument || page.query.new) return routeEditor(page);
  return [
    page.live(() => get("v1/routes"), list),
    may("route-admin") && row(h("a", { class: "button", href: address(["routes"], { new: true }) }, "New route")),
    may("operator", "route-admin", "security-admin") && history(page),
  ];
}
