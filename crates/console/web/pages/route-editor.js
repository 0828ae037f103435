import { get, may, post, Problem } from "../api.js";
import { h } from "../dom.js";
import { address, banner, button, field, form, input, note, outcomeArea, row, section, select, submit, textarea, valuesOf } from "../parts.js";
import { policyTest, PRIORITIES } from "./policy-test.js";

const OWNERS = {
  file: "The node's own file has this route. Change it there, and run switchyardctl reload.",
  kubernetes: "Kubernetes owns this route. Change it with kubectl.",
};

/** A name may hold a comma, so one is not taken to part two entries. @type {(text: string) => string[]} */
function lines(text) {
  const all = text.split("\n").map((line) => line.trim()).filter(Boolean);
  const joined = all.find((line) => /[,;]\s*[\w.-]+:|,$/.test(line));
  if (joined) throw new Error(`“${joined}” looks like a list; put each entry on a line of its own, with no comma`);
  return all;
}

/** @type {(route: any, isNew: boolean) => import("../dom.js").Child} */
function fields({ metadata, spec }, isNew) {
  const { sources = [], destinations = [], identityMode, priority, securityMode, render = {}, policies = [], ...others } = spec;
  return [
    field("Name", input("name", metadata.name, { required: true, readonly: !isNew })),
    field("Sources", textarea("sources", sources.join("\n"), 3), "One to a line, such as mqtt:chat/+."),
    field("Destinations", textarea("destinations", destinations.join("\n"), 3), "One to a line."),
    row(
      field("Senders appear as", select("identityMode", ["pseudonymous", "anonymous", "linked"], identityMode)),
      field("Security mode", select("securityMode", ["gateway", "signed", "sealed"], securityMode, "default")),
      field("Priority", select("priority", PRIORITIES, priority, "as sent")),
    ),
    row(
      field("Sender's line", select("tag", ["alias", "none"], render.tag)),
      field("Most characters", input("maxChars", render.maxChars || "", { type: "number", min: 0 })),
    ),
    field("Policies that it needs", textarea("policies", policies.join("\n"), 2), "One to a line."),
    field("Other fields", textarea("others", Object.keys(others).length ? JSON.stringify(others, null, 2) : "", 4), "The rest of its spec, as a JSON object."),
  ];
}

/** @type {(text: string) => object} */
function otherFields(text) {
  try {
    const others = JSON.parse(text.trim() || "{}");
    if (others?.constructor !== Object) throw new Error("it does not start with {");
    return others;
  } catch (error) {
    throw new Error(`“Other fields” is not a JSON object: ${error.message}`);
  }
}

/** @type {(original: any, values: Record<string, string>) => any} */
function manifestOf(original, values) {
  const spec = {
    sources: lines(values.sources),
    destinations: lines(values.destinations),
    identityMode: values.identityMode,
    securityMode: values.securityMode || undefined,
    priority: values.priority || undefined,
    render: { tag: values.tag, maxChars: Number(values.maxChars) },
    policies: lines(values.policies),
  };
  const others = otherFields(values.others);
  const twice = Object.keys(others).find((name) => Object.hasOwn(spec, name));
  if (twice) throw new Error(`“Other fields” has ${twice}, which has its own field above`);
  return { ...original, metadata: { ...original.metadata, name: values.name.trim() }, spec: { ...spec, ...others } };
}

/** @type {(name: string) => Promise<{generation: number, found: any}>} */
async function lookUp(name) {
  const { generation, items } = await get("v1/resources");
  return { generation, found: items.find(({ resource }) => resource.kind === "Route" && resource.metadata.name === name) };
}

/** The generation to write in, if the route is still as it was `known`. @type {(name: string, known: any) => Promise<number>} */
async function unchangedIn(name, known) {
  const { generation, found } = await lookUp(name);
  if (JSON.stringify(found?.resource) === JSON.stringify(known)) return generation;
  const detail = known ? "somebody has changed this route since it was opened; load the page again" : "there is already a route of that name";
  throw new Problem({ status: 409, detail });
}

/** @type {(page: import("../page.js").Page) => Promise<import("../dom.js").Child>} */
export async function routeEditor(page) {
  if (!may("operator", "route-admin", "security-admin")) {
    return banner("warn", "A route's whole definition takes the role operator, route-admin or security-admin.");
  }
  const found = page.argument ? (await lookUp(page.argument)).found : null;
  if (found === undefined) return note("There is no such route.");
  let known = found?.resource;
  const original = known ?? { apiVersion: "switchyard.dev/v1alpha1", kind: "Route", metadata: {}, spec: {} };
  const locked = OWNERS[found?.owner] ?? (!may("route-admin") && "Changing a route takes the role route-admin.");
  const outcome = outcomeArea();
  const draft = () => manifestOf(original, valuesOf(editor));

  const save = async () => {
    const route = draft();
    const { name } = route.metadata;
    const { generation, warnings, lagging_routers } = await post("v1/resources", [route], { if_generation: await unchangedIn(name, known) });
    known = (await lookUp(name)).found?.resource;
    editor.elements.name.readOnly = true;
    history.replaceState(null, "", address(["routes", name]));
    const remarks = [...warnings, ...lagging_routers.map((router) => `${router} does not serve it yet`)];
    return banner(remarks.length ? "warn" : "good", `Saved as generation ${generation}.`, remarks);
  };
  const check = async () => {
    const { warnings } = await post("v1/resources", [draft()], { dry_run: true });
    return banner(warnings.length ? "warn" : "good", "It is valid. Nothing was saved.", warnings);
  };
  const remove = async () => {
    const { name } = known.metadata;
    await post("v1/resources/delete", { resources: [{ kind: "Route", name }] }, { if_generation: await unchangedIn(name, known) });
    location.hash = address(["routes"]);
  };
  const asks = "Delete this route? Its waiting messages become dead letters.";
  const actions = !locked && row(submit("Save"), button("Check", outcome, check), found && button("Delete", outcome, remove, { asks }));
  const editor = form(outcome, save, h("fieldset", { disabled: Boolean(locked) }, fields(original, !found)), actions);
  const hindered = found?.warnings.length > 0 && banner("warn", "Something keeps it from working:", found.warnings);
  return h(
    "div",
    { class: "pair" },
    section(found ? `Route ${page.argument}` : "New route", locked && banner("plain", locked), hindered, editor, outcome),
    may("route-admin", "security-admin") && policyTest(original.spec.sources?.[0], locked ? null : draft),
  );
}
