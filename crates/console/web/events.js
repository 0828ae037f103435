// The node's event stream. `EventSource` cannot send the session's CSRF header, so this reads it with `fetch`.

import { request } from "./api.js";

const RETRY_MS = 2000;
// The node says something every 15 seconds.
const SILENCE_MS = 40_000;

/** @type {(signal: AbortSignal, onEvent: (event: any) => void, onLive: () => void) => Promise<void>} */
async function read(signal, onEvent, onLive) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  const answer = await request("GET", "v1/events", { signal: AbortSignal.any([signal, silence.signal]) });
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  onLive();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    lines.filter((line) => line.startsWith("data: ")).forEach((line) => onEvent(JSON.parse(line.slice(6))));
  }
}

/**
 * Follows the stream until `signal` aborts, and opens it again whenever it ends.
 * @type {(signal: AbortSignal, onEvent: (event: any) => void, onState: (isLive: boolean) => void) => Promise<void>}
 */
export async function follow(signal, onEvent, onState) {
  while (!signal.aborted) {
    await read(signal, onEvent, () => onState(true)).catch(() => {});
    onState(false);
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
