// A relay of @nostr-relay's on loopback: relay.js PORT DATABASE PAGE_SIZE [auth]
import { NostrRelay } from "@nostr-relay/core";
import { EventRepositorySqlite } from "@nostr-relay/event-repository-sqlite";
import { Validator } from "@nostr-relay/validator";
import { WebSocketServer } from "ws";

const [port, database, pageSize, auth] = process.argv.slice(2);
const host = "127.0.0.1";
// It gives at most ten times its default.
const repository = new EventRepositorySqlite(database, { defaultLimit: pageSize / 10 });
await repository.init();
const uncached = { filterResultCacheTtl: 0, eventHandlingResultCacheTtl: 0 };
const relay = new NostrRelay(repository, { ...uncached, hostname: auth && host });
const validator = new Validator();

new WebSocketServer({ host, port }).on("connection", (socket) => {
  relay.handleConnection(socket);
  socket.on("close", () => relay.handleDisconnect(socket));
  socket.on("error", () => {});
  socket.on("message", async (data) => {
    try {
      await relay.handleMessage(socket, await validator.validateIncomingMessage(data));
    } catch (error) {
      console.error(`refused a frame: ${error.message}`);
    }
  });
});
