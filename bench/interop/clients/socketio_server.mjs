// An ordinary Socket.IO server, set up as the adapter's README has it. Like most, it does not catch what the adapter publishes.
// Its arguments are the adapter, the Redis client, the address of Redis and the port.
import { createServer } from "node:http";
import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import Redis from "ioredis";
import { createClient } from "redis";
import { Server } from "socket.io";

const [adapter, library, url, port] = process.argv.slice(2);
const pubClient = library === "ioredis" ? new Redis(url) : createClient({ url });
const subClient = pubClient.duplicate();
for (const client of [pubClient, subClient]) {
  client.on("error", (error) => console.log("redis:", error.message));
}
if (library === "node-redis") {
  await Promise.all([pubClient.connect(), subClient.connect()]);
}

const prefix = `${adapter}-${library}`;
const io = new Server({
  adapter:
    adapter === "sharded"
      ? createShardedAdapter(pubClient, subClient, { channelPrefix: prefix })
      : createAdapter(pubClient, subClient, { key: prefix }),
});

io.on("connection", (socket) => {
  socket.join("lobby");
  socket.on("say", (text) => socket.to("lobby").emit("said", text));
  socket.on("survey", async (answer) => {
    try {
      const sockets = await io.fetchSockets();
      const acks = await io.timeout(5000).emitWithAck("name");
      answer({ sockets: sockets.map(({ id }) => id), acks });
    } catch (error) {
      answer({ error: error.message });
    }
  });
});

// The reply comes behind those to the adapter's subscriptions.
await subClient.ping();
const http = createServer();
io.attach(http);
http.listen(Number(port), "127.0.0.1");
