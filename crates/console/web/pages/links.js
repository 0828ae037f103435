import { get, post, request } from "../api.js";
import { ago, banner, button, code, field, form, input, note, outcomeArea, pager, row, section, submit, table } from "../parts.js";

/** @type {(page: import("../page.js").Page) => import("../dom.js").Child} */
export function links(page) {
  const [erased, started] = [outcomeArea(), outcomeArea()];
  const erase = async (id) => {
    await request("DELETE", `v1/identities/link/${id}`);
    await page.refresh();
    return banner("good", "The link is erased.");
  };
  const drawLinks = ({ links, next }) => [
    table(links, "No identities are linked.", {
      Name: (it) => it.display_name,
      One: (it) => code(it.a),
      Other: (it) => code(it.b),
      Verified: (it) => ago(it.verified_at),
      Action: ({ id }) => button("Erase", erased, () => erase(id), { key: `erase ${id}`, asks: "Erase this link for good?" }),
    }),
    pager(["links"], page.query, "after", next),
  ];
  const drawChallenges = ({ challenges }) =>
    table(challenges, "No code is awaited.", {
      Id: (it) => it.id,
      Target: (it) => code(it.target),
      Expires: (it) => ago(it.expires_at),
    });
  const start = async ({ requester, target, display_name }) => {
    await post("v1/identities/link", { requester: requester.trim(), target: target.trim(), display_name });
    starter.reset();
    await page.refresh();
    return banner("good", "A code is on its way to each side.");
  };
  const identity = (name) => input(name, "", { required: true, placeholder: "adapter:native id" });
  const starter = form(
    started,
    start,
    row(
      field("Requester", identity("requester")),
      field("Target", identity("target")),
      field("Shown as", input("display_name", "", { required: true })),
      submit("Send codes"),
    ),
  );
  return [
    note("A link says that one person has two identities. No part of either is ever shown."),
    erased,
    page.live(() => get("v1/identities", { limit: 50, after: page.query.after }), drawLinks),
    section("Awaiting a code", page.live(() => get("v1/identities/challenges"), drawChallenges)),
    section("Start a link", starter, started),
  ];
}
