import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { decode, encode } from "@msgpack/msgpack";
import { WebSocketServer } from "ws";
import { startRelay } from "./relay.js";
import { client, next, node, ramify, until } from "./support.js";

export function putting() {
  test("puts that are made together keep their order, and a bad one fails alone", async (t) => {
    const c = await client(t);
    const results = await Promise.allSettled(Array.from({ length: 5000 }, (_, i) => c.put("order", String(i), { key: i === 7 ? "k".repeat(2000) : "" })));
    const outcomes = results.map((result) => (result.status === "fulfilled" ? result.value.offset : "refused"));
    assert.deepEqual(outcomes, results.map((_, i) => (i === 7 ? "refused" : i < 7 ? i : i - 1)));
  });

  test("numbers keep their value and their type", async (t) => {
    const c = await client(t);
    const props = { big: 2 ** 40, low: -(2 ** 40), safe: Number.MAX_SAFE_INTEGER, max: 2n ** 63n - 1n, min: -(2n ** 63n), half: 0.5, huge: 1e300 };
    await c.put("numbers", "", { props: { ...props, small: 5n, absent: undefined } });
    assert.deepEqual((await next(c.consume("numbers"))).props, { ...props, small: 5 });
    assert.match(await ramify("peek", "numbers", "--json"), /"big":1099511627776[,}]/);
  });

  test("odd names and texts that are not UTF-8 do not break the reader", async (t) => {
    const c = await client(t);
    const body = String.raw`{"body":"x","key":"k\udcff","props":{"__proto__":{"base64":"AP8="},"n\udc80":1,"s":"\udcfe"}}`;
    const headers = { authorization: `Bearer ${node.token}`, "content-type": "application/json" };
    assert.equal((await fetch(`${node.url}/v1/queues/priority/odd/put`, { method: "POST", headers, body: `{"messages":[${body}]}` })).status, 200);
    const consumer = c.consume("odd");
    const d = await next(consumer);
    assert.deepEqual(d.props, { ["__proto__"]: Uint8Array.of(0, 255), "n\udc80": 1, s: Uint8Array.of(254) });
    await c.put("odd", d.body, { key: d.key, props: { ["__proto__"]: 2 ** 40 } });
    const again = await next(consumer);
    assert.deepEqual([again.key, again.props], ["k\udcff", { ["__proto__"]: 2 ** 40 }]);
  });

  test("a body is copied when it is put", async (t) => {
    const c = await client(t);
    const body = Buffer.from("before");
    const stored = c.put("copied", body);
    body.fill(0);
    await stored;
    assert.equal((await next(c.consume("copied"))).text(), "before");
  });

  test("what cannot be a message is refused, and the client goes on", async (t) => {
    const c = await client(t);
    // @ts-expect-error A body is not an object.
    await assert.rejects(c.put("bad", { a: 1 }), { code: "invalid" });
    // @ts-expect-error A property is not a list.
    await assert.rejects(c.put("bad", "", { props: { a: [1] } }), { code: "invalid" });
    await assert.rejects(c.put("bad", "", { props: { a: 2n ** 63n } }), { code: "invalid" });
    await assert.rejects(c.put("not a name", ""), { code: "invalid" });
    await assert.rejects(c.put("bad", new Uint8Array(70 << 20)), { code: "too_large", kind: "refused" });
    assert.equal((await c.put("bad", "good")).offset, 0);
  });

  test("a schedule is checked, and a message that is passed on is due at once", async (t) => {
    const c = await client(t);
    const past = new Date(Date.now() - 1000);
    const wrong = [{ delay: -1 }, { delay: NaN }, { delay: 367 * 24 * 3600_000 }, { notBefore: new Date(NaN) }, { notBefore: new Date(8e15) }, { notBefore: past, delay: 1 }];
    for (const options of wrong) await assert.rejects(c.put("later", "", options), { code: "invalid" });
    // @ts-expect-error A date is not a number.
    await assert.rejects(c.put("later", "", { notBefore: Date.now() + 60_000 }), { code: "invalid" });
    // @ts-expect-error A delay is not a text.
    await assert.rejects(c.put("later", "", { delay: "5" }), { code: "invalid" });

    assert.equal((await c.put("later", "soon", { delay: 0.5 })).offset, 0);
    const consumer = c.consume("later");
    const d = await next(consumer);
    assert.equal(Number(d.notBefore) - Number(d.time), 1);
    await c.put("stream/later", d.body, d);
    await c.put("later", d.body, d);
    assert.equal((await next(consumer)).notBefore, undefined);
    // eslint-disable-next-line @typescript-eslint/no-misused-spread -- Only its fields are wanted.
    await c.put("later", d.body, { ...d, delay: 1 });
    assert.ok((await next(consumer)).notBefore);
  });

  test("an abort says whether the put may be stored, and the buffer is bounded", async (t) => {
    const relay = await startRelay(t, node.address);
    const c = await client(t, { servers: relay.address, bufferBytes: 1000 });
    relay.freeze();
    await assert.rejects(c.put("aborted", "sent", { signal: AbortSignal.timeout(50) }), { code: "outcome_unknown", kind: "unknown" });
    relay.cut();
    await until(() => !c.connected);
    await assert.rejects(c.put("aborted", "unsent", { signal: AbortSignal.timeout(50) }), { code: "unavailable", kind: "unreachable" });
    const waiting = c.put("aborted", "x".repeat(600));
    await assert.rejects(c.put("aborted", "y".repeat(600)), { code: "limit" });
    relay.mend();
    assert.equal((await waiting).offset, 1);
  });

  test("close waits for puts, and refuses later ones", async (t) => {
    const c = await client(t);
    const stored = c.put("closing", "a");
    await c.close();
    assert.equal((await stored).offset, 0);
    await assert.rejects(c.put("closing", "b"), { code: "closed" });
    assert.throws(() => c.listen("stream/closing"), { code: "closed" });
  });

  test("a request ends with its signal, and a broadcast with its subscribers", async (t) => {
    const c = await client(t);
    await assert.rejects(c.request("broadcast/asked", "?"), { code: "no_subscribers" });
    await assert.rejects(c.request("unanswered", "?", { signal: AbortSignal.timeout(200) }), { kind: "unknown" });
    const subscribers = [c.listen("broadcast/asked"), c.listen("broadcast/asked")];
    await Promise.all(subscribers.map((subscriber) => subscriber.ready));
    const answering = subscribers.map(async (subscriber, i) => (await next(subscriber)).reply(String(i)));
    const replies = [];
    for await (const reply of c.replies("broadcast/asked", "?")) replies.push(reply.text());
    assert.deepEqual(replies.sort(), ["0", "1"]);
    await Promise.all(answering);
  });

  test("a put that is answered with unavailable is sent again in a new epoch", async (t) => {
    const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
    await once(server, "listening");
    t.after(() => server.close());
    server.on("connection", (socket) => socket.on("message", (/** @type {Buffer} */ data) => {
      const { op, id, epoch } = /** @type {{ op: string, id: number, epoch: number }} */ (decode(data));
      if (op === "hello") socket.send(encode({ op: "welcome", owner: "ann" }));
      else if (op === "put" && epoch < 2) socket.send(encode({ op: "error", id, code: "unavailable", message: "the server is too busy" }));
      else if (op === "put") socket.send(encode({ op: "receipts", id, receipts: [{ offset: 7, time: "2027-01-02T03:04:05Z" }] }));
    }));
    const c = await client(t, { url: `ws://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}` });
    assert.equal((await c.put("busy", "a")).offset, 7);
  });
}
