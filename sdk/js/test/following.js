import assert from "node:assert/strict";
import { test } from "node:test";
import { startRelay } from "./relay.js";
import { client, next, node, ramify, until } from "./support.js";

export function following() {
  test("a signal ends a subscriber's loop, and close ends it without an error", async (t) => {
    const c = await client(t);
    await assert.rejects(next(c.listen("stream/quiet", { signal: AbortSignal.timeout(50) })), { name: "TimeoutError" });
    const subscriber = c.listen("stream/quiet");
    const waiting = subscriber[Symbol.asyncIterator]().next();
    await until(() => subscriber.live && subscriber.cursor);
    await subscriber.close();
    assert.deepEqual([(await waiting).done, subscriber.live], [true, false]);
  });

  test("a stream that is longer than the server's window is read whole, from a time or an offset", async (t) => {
    const c = await client(t);
    await Promise.all(Array.from({ length: 300 }, () => c.put("stream/long", new Uint8Array(10_000))));
    for (const [from, count] of /** @type {const} */ ([[new Date(Date.now() - 600_000), 300], [298, 2]])) {
      const offsets = [];
      for await (const m of c.listen("stream/long", { from, snapshot: true })) offsets.push(m.offset);
      assert.deepEqual([offsets.length, offsets.at(-1)], [count, 299]);
    }
  });

  test("a broadcast that is not read gives a gap, and so does a lost connection", async (t) => {
    const relay = await startRelay(t, node.address);
    const c = await client(t, { servers: relay.address });
    const slow = c.listen("broadcast/slow", { bufferBytes: 100 });
    await until(() => slow.live);
    for (let i = 0; i < 4; i++) await c.put("broadcast/slow", "x".repeat(200));
    await until(() => !slow.live);
    assert.deepEqual((await next(slow)).gap, { reason: "the subscriber was too slow", live: true });

    const subscriber = c.listen("broadcast/cut");
    await subscriber.ready;
    relay.cut();
    assert.equal((await next(subscriber)).gap?.live, false);
    relay.mend();
    assert.equal((await next(subscriber)).gap?.live, true);
  });

  test("after a gap, a table goes from its old entries to all the new ones in one step", async (t) => {
    const relay = await startRelay(t, node.address);
    const [writer, reader] = [await client(t), await client(t, { servers: relay.address })];
    await writer.put("state/purged", "", { key: "old" });
    const table = await reader.table("state/purged");
    const sizes = new Set();
    /** @type {string[]} */
    const deleted = [];
    table.onLive((live) => live && sizes.add(table.size));
    table.onChange(({ key, message }) => (message ? sizes.add(table.size) : deleted.push(key)));
    relay.cut();
    await writer.put("state/purged", "", { key: "missed" });
    await ramify("queue", "purge", "state/purged", "--yes");
    await Promise.all(Array.from({ length: 200 }, (_, i) => writer.put("state/purged", new Uint8Array(10_000), { key: String(i) })));
    assert.deepEqual([table.live, table.size], [false, 1]);
    relay.mend();
    await until(() => table.live);
    assert.deepEqual([[...sizes], deleted], [[200], ["old"]]);
    await ramify("queue", "rm", "state/purged", "--yes");
    assert.equal((await table.closed).code, "not_found");
  });

  test("tables and caches need the right mode", async (t) => {
    const c = await client(t);
    await assert.rejects(c.table("stream/mode"), { code: "wrong_mode" });
    await assert.rejects(c.cache("mode", String), { code: "wrong_mode" });
  });

  test("a cache shares a load, but does not keep one that an invalidation overlaps", async (t) => {
    const c = await client(t);
    /** @type {((value: string) => void)[]} */
    const loads = [];
    const cache = await c.cache("state/overlap", () => new Promise((/** @type {(value: string) => void} */ resolve) => loads.push(resolve)));
    const gets = [cache.get("k"), cache.get("k")];
    await c.put("state/overlap", "", { key: "k", waitApplied: true });
    assert.equal(loads.length, 1);
    loads[0]?.("old");
    assert.deepEqual(await Promise.all(gets), ["old", "old"]);
    assert.equal(cache.size, 0);
  });

  test("a cache keeps no key that an invalidation would spell otherwise", async (t) => {
    const c = await client(t);
    let version = 0;
    const [reader, writer] = [await c.cache("stream/spelt", () => version), await c.cache("stream/spelt", () => version)];
    for (const key of ["🌳".slice(0, 1), "é\udcff", `\ufeff${"k".repeat(300)}`]) {
      await until(() => reader.live);
      await reader.get(key);
      version++;
      await writer.invalidate(key);
      await until(() => reader.live);
      assert.equal(await reader.get(key), version, JSON.stringify(key));
    }
  });

  test("a message that takes longer than the timeout to arrive does not end the connection", async (t) => {
    const relay = await startRelay(t, node.address);
    const [writer, reader] = [await client(t), await client(t, { servers: relay.address, timeout: 2000 })];
    await writer.put("stream/trickled", new Uint8Array(1 << 20));
    relay.throttle();
    const lost = new Promise((resolve) => reader.onConnected(() => resolve(reader.outage)));
    assert.equal(await Promise.race([lost, next(reader.listen("stream/trickled", { from: "oldest" })).then((m) => m.body.length)]), 1 << 20);
  });

  test("a cache keeps the most recently used, and no error", async (t) => {
    const c = await client(t);
    let loaded = "";
    const load = (/** @type {string} */ key) => {
      loaded += key;
      if (key === "!") throw new Error("no such row");
      return key;
    };
    const cache = await c.cache("state/recent", load, { maxEntries: 2 });
    for (const key of "abacab!!") await cache.get(key).catch(() => undefined);
    assert.equal(loaded, "abcb!!");
    await cache.invalidate("");
    assert.equal(cache.size, 0);
  });

  test("an unknown option is refused, with the names of the known ones", async (t) => {
    const c = await client(t);
    await c.put("typos", "a");
    const consumer = c.consume("typos");
    const d = await next(consumer);
    const cache = await c.cache("stream/typos", String);
    /** @type {((options: object) => unknown)[]} */
    const calls = [
      (options) => c.listen("stream/typos", options),
      (options) => c.consume("typos", options),
      (options) => c.put("typos", "", options),
      (options) => c.request("broadcast/typos", "", options),
      (options) => c.table("state/typos", options),
      (options) => c.cache("stream/typos", String, options),
      (options) => client(t, options),
      (options) => cache.invalidate("k", options),
      (options) => consumer.setFilter(options),
      (options) => consumer.pause(options),
      (options) => d.reply("", options),
      (options) => d.release(options),
      (options) => d.ack(options),
    ];
    for (const call of calls) {
      await assert.rejects(Promise.resolve({ topik: "eu" }).then(call), { code: "invalid", message: /no option "topik": it takes \w+/ }, String(call));
    }
    // @ts-expect-error A request has a signal instead.
    await assert.rejects(c.request("typos", "", { timeout: 5 }), { message: /"timeout".*signal/ });
    // @ts-expect-error Options are an object.
    assert.throws(() => c.listen("stream/typos", "eu.#"), { code: "invalid", message: /object/ });
    await c.put("typos", d.body, d);
    await c.put("typos", d.body, Object.assign({}, d, { topic: "eu" }));
  });

  test("a table says so when it is given a key in place of a topic", async (t) => {
    const c = await client(t);
    await Promise.all([c.put("state/lookup", "1", { topic: "eu", key: "tea" }), c.put("state/lookup", "2", { topic: "us" })]);
    const table = await c.table("state/lookup");
    assert.throws(() => table.get("tea"), { code: "invalid", message: /get\("eu", "tea"\)/ });
    assert.deepEqual([table.get("us")?.text(), table.get("tea", ""), table.get("milk")], ["2", undefined, undefined]);
  });
}
