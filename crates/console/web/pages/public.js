import { get } from "../api.js";
import { banner, codes, facts, note, number, section, table } from "../parts.js";

/** @type {(status: any) => import("../dom.js").Child} */
const drawServices = ({ public: isPublic, services }) => [
  banner("plain", isPublic ? "This node is public: a route may use only the adapters that a service lists." : "This node is private, so services restrict no route."),
  table(services, "There is no PublicService. switchyardctl public enable makes one.", {
    Name: (it) => it.name,
    Type: (it) => it.type,
    "Open from": (it) => codes(it.ingress),
    "Open to": (it) => codes(it.egress),
    Senders: (it) => it.identity_mode,
    Owner: (it) => it.owner,
  }),
];

/** @type {(value: number, unit: string) => string} */
const limit = (value, unit) => (value ? `${number(value)} ${unit}` : "no limit");

/** @type {(limits: any) => import("../dom.js").Child} */
const drawLimits = ({ per_sender, per_route, per_destination, global, transport_budgets }) => [
  facts({
    "A sender's messages": limit(per_sender.messages_per_minute, "a minute"),
    "A sender's bytes": limit(per_sender.bytes_per_hour, "an hour"),
    "A route's queue": limit(per_route.queue_max, "deliveries"),
    "A destination's queue": limit(per_destination.queue_max, "deliveries"),
    "All queues": limit(global.queue_max, "deliveries"),
    Attachments: limit(global.cas_max_bytes, "bytes"),
    ...Object.fromEntries(Object.entries(transport_budgets).map(([name, it]) => [`Sent to ${name}`, limit(it.messages_per_minute, "a minute")])),
  }),
  note("These are the node's own settings. Quotas may set more."),
];

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export const publicServices = (page) => [
  page.live(() => get("v1/public"), drawServices),
  section("Limits", page.live(() => get("v1/limits"), drawLimits)),
];
