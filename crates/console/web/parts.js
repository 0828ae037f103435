// What the pages are made of.

import { search } from "./api.js";
import { fill, h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

const TONES = {
  good: ["healthy", "delivered", "deliver", "connected", "confined", "trusted", "verified", "intact", "in force"],
  warn: ["degraded", "warning", "pending", "attempting", "failed", "hold", "held", "partial", "polling", "unread"],
  bad: ["down", "offline", "unhealthy", "error", "dead_letter", "expired", "blocked", "refused", "discard", "no link", "crisis", "failed-terminal"],
};

/** @type {(state: string) => string} */
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";

/** @type {(name: string) => string} */
export const words = (name) => name.replaceAll("_", " ");

/** @type {(state: string) => HTMLElement} */
export const badge = (state) => h("span", { class: `badge ${toneOf(state)}` }, words(state));

/** @type {(text: Child) => HTMLElement} */
export const code = (text) => h("code", {}, text);

/** @type {(items: string[]) => Child} */
export const codes = (items) => items.length > 0 && h("span", { class: "list" }, items.map(code));

/** @type {(...text: Child[]) => HTMLElement} */
export const note = (...text) => h("p", { class: "note" }, text);

/** @type {(value: number) => string} */
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** The node writes commands between backticks. @type {(text?: string) => Child} */
export const withCode = (text = "") => text.split("`").map((part, place) => (place % 2 ? code(part) : part));

/** A name or a field at its start keeps its case. @type {(text: string) => Child} */
export const sentence = (text) =>
  withCode(text.replace(/^[a-z](?=[a-z]*,? )/, (first) => first.toUpperCase()) + (/[.!?]$/.test(text) ? "" : "."));

/** @type {(ms: number) => string} */
export function duration(ms) {
  const units = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];
  const [unit, size] = units.find(([, size]) => ms >= 2 * size) ?? ["ms", 1];
  return `${Math.round(ms / size)} ${unit}`;
}

/** @type {(instant: string) => string} */
function fromNow(instant) {
  const ms = new Date(instant) - Date.now();
  if (Math.abs(ms) < 5000) return "now";
  return ms < 0 ? `${duration(-ms)} ago` : `in ${duration(ms)}`;
}

/** @type {(instant: string) => string} */
export const clock = (instant) => new Date(instant).toLocaleString("sv");

/** A time as its distance from now, which stays current. @type {(instant?: string | null) => Child} */
export const ago = (instant) => instant && h("time", { datetime: instant, title: clock(instant) }, fromNow(instant));

setInterval(() => document.querySelectorAll("time").forEach((it) => (it.textContent = fromNow(it.dateTime))), 5000);

/** @type {(path: string[], query?: import("./api.js").Query) => string} */
export const address = (path, query = {}) => `#/${path.map(encodeURIComponent).join("/")}${search(query)}`;

/** @type {(text: Child, path: string[], query?: import("./api.js").Query) => HTMLElement} */
export const link = (text, path, query) => h("a", { href: address(path, query), "data-key": address(path, query) }, text);

/** The first half of an id is its time, so the end tells them apart. @type {(id: string) => HTMLElement} */
export const traceLink = (id) => link(code(`…${id.slice(-8)}`), ["trace", id]);

/** @type {(id?: string | null) => Child} */
export const nodeId = (id) => id && h("code", { title: id }, `${id.slice(0, 15)}…`);

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
export const section = (title, ...content) => h("section", { "aria-label": title }, h("h2", {}, title), content);

/**
 * On a phone, each row becomes a card, with the column's name beside each cell.
 * @type {<Row>(rows: Row[], empty: string, columns: Record<string, (row: Row) => Child>) => HTMLElement}
 */
export function table(rows, empty, columns) {
  if (rows.length === 0) return h("p", { class: "empty" }, empty);
  const cells = (row) => Object.entries(columns).map(([name, cell]) => h("td", { "data-label": name }, cell(row)));
  const head = h("tr", {}, Object.keys(columns).map((name) => h("th", { scope: "col" }, name)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  return h("div", { class: "table scrolls" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** Those without a value are left out. @type {(pairs: Record<string, Child>) => HTMLElement} */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl", { class: "facts" }, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @type {(label: string, value: string, options?: {tone?: string | false, href?: string}) => HTMLElement} */
export function tile(label, value, { tone, href } = {}) {
  const attributes = { class: `tile ${tone || ""}`, href, "data-key": label };
  return h(href ? "a" : "div", attributes, h("strong", {}, value), h("span", {}, label));
}

/** @type {(...content: Child[]) => HTMLElement} */
export const tiles = (...content) => h("div", { class: "tiles" }, content);

/** @type {(label: string, value: number, max: number) => HTMLElement} */
export const meter = (label, value, max) =>
  h("meter", { "aria-label": label, value, max, low: 0.7 * max, high: 0.9 * max, optimum: 0 });

/** @type {(problem: Error & {errors?: string[]}) => HTMLElement} */
export function alert(problem) {
  const faults = problem.errors?.length > 0 && h("ul", {}, problem.errors.map((fault) => h("li", {}, fault)));
  return h("div", { class: "banner bad", role: "alert" }, sentence(problem.message), faults);
}

/** @type {(tone: string, text: Child, items?: string[]) => HTMLElement} */
export function banner(tone, text, items = []) {
  const list = items.length > 0 && h("ul", {}, items.map((item) => h("li", {}, item)));
  return h("div", { class: `banner ${tone}` }, text, list);
}

let fields = 0;

/** @type {(label: string, control: HTMLElement, hint?: string) => HTMLElement} */
export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

const LITERAL = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };

/** @type {(name: string, value?: string | number | null, attributes?: import("./dom.js").Attributes) => HTMLElement} */
export const input = (name, value, attributes = {}) => h("input", { name, value, ...LITERAL, ...attributes });

/** @type {(name: string, value: string, rows: number) => HTMLElement} */
export const textarea = (name, value, rows) => Object.assign(h("textarea", { name, rows, ...LITERAL }), { value });

/** `unset` names the choice of none. @type {(name: string, choices: string[], chosen?: string | null, unset?: string) => HTMLElement} */
export function select(name, choices, chosen, unset) {
  const all = !chosen || choices.includes(chosen) ? choices : [...choices, chosen];
  const options = all.map((value) => h("option", { value, selected: value === chosen }, words(value)));
  return h("select", { name }, unset && h("option", { value: "" }, unset), options);
}

/** Runs `work` once at a time, and shows what it returns or throws. @type {(outcome: Element, work: () => Promise<Child>) => () => Promise<void>} */
function attempt(outcome, work) {
  let isBusy = false;
  return async () => {
    if (isBusy) return;
    isBusy = true;
    outcome.setAttribute("aria-busy", "true");
    fill(outcome, await work().catch(alert));
    outcome.removeAttribute("aria-busy");
    if (outcome.hasChildNodes()) outcome.scrollIntoView({ block: "nearest" });
    isBusy = false;
  };
}

/** Where the result of an action is shown, and read out. @type {() => HTMLElement} */
export const outcomeArea = () => h("div", { class: "outcome", role: "status" });

/** @type {(label: string, outcome: Element, work: () => Promise<Child>, options?: {key?: string, asks?: string}) => HTMLElement} */
export function button(label, outcome, work, { key = label, asks } = {}) {
  const run = attempt(outcome, work);
  const onclick = () => (!asks || confirm(asks)) && run();
  return h("button", { type: "button", class: asks && "danger", "data-key": key, onclick }, label);
}

/** @type {(label: string) => HTMLElement} */
export const submit = (label) => h("button", { class: "primary" }, label);

/** @type {(...content: Child[]) => HTMLElement} */
export const row = (...content) => h("div", { class: "row" }, content);

/** @type {(form: HTMLFormElement) => Record<string, string>} */
export const valuesOf = (form) => Object.fromEntries([...form.elements].filter((it) => it.name).map((it) => [it.name, it.value]));

/** @type {(outcome: Element, work: (values: Record<string, string>) => Promise<Child>, ...content: Child[]) => HTMLFormElement} */
export function form(outcome, work, ...content) {
  const run = attempt(outcome, () => work(valuesOf(element)));
  const element = h("form", { onsubmit: (event) => (event.preventDefault(), run()) }, content);
  return element;
}

/** A form that puts its values into the page's address. @type {(path: string[], ...content: Child[]) => HTMLElement} */
export function filters(path, ...content) {
  const go = async (values) => void (location.hash = address(path, values));
  return form(outcomeArea(), go, row(content, h("button", {}, "Filter")));
}

/** Links between the pages of a list. @type {(path: string[], query: import("./api.js").Query, cursor: string, next: any) => Child} */
export function pager(path, query, cursor, next) {
  const first = query[cursor] && link("First page", path, { ...query, [cursor]: null });
  return (first || next != null) && row(first, next != null && link("Next page", path, { ...query, [cursor]: next }));
}
