// Shows the two OpenAPI documents.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { alert, code, field, input, note, section, table, withCode } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

const DOCUMENTS = { admin: "v1/openapi.json", public: "v1/openapi/public.json" };

/** Descriptions are Markdown, of which they use only paragraphs and code. @type {(text?: string) => Child} */
const prose = (text = "") =>
  text.split("\n\n").filter(Boolean).map((paragraph) => h("p", {}, withCode(paragraph)));

/** Drawn only when it is opened, since a schema may contain itself. @type {(summary: Child, draw: () => Child) => HTMLElement} */
function folded(summary, draw) {
  const content = h("div");
  return h("details", { ontoggle: () => content.hasChildNodes() || fill(content, draw()) }, h("summary", {}, summary), content);
}

/** @type {(schema: any, api: any) => Child} */
function drawSchema(schema, api) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").pop();
    const named = api.components.schemas[name];
    return folded(code(name), () => [prose(named.description), drawSchema(named, api)]);
  }
  const choices = (schema.oneOf ?? schema.anyOf)?.filter((choice) => choice.type !== "null");
  if (choices?.length === 1) return drawSchema(choices[0], api);
  if (choices) return ["one of", h("ul", {}, choices.map((choice) => h("li", {}, drawSchema(choice, api))))];
  if (schema.allOf) return schema.allOf.map((part) => drawSchema(part, api));
  if (schema.enum) return h("span", { class: "list" }, schema.enum.map((value) => code(JSON.stringify(value))));
  if (schema.items) return ["a list of ", drawSchema(schema.items, api)];
  if (schema.properties) {
    const members = Object.entries(schema.properties).map(([name, it]) => ({ name, schema: it, required: schema.required?.includes(name) }));
    return drawMembers(members, api);
  }
  if (schema.additionalProperties instanceof Object) return ["a map of ", drawSchema(schema.additionalProperties, api)];
  return [[schema.type ?? "anything"].flat().join(" or "), schema.format && ` (${schema.format})`];
}

/** Parameters, or an object's fields. @type {(members: any[], api: any) => HTMLElement} */
function drawMembers(members, api) {
  const member = ({ name, in: place, required, schema, description }) => [
    h("dt", {}, code(name), h("small", {}, [place, required && "required"].filter(Boolean).join(", "))),
    h("dd", {}, drawSchema(schema, api), prose(description ?? schema.description ?? schema.oneOf?.find((it) => it.description)?.description)),
  ];
  return h("dl", { class: "facts members" }, members.map(member));
}

/** @type {(holder: any, api: any) => Child} */
function drawBody(holder, api) {
  const { description, content = {} } = holder.$ref ? api.components.responses[holder.$ref.split("/").pop()] : holder;
  return [prose(description), Object.entries(content).map(([type, { schema = {} }]) => [h("small", {}, type), drawSchema(schema, api)])];
}

/** @type {(operation: any, api: any) => HTMLElement} */
function drawOperation({ method, path, summary, description, parameters, requestBody, responses }, api) {
  const title = [h("span", { class: "method" }, method.toUpperCase()), code(path), " ", h("span", { class: "note" }, withCode(summary))];
  return folded(title, () => [
    prose(description),
    parameters?.length > 0 && [h("h3", {}, "Parameters"), drawMembers(parameters, api)],
    requestBody && [h("h3", {}, "Request"), drawBody(requestBody, api)],
    h("h3", {}, "Answers"),
    table(Object.entries(responses), "", { Status: ([status]) => status, Body: ([, response]) => drawBody(response, api) }),
  ]);
}

/** @type {(name: string) => Promise<Child>} */
async function drawDocument(name) {
  const api = await get(DOCUMENTS[name]);
  const all = Object.entries(api.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, it]) => ({ ...it, method, path })));
  const list = h("div", { class: "operations" });
  const show = (sought) => {
    const found = all.filter((it) => `${it.method} ${it.path} ${it.summary}`.toLowerCase().includes(sought.trim().toLowerCase()));
    const groups = [...Map.groupBy(found, (it) => it.tags?.[0] ?? "other")];
    fill(list, groups.map(([tag, members]) => section(tag, members.map((it) => drawOperation(it, api)))), !found.length && note("Nothing matches."));
  };
  show("");
  return [
    h("h1", {}, api.info.title),
    prose(api.info.description),
    note(h("a", { href: DOCUMENTS[name] }, "The OpenAPI document"), `, for version ${api.info.version}.`),
    field("Find an operation", input("sought", "", { type: "search", oninput: (event) => show(event.target.value) })),
    list,
  ];
}

/** @type {() => Promise<void>} */
async function show() {
  const name = location.hash === "#public" ? "public" : "admin";
  const entry = (to, title) => h("a", { href: `#${to}`, "aria-current": to === name && "page" }, title);
  const brand = h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Switchyard");
  const nav = h("nav", { "aria-label": "Pages" }, entry("admin", "Admin API"), entry("public", "Public API"), h("a", { href: "console/" }, "Console"));
  fill(document.body, h("div", { class: "frame" }, h("header", {}, brand, nav), h("main", {}, await drawDocument(name).catch(alert))));
}

addEventListener("hashchange", show);
show();
