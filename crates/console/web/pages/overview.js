import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { follow } from "../events.js";
import { address, badge, banner, clock, code, counted, note, number, section, sentence, table, tile, tiles, toneOf, traceLink } from "../parts.js";
import { drawTopology, layOut, Traffic, waitingIn } from "./topology.js";

const MAX_EVENTS = 12;
const DIAGNOSIS_MS = 10_000;

/** @type {(answers: [any, Record<string, any>]) => import("../dom.js").Child} */
function figures([status, plugins]) {
  const enabled = Object.values(plugins).filter(({ health }) => health !== "disabled");
  const [up, dead] = [enabled.filter(({ health }) => toneOf(health) !== "bad").length, status.queue.dead_letter ?? 0];
  return tiles(
    tile("adapters working", `${up} of ${enabled.length}`, { tone: up < enabled.length && "bad", href: address(["adapters"]) }),
    tile("waiting", number(waitingIn(status.queue)), { href: address(["queue"], { state: "pending" }) }),
    tile(dead === 1 ? "dead letter" : "dead letters", number(dead), { tone: dead > 0 && "bad", href: address(["queue"], { state: "dead_letter" }) }),
    tile(`on ${status.store}, version ${status.version}`, counted(status.routers.length, "router")),
  );
}

/** @type {(findings: any[]) => import("../dom.js").Child} */
function attention(findings) {
  if (findings.length === 0) return banner("good", "None of the usual mistakes was found.");
  return table(findings, "", {
    Severity: (it) => badge(it.severity),
    Subject: (it) => code(it.subject),
    Problem: (it) => sentence(it.problem),
    Remedy: (it) => sentence(it.remedy),
  });
}

/** @type {Record<string, (event: any) => string>} */
const ACCOUNTS = {
  ingress: (it) => `came from ${it.protocol}, for ${it.routes.join(", ")}`,
  refusal: (it) => `from ${it.protocol} was refused: ${it.reason}`,
  delivery: (it) => `on ${it.route}, to ${it.lane}${it.reason ? `: ${it.reason}` : ""}`,
  plugin: (it) => `the adapter ${it.name} ${it.up ? "attached" : "left"}`,
  federation: (it) => `the link to ${it.peer} is ${it.up ? "up" : "down"}`,
  config_applied: () => "the configuration changed",
  link_verified: () => "an identity link was verified",
  advert: (it) => `${it.name} advertised itself`,
  lagged: (it) => `${counted(it.missed, "event")} came too fast to be counted`,
};

/** @type {(events: any[]) => import("../dom.js").Child} */
const recent = (events) =>
  table(events, "Nothing has happened since this page was opened.", {
    Time: (it) => clock(it.ts).slice(-8),
    Event: (it) => badge(it.state ?? it.event),
    Message: (it) => it.id && traceLink(it.id),
    What: (it) => ACCOUNTS[it.event](it),
  });

/** @type {() => Promise<import("./topology.js").Network>} */
async function loadNetwork() {
  const paths = ["v1/routes", "v1/plugins", "v1/federation", "v1/queue/flows"];
  const [{ routes }, plugins, { peers }, { flows }] = await Promise.all(paths.map((path) => get(path)));
  return { routes, plugins, peers, flows };
}

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export function overview(page) {
  const [traffic, liveness] = [new Traffic(), h("p", { class: "note", role: "status" })];
  let [events, network, turn] = [[], null, 0];
  const onEvent = (event) => {
    traffic.record(event);
    if (Object.hasOwn(ACCOUNTS, event.event)) events = [event, ...events.slice(0, MAX_EVENTS - 1)];
  };
  const live = "Live. Rates count the last minute, or since this page was opened.";
  follow(page.signal, onEvent, (isLive) => fill(liveness, isLive ? live : "Reconnecting. Traffic is not being counted."));
  // The traffic is drawn every second, and the node is asked every third.
  const picture = async () => {
    if (turn++ % 3 === 0 || !network) network = loadNetwork();
    return layOut(await network, traffic);
  };
  return [
    page.live(() => Promise.all([get("v1/status"), get("v1/plugins")]), figures),
    section("Topology", page.live(picture, drawTopology, 1000), liveness),
    section("Needs attention", page.live(async () => (await get("v1/diagnosis")).findings, attention, DIAGNOSIS_MS)),
    section("Latest events", page.live(async () => events, recent, 1000), note("No event has a message's text or its sender.")),
  ];
}
