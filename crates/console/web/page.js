// One visit to a page: its address, and the parts of it that keep themselves current until it is left.

import { fill, h } from "./dom.js";
import { alert, clock, note } from "./parts.js";

const REFRESH_MS = 3000;

export class Page {
  #left = new AbortController();
  /** @type {(() => Promise<void>)[]} */
  #refreshers = [];

  /** @param {string} hash Such as `#/queue?state=pending`. */
  constructor(hash) {
    const url = new URL(`console:${hash.replace(/^#\/*/, "")}`);
    const [name, ...rest] = url.pathname.split("/");
    this.name = name || "overview";
    this.argument = new URLSearchParams(`text=${rest.join("/")}`).get("text");
    this.query = Object.fromEntries(url.searchParams);
    this.signal = this.#left.signal;
  }

  leave() {
    this.#left.abort();
  }

  /** Repeats `work` while the page is in sight. @type {(ms: number, work: () => unknown) => Promise<void>} */
  async every(ms, work) {
    while (!this.signal.aborted) {
      if (!document.hidden) await work();
      await new Promise((resolve) => setTimeout(resolve, ms));
    }
  }

  /**
   * An element that is drawn again whenever `load` gives something new. If that fails, it keeps what it had and says so.
   * @type {<Data>(load: () => Promise<Data>, draw: (data: Data) => import("./dom.js").Child, ms?: number) => HTMLElement}
   */
  live(load, draw, ms = REFRESH_MS) {
    const [trouble, content] = [h("div"), h("div", { "aria-busy": "true" }, note("Loading…"))];
    let [shown, shownAt, failure, turns] = [undefined, null, null, 0];
    const refresh = async () => {
      const turn = ++turns;
      try {
        const data = await load();
        if (turn !== turns) return;
        if (JSON.stringify(data) !== shown) fill(content, draw(data));
        [shown, shownAt, failure] = [JSON.stringify(data), new Date().toISOString(), null];
        fill(trouble);
      } catch (problem) {
        if (problem.message !== failure) fill(trouble, alert(problem), shownAt && note(`This is from ${clock(shownAt)}.`));
        if (!shownAt) fill(content);
        failure = problem.message;
      }
      content.removeAttribute("aria-busy");
    };
    this.#refreshers.push(refresh);
    this.every(ms, refresh);
    return h("div", {}, trouble, content);
  }

  /** After a change. @type {() => Promise<unknown>} */
  refresh() {
    return Promise.all(this.#refreshers.map((refresh) => refresh()));
  }
}
