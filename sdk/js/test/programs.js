// Programs in processes of their own. Each has to end by itself, with no unhandled rejection.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { test } from "node:test";
import { client, next, node, runProgram } from "./support.js";

const prelude = `import { connect } from "ramify"; const c = await connect({ token: process.env.RAMIFY_TOKEN });`;
const block = (/** @type {number} */ ms) => `Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${ms});`;

export function programs() {
  const readme = readFileSync(new URL("../README.md", import.meta.url), "utf8");
  [...readme.matchAll(/^```js\n(.*?)^```/gms)].forEach(([, source = ""], i) => {
    test(`example ${i + 1} of the README prints what its comments say`, async () => {
      const expected = [...source.matchAll(/console\.log.*\/\/ (.*)/g)].map(([, line]) => line).join("\n");
      assert.equal(await runProgram(source.includes("connect(") ? source : `${prelude}\n${source}\nawait c.close();`), expected);
    });
  });

  test("a handler that blocks for longer than the timeout keeps its message and its connection", async () => {
    const output = await runProgram(`
      ${prelude.replace("TOKEN", "TOKEN, timeout: 1500")}
      c.onConnected(() => console.log("interrupted"));
      await c.put("blocked", "a");
      for await (const d of c.consume("blocked", { limit: 1 })) {
        ${block(4000)}
        await d.ack({ wait: true });
        console.log(d.attempt);
      }
      process.exit();`);
    assert.equal(output, "1");
  });

  test("a flood of broadcasts at a blocked program becomes a gap", async (t) => {
    const c = await client(t);
    const flooded = `${node.dir}/flooded`;
    const output = runProgram(`
      import { existsSync } from "node:fs";
      ${prelude}
      const subscriber = c.listen("broadcast/flood", { bufferBytes: 1 << 30 });
      await subscriber.ready;
      await c.put("stream/flood", "ready");
      while (!existsSync(${JSON.stringify(flooded)})) ${block(20)}
      for await (const m of subscriber) {
        if (!m.gap) continue;
        console.log(m.gap.reason);
        break;
      }
      await c.close();`);
    const ready = c.listen("stream/flood", { from: "oldest" });
    await next(ready);
    for (let i = 0; i < 96; i++) await c.put("broadcast/flood", new Uint8Array(512 << 10));
    await writeFile(flooded, "");
    assert.equal(await output, "the program was too busy to read");
  });

  test("refusals that nobody waits for are not unhandled, and a failed connect lets the process end", async () => {
    const output = await runProgram(`
      ${prelude}
      c.listen("not a name");
      c.consume("broadcast/unheard");
      c.consume("unheard", { signal: AbortSignal.abort() });
      await c.listen("unheard").ready.catch((error) => console.log(error.code));
      await connect({ token: "nonsense", url: ${JSON.stringify(node.url)} }).catch((error) => console.log(error.code));
      c.consume("unheard");
      await c.close();`);
    assert.equal(output, "wrong_mode\nunauthorized");
  });

  test("puts that were aborted behind unanswered ones do not stay in memory", async () => {
    const output = await runProgram(`
      import { setTimeout as sleep } from "node:timers/promises";
      import { setFlagsFromString } from "node:v8";
      import { runInNewContext } from "node:vm";
      import { connect } from "ramify";
      import { startRelay } from "./test/relay.js";
      setFlagsFromString("--expose-gc");
      const relay = await startRelay({ after() {} }, ${JSON.stringify(node.address)});
      const c = await connect({ token: process.env.RAMIFY_TOKEN, servers: relay.address, timeout: 60_000 });
      relay.freeze();
      for (let i = 0; i < 200; i++) await c.put("stuck", new Uint8Array(i < 20 ? 1 : 1 << 20), { signal: AbortSignal.timeout(1) }).catch(() => {});
      while (process.memoryUsage().arrayBuffers > 32 << 20) await sleep(100).then(runInNewContext("() => gc()"));
      console.log(c.connected);
      process.exit();`);
    assert.equal(output, "true");
  });

  test("CommonJS can require the package", { skip: !process.features.require_module }, async () => {
    const source = `require("ramify").connect({ token: process.env.RAMIFY_TOKEN }).then((c) => c.close()).then(() => console.log("closed"))`;
    assert.equal(await runProgram(source, "commonjs"), "closed");
  });

  test("the browser's bundle needs only a standard WebSocket", async () => {
    const output = await runProgram(`
      import { connect } from "ramify/dist/ramify.browser.js";
      globalThis.WebSocket ??= (await import("ws")).WebSocket;
      const token = process.env.RAMIFY_TOKEN;
      await connect({ token }).catch((error) => console.log(error.code));
      const c = await connect({ token, url: ${JSON.stringify(node.url)} });
      console.log((await c.put("bundled", "a")).offset);
      await c.close();`);
    assert.equal(output, "invalid\n0");
  });
}
