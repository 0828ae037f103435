// Requests and contacts. Passports and revocations are signed here, and never by the node.

import { h } from "../dom.js";
import { ago, badge, banner, button, code, outcomeArea, row, table } from "../parts.js";
import { slug } from "./keys.js";

/** @typedef {import("./home.js").Home} Home */
/** @typedef {(page: import("../page.js").Page, home: Home) => import("../dom.js").Child} Draw */

const YEAR_MS = 365 * 86_400_000;

/** @type {(home: Home, request: any) => Promise<object>} */
function passportFor({ key, node }, request) {
  const isForOperators = request.to.startsWith("@");
  const nym = isForOperators ? undefined : `contact-nym:${slug()}`;
  const profile = {
    profile: "messaging-receive@v1",
    "request/id": request.id,
    sender_subjects: [request.participant],
    recipient_routes: [nym ?? node],
    contact_nym_id: nym,
    public_handle: isForOperators ? undefined : { kind: "email", value: request.to },
    purposes: ["messaging"],
    max_revocation_staleness_seconds: 300,
  };
  return key.issue({
    schema: "capability-passport.v1",
    passport_id: `passport:capability:${slug()}`,
    node_id: request.node,
    capability_id: "messaging-receive",
    scope: { profiles: [profile] },
    issued_at: new Date().toISOString(),
    expires_at: new Date(Date.now() + YEAR_MS).toISOString(),
    "issuer/node_id": node,
    revocation_ref: node,
  });
}

/** @type {(home: Home, contact: any) => Promise<object[]>} */
function revocationsOf({ key }, { grants }) {
  const revocation = ({ passport: { passport_id, node_id, capability_id } }) =>
    key.issue({
      schema: "capability-passport-revocation.v1",
      revocation_id: `passport-revocation:${slug()}`,
      passport_id,
      node_id,
      capability_id,
      revoked_at: new Date().toISOString(),
      signed_by: "issuer",
    });
  return Promise.all(grants.filter((grant) => !grant.revocation).map(revocation));
}

/** The name is the sender's own choice, so the handle comes first. @type {(handle: string, name?: string) => import("../dom.js").Child} */
export const person = (handle, name) => [code(handle), name && h("small", {}, name)];

/** @type {Draw} */
export function requests(page, home) {
  const outcome = outcomeArea();
  const answer = (request, label, verb, body, done) => {
    const work = async () => {
      await home.post(["requests", request.id, verb], await body());
      await page.refresh();
      return banner("good", `${request.from} ${done}`);
    };
    return button(label, outcome, work, { key: `${label} ${request.id}` });
  };
  const list = ({ requests }) =>
    table(requests, "Nobody asks to write to you.", {
      From: (it) => person(it.from, it.display_name),
      To: (it) => code(it.to),
      Greeting: (it) => it.greeting,
      Asked: (it) => ago(it.received_at),
      Answer: (it) => row(
        answer(it, "Accept", "accept", async () => ({ passport: await passportFor(home, it) }), "may write to you for a year."),
        answer(it, "Reject", "reject", () => ({}), "is rejected, and is not told."),
        answer(it, "Block", "reject", () => ({ block: true }), "is blocked, and is not told."),
      ),
    });
  return [outcome, page.live(() => home.get(["requests"]), list)];
}

/** @type {Draw} */
export function contacts(page, home) {
  const outcome = outcomeArea();
  const change = (contact, label, blocked, asks) => {
    const work = async () => {
      const { status } = await home.post(["contacts", contact.participant], { revocations: await revocationsOf(home, contact), blocked });
      await page.refresh();
      return banner("good", `${contact.handle} is ${status}.`);
    };
    return button(label, outcome, work, { key: `${label} ${contact.participant}`, asks });
  };
  const list = ({ contacts }) =>
    table(contacts, "You have accepted nobody yet.", {
      Contact: (it) => person(it.handle, it.display_name),
      Status: (it) => badge(it.status),
      Expires: (it) => ago(it.grants.findLast((grant) => !grant.revocation)?.passport.expires_at),
      Change: (it) => row(
        it.status === "active" && change(it, "Revoke", undefined, `Stop mail from ${it.handle}? They can ask again.`),
        it.status === "blocked" ? change(it, "Unblock", false) : change(it, "Block", true, `Stop mail and requests from ${it.handle}?`),
      ),
    });
  return [outcome, page.live(() => home.get(["contacts"]), list)];
}
