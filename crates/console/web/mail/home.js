// Signed requests to the home node.

import { request, search } from "../api.js";
import { digest, slug } from "./keys.js";

export class Home {
  /** @param {import("./keys.js").Key} key @param {string} node */
  constructor(key, node) {
    this.key = key;
    this.node = node;
  }

  /** @type {(method: string, path: string[], options?: {body?: object, query?: import("../api.js").Query}) => Promise<any>} */
  async call(method, path, { body, query = {} } = {}) {
    const target = `v1/messaging/${path.map(encodeURIComponent).join("/")}${search(query)}`;
    const proof = { node: this.node, method, target: `/${target}`, time: Date.now(), nonce: slug(), body: await digest(JSON.stringify(body) ?? "") };
    const signature = await this.key.sign(proof, "switchyard-mail-request.v1");
    const authorization = `Participant ${[this.key.did, proof.time, proof.nonce, proof.body, signature].join(".")}`;
    const answer = await request(method, target, { body, authorization });
    return answer.status === 204 ? null : answer.json();
  }

  /** @type {(path: string[], query?: import("../api.js").Query) => Promise<any>} */
  get(path, query) {
    return this.call("GET", path, { query });
  }

  /** @type {(path: string[], body?: object) => Promise<any>} */
  post(path, body) {
    return this.call("POST", path, { body });
  }
}
