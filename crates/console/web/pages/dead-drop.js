import { find } from "../api.js";
import { h } from "../dom.js";
import { facts, note, number, section, tile, tiles, words } from "../parts.js";

/** @type {(counts: Record<string, number>) => number} */
const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

/** @type {(title: string, counts: Record<string, number>) => HTMLElement} */
function breakdown(title, counts) {
  const rows = Object.entries(counts).filter(([, count]) => count > 0).map(([name, count]) => [words(name), number(count)]);
  return h("div", { class: "card" }, section(title, rows.length > 0 ? facts(Object.fromEntries(rows)) : note("None.")));
}

/** @type {(stats: any) => import("../dom.js").Child} */
function draw(stats) {
  if (!stats) return h("p", { class: "empty" }, "There is no dead drop. A PublicService of the type dead-drop opens one.");
  return [
    tiles(
      tile("held now", number(stats.held)),
      tile("full", `${stats.percent_full}%`, { tone: stats.percent_full >= 90 && "bad" }),
      tile("ever deposited", number(stats.deposits)),
      tile("refused", number(total(stats.refusals))),
    ),
    h("div", { class: "cards" }, breakdown("Removed", stats.removed), breakdown("Refused, by rule", stats.refusals), breakdown("Taken down, by rule", stats.takedowns)),
    note("These are the counts that the drop publishes. The console shows no deposit and no claim key."),
  ];
}

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export const deadDrop = (page) => page.live(() => find("v1/dead-drop/stats"), draw);
