import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { startRelay } from "./relay.js";
import { client, next, node, ramify, until } from "./support.js";

/**
 * Takes and acks so many messages, and returns the body and attempt of each, sorted.
 * @param {import("ramify").Client} c
 * @param {string} queue
 * @param {number} limit
 */
async function attempts(c, queue, limit) {
  const seen = [];
  for await (const d of c.consume(queue, { limit })) {
    seen.push(`${d.text()}${d.attempt}`);
    await d.ack();
  }
  return seen.sort();
}

export function consuming() {
  test("an exception costs the message that was taken an attempt, and what was prefetched none", async (t) => {
    const c = await client(t);
    await Promise.all(["a", "b"].map((body) => c.put("thrown", body)));
    await assert.rejects(async () => {
      for await (const d of c.consume("thrown")) throw new Error(d.text());
    }, /^Error: a$/);
    assert.deepEqual(await attempts(c, "thrown", 2), ["a2", "b1"]);
  });

  test("no delay or reason of a verdict ends the client", async (t) => {
    const c = await client(t);
    await Promise.all(["a", "b"].map((body) => c.put("odd-verdicts", body)));
    const consumer = c.consume("odd-verdicts");
    await (await next(consumer)).release({ delay: Number.MAX_SAFE_INTEGER });
    await (await next(consumer)).reject(`${"é".repeat(1023)}🌳`);
    await consumer.close();
    assert.equal((await c.put("odd-verdicts", "c")).offset, 2);
  });

  test("close gives back what was taken at no cost", async (t) => {
    const c = await client(t);
    await c.put("closed", "a");
    const consumer = c.consume("closed");
    const d = await next(consumer);
    await consumer.close();
    assert.ok(d.lost);
    await assert.rejects(d.ack({ wait: true }), { code: "not_held" });
    assert.deepEqual(await attempts(c, "closed", 1), ["a1"]);
  });

  test("after a limit or an abort, what was taken can still be settled", async (t) => {
    const c = await client(t);
    await Promise.all(["a", "b", "c"].map((body) => c.put("wound", body)));
    const taken = [];
    for await (const d of c.consume("wound", { limit: 1 })) taken.push(d);
    const stopping = new AbortController();
    await assert.rejects(async () => {
      for await (const d of c.consume("wound", { signal: stopping.signal })) {
        taken.push(d);
        stopping.abort();
      }
    }, { name: "AbortError" });
    await Promise.all(taken.map((d) => d.ack({ wait: true })));
    assert.deepEqual(await attempts(c, "wound", 1), ["c1"]);
  });

  test("a change applies to what was prefetched, and a refused one changes nothing", async (t) => {
    const c = await client(t);
    await Promise.all(["a", "a", "b", "b"].map((topic) => c.put("changed", topic, { topic })));
    const consumer = c.consume("changed", { limit: 3 });
    await (await next(consumer)).ack();
    await consumer.setFilter({ topic: "b" });
    await assert.rejects(consumer.setFilter({ filter: "((" }), { code: "bad_filter" });
    await Promise.all([consumer.setPriority(3), consumer.setWindow(10)]);
    assert.deepEqual([(await next(consumer)).topic, (await next(consumer)).topic], ["b", "b"]);
  });

  test("a lost connection aborts a delivery's signal, and a pause outlasts it", async (t) => {
    const relay = await startRelay(t, node.address);
    const c = await client(t, { servers: relay.address });
    await c.put("paused", "a");
    const consumer = c.consume("paused", { priority: 10 });
    const d = await next(consumer);
    await consumer.pause();
    relay.cut();
    await once(d.signal, "abort");
    assert.equal(d.extend(), false);
    relay.mend();
    await until(() => consumer.live);
    assert.deepEqual(await attempts(c, "paused", 1), ["a2"]);
    await consumer.resume();
    await c.put("paused", "b");
    assert.equal((await next(consumer)).text(), "b");
  });

  test("a consumer that has hung is told, and is served again when it asks", async (t) => {
    await ramify("domain", "apply", "quick", "--mode", "priority", "--ack-timeout", "1s");
    const c = await client(t);
    await Promise.all(["a", "b"].map((body) => c.put("quick/hung", body)));
    const consumer = c.consume("quick/hung");
    const d = await next(consumer);
    await until(() => d.lost);
    assert.ok(await next(consumer));
  });

  for (const ending of ["limit", "abort"]) {
    test(`what was prefetched goes back at the ${ending}, while what was taken is unsettled`, async (t) => {
      const c = await client(t);
      const queue = `prefetched-${ending}`;
      await Promise.all(["a", "b", "c"].map((body) => c.put(queue, body)));
      const stopping = new AbortController();
      const consumer = c.consume(queue, { limit: ending === "limit" ? 2 : 0, signal: stopping.signal });
      await (await next(consumer)).ack({ wait: true });
      const held = await next(consumer);
      if (ending === "abort") stopping.abort();
      const other = await next(c.consume(queue, { signal: AbortSignal.timeout(5000) }));
      assert.deepEqual([other.text(), other.attempt], ["c", 1]);
      await held.ack({ wait: true });
    });
  }
}
