// The frame around the pages: sign-in, navigation, and which page an address leads to.

import { get, may, resume, sessions, signOut } from "./api.js";
import { fill, h, visible } from "./dom.js";
import { Page } from "./page.js";
import { adapters } from "./pages/adapters.js";
import { audit } from "./pages/audit.js";
import { deadDrop } from "./pages/dead-drop.js";
import { links } from "./pages/links.js";
import { overview } from "./pages/overview.js";
import { peers } from "./pages/peers.js";
import { publicServices } from "./pages/public.js";
import { queue } from "./pages/queue.js";
import { routes } from "./pages/routes.js";
import { trace } from "./pages/trace.js";
import { address, alert, banner, button, note, outcomeArea } from "./parts.js";
import { signInPage } from "./sign-in.js";

const PAGES = new Map([
  ["overview", { title: "Overview", draw: overview }],
  ["adapters", { title: "Adapters", draw: adapters }],
  ["queue", { title: "Queues", draw: queue }],
  ["trace", { title: "Trace", draw: trace }],
  ["routes", { title: "Routes", draw: routes }],
  ["peers", { title: "Peers", draw: peers }],
  ["links", { title: "Identity links", draw: links, role: "identity-admin" }],
  ["public", { title: "Public services", draw: publicServices }],
  ["dead-drop", { title: "Dead drop", draw: deadDrop }],
  ["audit", { title: "Audit", draw: audit, role: "security-admin" }],
]);

const main = h("main", { tabindex: -1 });
const nav = h("nav", { "aria-label": "Pages" });
let nodeName = "Switchyard";
/** @type {Page | null} */
let current = null;

/** @type {(page: Page) => Promise<import("./dom.js").Child>} */
async function content(page) {
  const { draw, role } = PAGES.get(page.name) ?? {};
  if (!draw) return note("The console has no such page.");
  return role && !may(role) ? banner("warn", `This page takes the role ${role} or administrator.`) : draw(page);
}

/** @type {() => Promise<void>} */
async function show() {
  current?.leave();
  const page = (current = new Page(location.hash));
  const title = PAGES.get(page.name)?.title ?? "Not found";
  const allowed = [...PAGES].filter(([, { role }]) => !role || may(role));
  const entry = ([name, { title }]) => h("a", { href: address([name]), "aria-current": name === page.name && "page" }, title);
  fill(nav, allowed.map(entry), h("a", { href: "../mail/" }, "Mail"), h("a", { href: "../docs" }, "API"));
  nav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  document.title = `${title} · ${visible(nodeName)}`;
  const drawn = await content(page).catch(alert);
  if (page !== current) return;
  fill(main, h("h1", {}, title), drawn);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @type {(why?: string) => void} */
function askForToken(why) {
  current?.leave();
  current = null;
  fill(main);
  document.title = "Sign in · Switchyard";
  fill(document.body, signInPage(enter, why));
  document.querySelector("input").focus();
}

/** @type {(session: import("./api.js").Session) => void} */
function enter(session) {
  const [outcome, name] = [outcomeArea(), h("span", {}, nodeName)];
  const leave = button("Sign out", outcome, async () => askForToken(await signOut()));
  const header = h(
    "header",
    {},
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), name),
    nav,
    h("div", { class: "who" }, h("span", {}, session.name, h("small", {}, session.roles.join(", "))), leave, outcome),
  );
  fill(document.body, h("div", { class: "frame" }, header, main));
  show();
  // If this fails, so does the page, which says why.
  get("v1/status").then((status) => fill(name, (nodeName = status.node)), () => {});
}

addEventListener("hashchange", () => current && show());
sessions.addEventListener("ended", () => askForToken("The session has ended."));
resume().then((session) => (session ? enter(session) : askForToken()), (problem) => askForToken(problem.message));
