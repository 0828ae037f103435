// Personal mail. A mnemonic signs a participant in, and an admin's session counts for nothing here.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { Page } from "../page.js";
import { address, alert, banner, code, field, form, input, link, note, outcomeArea, submit } from "../parts.js";
import { contacts, requests } from "./consent.js";
import { Home } from "./home.js";
import { Key } from "./keys.js";
import { folder, message } from "./mailbox.js";
import { compose, outbox } from "./outbox.js";

const PAGES = new Map([
  ["inbox", { title: "Inbox", draw: folder }],
  ["requests", { title: "Requests", draw: requests }],
  ["compose", { title: "Compose", draw: compose }],
  ["outbox", { title: "Outbox", draw: outbox }],
  ["sent", { title: "Sent", draw: folder }],
  ["archive", { title: "Archive", draw: folder }],
  ["contacts", { title: "Contacts", draw: contacts }],
  ["operator", { title: "Operator mailbox", draw: folder }],
  ["message", { title: "Message", draw: message }],
]);

/** @type {(state: {status: any, asking: number}) => import("../dom.js").Child} */
const banners = ({ status, asking }) => [
  status.reindexing && banner("warn", "The node is rebuilding its index. Lists and searches may lack messages until it is done."),
  status.vault_waiting && banner("warn", "Your node cannot write to its vaults, and keeps trying. Mail is not held up."),
  asking > 0 && banner("plain", link(`${asking === 1 ? "Somebody asks" : `${asking} people ask`} to write to you.`, ["requests"])),
];

/** @type {(home: Home, me: any) => void} */
function enter(home, me) {
  const [main, nav] = [h("main", { tabindex: -1 }), h("nav", { "aria-label": "Pages" })];
  const listed = [...PAGES].filter(([name]) => name !== "message" && (name !== "operator" || me.is_operator));
  let current = null;
  const show = async () => {
    current?.leave();
    const page = (current = new Page(location.hash || "#/inbox"));
    const { title = "Not found", draw = () => note("There is no such page.") } = PAGES.get(page.name) ?? {};
    fill(nav, listed.map(([name, { title }]) => h("a", { href: address([name]), "aria-current": name === page.name && "page" }, title)));
    document.title = `${title} · Mail`;
    const asking = async () => (page.name === "requests" ? 0 : (await home.get(["requests"])).requests.length);
    const state = page.live(async () => ({ status: await get("v1/messaging/status"), asking: await asking() }), banners);
    const drawn = await (async () => draw(page, home))().catch(alert);
    if (page !== current) return;
    fill(main, h("h1", {}, title), state, drawn);
    main.focus({ preventScroll: true });
  };
  const header = h(
    "header",
    {},
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the page"),
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Mail"),
    nav,
    h("div", { class: "who" }, h("span", {}, me.handles[0]?.handle), h("button", { onclick: () => location.reload() }, "Sign out")),
  );
  fill(document.body, h("div", { class: "frame" }, header, main));
  addEventListener("hashchange", show);
  show();
}

/** @type {(values: Record<string, string>) => Promise<void>} */
async function signIn({ mnemonic }) {
  const home = new Home(await Key.of(mnemonic), (await get("v1/messaging/status")).node);
  enter(home, await home.get(["me"]));
}

const outcome = outcomeArea();
const words = field("Mnemonic", input("mnemonic", "", { type: "password", required: true }), "It stays in this page, and is forgotten when you leave.");
fill(
  document.body,
  h(
    "main",
    { class: "sign-in" },
    h("h1", {}, h("img", { src: "icon.svg", alt: "" }), "Mail"),
    isSecureContext ? form(outcome, signIn, words, submit("Sign in")) : banner("bad", "A browser signs only on an https page, or on localhost."),
    outcome,
    note("To get one, run ", code("switchyardctl mail keygen"), " and then ", code("switchyardctl mail enrol INVITE"), "."),
  ),
);
document.querySelector("input")?.focus();
