// Requests to the node, and the session in which they are made.

const ROOT = new URL("..", import.meta.url);
const TIMEOUT_MS = 30_000;

/** @typedef {{name: string, roles: string[], csrf_token?: string}} Session */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** @type {Session | null} */
let session = null;

/** It gets the event `ended` when the node no longer knows the session. */
export const sessions = new EventTarget();

/** The node's RFC 9457 answer. The status is 0 if none came. */
export class Problem extends Error {
  /** @param {{status: number, detail: string, errors?: string[]}} details */
  constructor({ status, detail, errors }) {
    super(detail);
    this.status = status;
    this.errors = errors ?? [];
  }
}

/** @type {(query: Query) => string} */
export function search(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

/** @type {(method: string, path: string, options?: {body?: unknown, token?: string, authorization?: string, signal?: AbortSignal}) => Promise<Response>} */
export async function request(method, path, { body, token, authorization, signal = AbortSignal.timeout(TIMEOUT_MS) } = {}) {
  const headers = {};
  if (token || authorization) headers.Authorization = authorization ?? `Bearer ${token}`;
  if (session?.csrf_token) headers["X-CSRF-Token"] = session.csrf_token;
  if (body !== undefined) headers["Content-Type"] = "application/json";
  const answer = await fetch(new URL(path, ROOT), { method, headers, body: JSON.stringify(body), signal }).catch(() => {
    const doubt = method === "GET" ? "" : ", so this may or may not have been done";
    throw new Problem({ status: 0, detail: `the node did not answer${doubt}` });
  });
  if (answer.ok) return answer;
  if (answer.status === 401 && session) {
    session = null;
    sessions.dispatchEvent(new Event("ended"));
  }
  const details = await answer.json().catch(() => ({}));
  throw new Problem({ detail: `the answer was HTTP ${answer.status}`, ...details, status: answer.status });
}

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = async (path, query = {}) => (await request("GET", path + search(query))).json();

/** Gives null for what is not there. @type {(path: string) => Promise<any>} */
export const find = (path) => get(path).catch((problem) => (problem.status === 404 ? null : Promise.reject(problem)));

/** @type {(path: string, body: unknown, query?: Query) => Promise<any>} */
export const post = async (path, body, query = {}) => (await request("POST", path + search(query), { body })).json();

/** The session that the browser's cookie holds, if any. @type {() => Promise<Session | null>} */
export async function resume() {
  session = await get("v1/session").catch((problem) => (problem.status === 401 ? null : Promise.reject(problem)));
  return session;
}

/** @type {(token: string) => Promise<Session>} */
export async function signIn(token) {
  if (!/^[ -~]+$/.test(token)) throw new Problem({ status: 401, detail: "a token has only ASCII characters" });
  session = await (await request("POST", "v1/session", { token })).json();
  return session;
}

/** @type {() => Promise<void>} */
export async function signOut() {
  await request("DELETE", "v1/session");
  session = null;
}

/** Only to leave out what would be refused: the node decides. @type {(...roles: string[]) => boolean} */
export const may = (...roles) => [...roles, "administrator"].some((role) => session?.roles.includes(role));
