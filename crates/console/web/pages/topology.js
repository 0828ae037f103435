// The picture of the routes: sources on the left, destinations on the right, and traffic on the edges between.

import { h, svg } from "../dom.js";
import { address, counted, note, number, toneOf } from "../parts.js";

/** @typedef {{routes: any[], plugins: Record<string, any>, peers: any[], flows: any[]}} Network */
/** @typedef {{name: string, state: string, tone: string, href: string, y?: number}} Box */

const MAX_ROUTES = 30;
const [WIDTH, BOX_WIDTH, BOX_HEIGHT, STEP, TOP] = [960, 176, 44, 60, 28];
const COLUMNS = [1, (WIDTH - BOX_WIDTH) / 2, WIDTH - BOX_WIDTH - 1];
const WINDOW_SECS = 60;
const ACTIVE_SECS = 3;

const second = () => Math.floor(performance.now() / 1000);

/** Counts the last minute's events on each edge. */
export class Traffic {
  /** By edge, then by second. @type {Map<string, Map<number, number>>} */
  #counts = new Map();

  /** @param {any} event */
  record(event) {
    if (event.event === "ingress") event.routes.forEach((route) => this.#add(`in ${event.protocol} ${route}`));
    if (event.event === "delivery" && event.state === "delivered") this.#add(`out ${event.route} ${event.lane}`);
  }

  /** @param {string} edge */
  #add(edge) {
    const counts = this.#counts.get(edge) ?? new Map();
    this.#counts.set(edge, counts.set(second(), (counts.get(second()) ?? 0) + 1));
    for (const at of counts.keys()) {
      if (at > second() - WINDOW_SECS) break;
      counts.delete(at);
    }
  }

  /** @type {(edge: string, secs: number) => number} */
  within(edge, secs) {
    return [...(this.#counts.get(edge) ?? [])].reduce((sum, [at, count]) => sum + (at > second() - secs ? count : 0), 0);
  }
}

/** @type {(endpoint: string) => string} */
const adapterOf = (endpoint) => endpoint.split(":")[0];

/** What a destination's messages queue for: an `api:` endpoint, a peer, or an adapter. @type {(endpoint: string) => string} */
function laneOf(endpoint) {
  if (adapterOf(endpoint) === "api") return endpoint;
  return adapterOf(endpoint) === "fed" ? endpoint.split("/")[0] : adapterOf(endpoint);
}

/** @type {(states: Record<string, number>) => number} */
export const waitingIn = (states) => (states.pending ?? 0) + (states.attempting ?? 0) + (states.failed ?? 0);

/** @type {(name: string, network: Network) => Box} */
function boxOf(name, { plugins, peers }) {
  const box = (state, page) => ({ name, state, tone: toneOf(state), href: address([page]) });
  if (Object.hasOwn(plugins, name)) return box(plugins[name].health, "adapters");
  const peer = peers.find((peer) => `fed:${peer.name}` === name);
  if (peer) return box(peer.connected ? "connected" : "no link", "peers");
  if (adapterOf(name) === "fed") return box("peers", "peers");
  if (adapterOf(name) === "api") return box("programs", "queue");
  return name === "drop" ? box("dead drop", "dead-drop") : { ...box("no such adapter", "adapters"), tone: "bad" };
}

/** @type {(route: any) => string} */
export const stateOf = (route) => (route.refusals.length ? "refused" : route.missing_policies.length ? "held" : "in force");

/** @type {(route: any, network: Network, traffic: Traffic) => any} */
function describe(route, { flows }, traffic) {
  const own = flows.filter((flow) => flow.route === route.name);
  const sources = new Set(route.sources.map(adapterOf));
  if (sources.size === 0 || traffic.within(`in fed ${route.name}`, WINDOW_SECS)) sources.add("fed");
  const edge = (name, key) => ({ name, rate: traffic.within(key, WINDOW_SECS), isActive: traffic.within(key, ACTIVE_SECS) > 0 });
  const outward = [...new Set([...route.destinations, ...own.map((flow) => flow.destination)].map(laneOf))].map((lane) => {
    const sum = (count) => own.filter((flow) => laneOf(flow.destination) === lane).reduce((n, flow) => n + count(flow.states), 0);
    return { ...edge(lane, `out ${route.name} ${lane}`), waiting: sum(waitingIn), dead: sum((states) => states.dead_letter ?? 0) };
  });
  const state = stateOf(route);
  const trouble = (state !== "in force") * 2 + outward.some((it) => it.waiting || it.dead);
  const inward = [...sources].map((source) => edge(source, `in ${source} ${route.name}`));
  const shown = state === "in force" ? `${route.security_mode}, ${route.identity_mode}` : state;
  return { name: route.name, state: shown, tone: toneOf(state), href: address(["routes", route.name]), inward, outward, trouble };
}

/** Each box is ordered by the routes that it touches, so that few edges cross. @type {(routes: any[], side: string, network: Network) => Box[]} */
function column(routes, side, network) {
  const places = new Map();
  routes.forEach((route, place) => route[side].forEach(({ name }) => places.set(name, [...(places.get(name) ?? []), place])));
  const mean = (name) => places.get(name).reduce((sum, place) => sum + place) / places.get(name).length;
  return [...places.keys()].sort((a, b) => mean(a) - mean(b)).map((name) => boxOf(name, network));
}

/** All that the picture shows, as data. @type {(network: Network, traffic: Traffic) => any} */
export function layOut(network, traffic) {
  const all = network.routes.map((route) => describe(route, network, traffic));
  const chosen = new Set(all.toSorted((a, b) => b.trouble - a.trouble).slice(0, MAX_ROUTES));
  const routes = all.filter((route) => chosen.has(route));
  const columns = [column(routes, "inward", network), routes, column(routes, "outward", network)];
  const height = STEP * Math.max(...columns.map((boxes) => boxes.length));
  columns.forEach((boxes) => boxes.forEach((box, place) => (box.y = TOP + (height * (place + 0.5)) / boxes.length)));
  return { columns, height: height + TOP, leftOut: all.length - routes.length };
}

/** @type {(box: Box, column: number) => SVGElement} */
function drawBox({ name, state, tone, href, y }, column) {
  const x = COLUMNS[column];
  return svg(
    "a",
    { href, class: `box ${tone}`, "data-key": `${column} ${name}` },
    svg("title", {}, `${name}: ${state}`),
    svg("rect", { x, y: y - BOX_HEIGHT / 2, width: BOX_WIDTH, height: BOX_HEIGHT, rx: column === 1 ? 22 : 6 }),
    svg("circle", { cx: x + 16, cy: y, r: 4 }),
    svg("text", { x: x + 28, y: y - 3, class: "name" }, name.length > 18 ? `${name.slice(0, 17)}…` : name),
    svg("text", { x: x + 28, y: y + 13 }, state),
  );
}

/** @type {(edge: any, from: Box, to: Box, column: number, along: number) => {line: SVGElement, label: SVGElement | false}} */
function drawEdge({ rate, isActive, waiting, dead }, from, to, column, along) {
  const [x1, x2] = [COLUMNS[column] + BOX_WIDTH, COLUMNS[column + 1]];
  const middle = (x1 + x2) / 2;
  const text = [rate && `${number(rate)}/min`, waiting && `${number(waiting)} waiting`, dead && `${number(dead)} dead`].filter(Boolean);
  const tone = dead ? "bad" : waiting ? "warn" : rate ? "good" : "plain";
  const line = svg("path", {
    d: `M${x1} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${x2} ${to.y}`,
    class: `edge ${tone} ${isActive ? "active" : ""}`,
    "stroke-width": 1.5 + Math.log10(1 + rate),
  });
  const bezier = (a, b, c, d) => (1 - along) ** 3 * a + 3 * (1 - along) * along * ((1 - along) * b + along * c) + along ** 3 * d;
  const at = { x: bezier(x1, middle, middle, x2), y: bezier(from.y, from.y, to.y, to.y) - 6 };
  const title = `${from.name} to ${to.name}`;
  return { line, label: text.length > 0 && svg("text", { ...at, class: `figure ${tone}`, "data-edge": title }, svg("title", {}, title), text.join(" · ")) };
}

/** @type {(layout: any) => import("../dom.js").Child} */
export function drawTopology({ columns, height, leftOut }) {
  const [sources, routes, destinations] = columns;
  if (routes.length === 0) return h("p", { class: "empty" }, "There is no route yet.");
  const named = (boxes, name) => boxes.find((box) => box.name === name);
  // Edges that cross do so halfway, so a figure stands nearer to the end that its edge shares with fewer others.
  const edges = routes.flatMap((route) => [
    ...route.inward.map((edge) => drawEdge(edge, named(sources, edge.name), route, 0, route.inward.length > 1 ? 0.35 : 0.7)),
    ...route.outward.map((edge) => drawEdge(edge, route, named(destinations, edge.name), 1, route.outward.length > 1 ? 0.65 : 0.35)),
  ]);
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "Sources, routes and destinations" },
    ["From", "Route", "To"].map((text, place) => svg("text", { x: COLUMNS[place] + BOX_WIDTH / 2, y: 14, class: "heading" }, text)),
    edges.map((edge) => edge.line),
    columns.map((boxes, column) => boxes.map((box) => drawBox(box, column))),
    edges.map((edge) => edge.label),
  );
  return [
    h("div", { class: "topology scrolls" }, picture),
    leftOut > 0 && note(`It leaves out ${counted(leftOut, "route")}. Those with trouble are shown first.`),
  ];
}
