// People on nostr-tools, whose client a test drives over HTTP on loopback: users.js PORT
import { createServer } from "node:http";
import { finalizeEvent, generateSecretKey, getPublicKey, nip13, nip17, nip19, nip44, nip59, verifyEvent } from "nostr-tools";
import { Relay, useWebSocketImplementation } from "nostr-tools/relay";
import WebSocket from "ws";

useWebSocketImplementation(WebSocket);
const key = (hex) => Uint8Array.from(Buffer.from(hex, "hex"));
const watched = [];

const calls = {
  publicKey: (secret) => getPublicKey(key(secret)),
  decode: (text) => nip19.decode(text).data,
  sign: (secret, templates) => templates.map((template) => finalizeEvent(template, key(secret))),
  verify: (event) => verifyEvent(event),
  work: (id) => nip13.getPow(id),
  wrap: (secret, to, text, eventId) => nip17.wrapEvent(key(secret), { publicKey: to }, text, undefined, eventId && { eventId }),
  wrapRumor: (secret, to, rumor) => nip59.createWrap(nip59.createSeal(rumor, key(secret), to), to),
  wrapUntil: (secret, to, content, expiration) => {
    const seal = nip59.createSeal(nip59.createRumor({ kind: 14, content, tags: [["p", to]] }, key(secret)), key(secret), to);
    const once = generateSecretKey();
    const sealed = nip44.encrypt(JSON.stringify(seal), nip44.getConversationKey(once, to));
    const tags = [["p", to], ["expiration", expiration]];
    return finalizeEvent({ kind: 1059, created_at: seal.created_at, tags, content: sealed }, once);
  },
  unwrap: (secret, wrap) => nip17.unwrapEvent(wrap, key(secret)),
  async publish(url, events) {
    const relay = await Relay.connect(url);
    for (const event of events) await relay.publish(event);
    relay.close();
  },
  // The client passes on only what verifies and matches.
  async watch(url, filter) {
    const [relay, events] = [await Relay.connect(url), []];
    await new Promise((oneose) => relay.subscribe([filter], { onevent: (event) => events.push(event), oneose }));
    return watched.push(events) - 1;
  },
  seen: (watch) => watched[watch],
};

createServer(async (request, response) => {
  try {
    const result = await calls[request.url.slice(1)](...JSON.parse(Buffer.concat(await request.toArray())));
    response.end(JSON.stringify(result ?? null));
  } catch (error) {
    response.writeHead(500).end(String(error));
  }
}).listen(process.argv[2], "127.0.0.1");
