import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, badge, code, codes, facts, nodeId, note, number, section, sentence, table } from "../parts.js";

/** @type {(peer: any) => import("../dom.js").Child} */
const linkOf = ({ connected, transport, router, detail, invite_expires_at }) => [
  badge(connected ? "connected" : "no link"),
  h("small", {}, connected && `Over ${transport}, at ${router}. `, detail && sentence(detail)),
  invite_expires_at && h("small", {}, "Its invite expires ", ago(invite_expires_at), "."),
];

/** @type {(federation: any) => import("../dom.js").Child} */
const drawPeers = ({ node_id, peers }) => [
  facts({ "This node": code(node_id) }),
  table(peers, "There is no peer yet.", {
    Name: (it) => it.name ?? h("em", {}, "a stranger"),
    Node: (it) => nodeId(it.node_id),
    Trust: (it) => badge(it.trust),
    Link: linkOf,
    "Last seen": (it) => (it.connected ? "now" : (ago(it.last_seen) ?? "never")),
    Waiting: (it) => number(it.backlog),
  }),
];

/** @type {(discovery: any) => import("../dom.js").Child} */
const drawAdverts = ({ mode, peers }) => [
  table(peers, "No peer has advertised itself.", {
    Name: (it) => it.name,
    Node: (it) => nodeId(it.node_id),
    Protocols: (it) => codes(Object.keys(it.protocols)),
    Offers: (it) => codes(Object.keys(it.offers ?? {})),
    Received: (it) => ago(it.received_at),
  }),
  note(`This node's discovery mode is “${mode}”.`),
];

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export const peers = (page) => [
  page.live(() => get("v1/federation"), drawPeers),
  section("What peers advertise", page.live(() => get("v1/discovery"), drawAdverts)),
];
