import assert from "node:assert/strict";
import { once } from "node:events";
import Redis from "ioredis";
import { createClient } from "redis";

const url = process.env.REDIS_URL;
const body = Buffer.from(Array.from({ length: 256 }, (_, n) => n));

for (const RESP of [2, 3]) {
  const publisher = await createClient({ url, RESP, name: "node" }).connect();
  const listener = await publisher.duplicate().connect();
  let hear;
  const heard = new Promise((resolve) => (hear = resolve));
  await listener.pSubscribe("node.*", (message, channel) => hear([String(channel), message]), true);
  assert.equal(await publisher.publish("node.a", body), 1);
  assert.deepEqual(await heard, ["node.a", body]);
  await listener.pUnsubscribe();
  assert.equal(await publisher.publish("node.a", body), 0);
  await Promise.all([publisher.close(), listener.close()]);
}

const publisher = new Redis(url);
const listener = publisher.duplicate();
assert.equal(await listener.subscribe("io.a", "io.b"), 2);
const heard = once(listener, "messageBuffer");
assert.equal(await publisher.publish("io.b", body), 1);
assert.deepEqual(await heard, [Buffer.from("io.b"), body]);
await Promise.all([publisher.quit(), listener.quit()]);
console.log("passed");
