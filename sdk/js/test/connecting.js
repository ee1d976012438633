import assert from "node:assert/strict";
import { createPrivateKey, sign } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer, get } from "node:https";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { connect } from "ramify";
import { startRelay } from "./relay.js";
import { client, next, node, ramify, until } from "./support.js";

/** @param {object} value */
const base64 = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

/**
 * Adds an issuer, and returns a function that signs its tokens.
 * @param {string} iss
 */
async function issuer(iss) {
  const key = createPrivateKey(await ramify("issuer", "add", iss, "--get", "stream", "--put", "priority"));
  return (seconds = 3600, sub = "ann") => {
    const claims = { iss, sub, exp: Math.ceil(Date.now() / 1000) + seconds, ramify: { get: [`stream/${iss}`], put: [`priority/${iss}`] } };
    const unsigned = `${base64({ alg: "EdDSA" })}.${base64(claims)}`;
    return `${unsigned}.${sign(null, Buffer.from(unsigned), key).toString("base64url")}`;
  };
}

/**
 * Serves a certificate that is valid for the name ramify, but is not the cluster's. It notes each request that reaches it.
 * @param {import("node:test").TestContext} t
 * @param {(own: string, real: string) => string} authority what it answers at /v1/ca
 */
async function impostor(t, authority) {
  const pem = await readFile(new URL("impostor.pem", import.meta.url), "utf8");
  const real = await text(await new Promise((resolve) => get(`https://${node.address}/v1/ca`, { rejectUnauthorized: false }, resolve)));
  const seen = { requests: /** @type {string[]} */ ([]), connections: 0, address: "" };
  const server = createServer({ key: pem, cert: pem }, (request, response) => {
    seen.requests.push(`${String(request.url)} ${request.rawHeaders.join(" ")}`);
    response.end(authority(pem.slice(pem.indexOf("-----BEGIN CERTIFICATE")), real));
  });
  server.on("connection", () => seen.connections++);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  seen.address = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
  return seen;
}

export function connecting() {
  test("a server with another CA is refused", async (t) => {
    const seen = await impostor(t, (own) => own);
    await assert.rejects(connect({ token: node.token, servers: [seen.address] }), { code: "unauthorized", message: /another cluster/ });
    assert.equal(seen.connections, 1);
  });

  test("a server that shows the real CA beside its own never gets the token", async (t) => {
    const seen = await impostor(t, (own, real) => real + own);
    const c = await client(t, { servers: [seen.address, node.address] });
    assert.ok(c.connected);
    assert.equal(seen.connections, 2);
    assert.deepEqual(seen.requests.filter((request) => !request.startsWith("/v1/ca ") || request.includes(node.token)), []);
  });

  test("addresses come in many forms", async (t) => {
    const ws = node.url.replace("http", "ws");
    for (const url of [node.url, `${node.url}/`, `${ws}/v1/ws`, [new URL(ws)]]) await client(t, { url });
    for (const servers of [`quic://${node.address}`, [`tls://${node.address}`]]) await client(t, { servers });
  });

  test("options that can never be right are refused at once", async () => {
    for (const options of [{ url: "localhost:8420" }, { servers: ["unix:///run/ramify.sock"] }, { servers: ["localhost"] }, { timeout: 5 }]) {
      await assert.rejects(connect({ token: node.token, ...options }), { code: "invalid", kind: "refused" });
    }
    for (const token of ["", "nonsense", `${node.token.slice(0, -8)}AAAAAAAA`]) await assert.rejects(connect({ token }), { code: "unauthorized" });
  });

  test("a signal ends the first attempt", async (t) => {
    const relay = await startRelay(t, node.address);
    relay.cut();
    await assert.rejects(connect({ token: node.token, servers: relay.address, signal: AbortSignal.timeout(200) }), { kind: "unreachable" });
    await assert.rejects(connect({ token: node.token, signal: AbortSignal.abort("no") }), { kind: "unreachable", cause: "no" });
  });

  test("a frozen server is left for the next, and a put goes on there", async (t) => {
    const relays = [await startRelay(t, node.address), await startRelay(t, node.address)];
    const c = await client(t, { servers: relays.map(({ address }) => address), timeout: 1000 });
    /** @type {boolean[]} */
    const changes = [];
    c.onConnected((connected) => changes.push(connected));
    for (const relay of relays) relay.freeze();
    assert.equal((await c.put("frozen", "a")).offset, 0);
    assert.deepEqual(changes.slice(0, 2), [false, true]);
  });

  test("a token is renewed on the open connection, through failures of its function", async (t) => {
    const signed = await issuer("renewed");
    let calls = 0;
    const token = () => {
      calls++;
      if (calls === 2) throw new Error("the backend is down");
      return calls === 3 ? "<h1>Bad gateway</h1>" : signed(calls === 1 ? 8 : 3600);
    };
    const expiry = Date.now() + 9500;
    const c = await client(t, { url: node.url, token });
    let interrupted = false;
    c.onConnected(() => (interrupted = true));
    const subscriber = c.listen("stream/renewed");
    await until(() => Date.now() > expiry);
    await ramify("put", "stream/renewed", "later");
    assert.equal((await next(subscriber)).text(), "later");
    assert.deepEqual({ calls, interrupted }, { calls: 4, interrupted: false });
  });

  test("a revoked token is replaced without disturbing what is held", async (t) => {
    const revoked = await ramify("invite", "client");
    const tokens = [revoked, "<h1>Bad gateway</h1>"];
    const c = await client(t, { token: () => tokens.shift() ?? node.token });
    let interrupted = false;
    c.onConnected(() => (interrupted = true));
    await c.put("rotated", "x");
    const held = await next(c.consume("rotated"));
    await ramify("token", "revoke", revoked, "--yes");
    // The server waits 2 s for a new token.
    const closedBy = Date.now() + 2500;
    await until(() => Date.now() > closedBy);
    await held.ack({ wait: true });
    assert.deepEqual({ tokens, interrupted }, { tokens: [], interrupted: false });
  });

  test("a token function is asked again after a refusal, but not for ever", async (t) => {
    const signed = await issuer("refused");
    const tokens = [signed(-100), signed()];
    const c = await client(t, { url: node.url, token: () => Promise.resolve(tokens.shift() ?? signed()) });
    const subscriber = c.listen("stream/refused");
    await subscriber.ready;
    await ramify("issuer", "rm", "refused", "--yes");
    await assert.rejects(next(subscriber), { code: "unauthorized" });
    assert.equal((await c.closed).code, "unauthorized");
  });

  test("another user's token gets a new connection", async (t) => {
    const signed = await issuer("switched");
    let sub = "ann";
    const c = await client(t, { url: node.url, token: () => signed(8, sub) });
    sub = "bob";
    await new Promise((resolve) => c.onConnected(resolve));
    assert.match(String(c.outage), /another user's/);
    await until(() => c.connected);
  });

  test("a token may be copied from a header or a file, and other mistakes are named", async (t) => {
    for (const token of [`${node.token}\n`, `Bearer ${node.token}\r\n`]) {
      await client(t, { token, url: node.url });
      await client(t, { token: () => token });
    }
    await assert.rejects(connect({ token: "@admin.token" }), { code: "unauthorized", message: /@FILE/ });
    // @ts-expect-error A promise could not be renewed.
    await assert.rejects(connect({ token: Promise.resolve(node.token) }), { code: "unauthorized", message: /promise/ });
    // @ts-expect-error A token is text.
    await assert.rejects(connect({ token: Buffer.from(node.token) }), { code: "unauthorized", message: /must be a string/ });
  });

  test("plain HTTP to the main port is named as the likely cause", async () => {
    await assert.rejects(connect({ token: node.token, url: `http://${node.address}`, signal: AbortSignal.timeout(3000) }), { message: /main port/ });
  });

  test("an end user's puts beyond its burst do not take the earlier ones with them", async (t) => {
    const signed = await issuer("burst");
    const c = await client(t, { url: node.url, token: signed() });
    const codeOf = (/** @type {unknown} */ error) => /** @type {import("ramify").RamifyError} */ (error).code;
    const outcomes = await Promise.all(Array.from({ length: 3000 }, () => c.put("burst", "x").then(({ offset }) => offset, codeOf)));
    const stored = outcomes.indexOf("limit");
    assert.ok(stored >= 40, `${stored} were stored`);
    assert.deepEqual(outcomes, outcomes.map((_, i) => (i < stored ? i : "limit")));
  });
}
