// A real node for the tests, and what they share.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { connect } from "ramify";

const run = promisify(execFile);
export const packageDir = fileURLToPath(new URL("..", import.meta.url));

/** @type {{ program: string, dir: string, token: string, address: string, url: string }} */
export const node = { program: "", dir: "", token: "", address: "", url: "" };

/** Starts the node, and returns the function that stops it. */
export async function startNode() {
  node.dir = await mkdtemp(join(tmpdir(), "ramify-js-"));
  node.program = process.env.RAMIFY_PROGRAM ?? join(node.dir, "ramify");
  if (!process.env.RAMIFY_PROGRAM) await run("go", ["build", "-o", node.program, "./cmd/ramify"], { cwd: join(packageDir, "../..") });
  const data = join(node.dir, "data");
  const server = spawn(node.program, ["serve", "--data", data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]);
  process.on("exit", () => server.kill("SIGKILL"));
  for await (const line of createInterface(server.stderr)) {
    [, node.address = "", node.url = ""] = /"msg":"serving".*"addr":"(.*?)","http":"(.*?)"/.exec(line) ?? [];
    if (node.url) break;
  }
  assert.ok(node.url, "the node did not start");
  server.stderr.resume();
  node.token = (await readFile(join(data, "admin.token"), "utf8")).trim();
  // This starts the library's thread before any test has a clock running.
  await (await connect({ token: node.token, timeout: 30_000 })).close();
  return async () => {
    server.kill("SIGKILL");
    await once(server, "exit");
    await rm(node.dir, { recursive: true });
  };
}

/**
 * Runs the ramify command as an admin, and returns its output.
 * @param {string[]} args
 */
export async function ramify(...args) {
  const { stdout } = await run(node.program, args, { env: { RAMIFY_TOKEN: node.token } });
  return stdout.trim();
}

/**
 * Connects a client that is closed after the test.
 * @param {import("node:test").TestContext} t
 * @param {Partial<import("ramify").ConnectOptions>} options
 */
export async function client(t, options = {}) {
  const c = await connect({ token: node.token, timeout: 30_000, ...options });
  t.after(() => c.close().catch(() => undefined));
  return c;
}

/**
 * Runs a program in a process of its own, which has to end by itself, and returns its output.
 * @param {string} source
 */
export async function runProgram(source, type = "module") {
  const env = { ...process.env, RAMIFY_TOKEN: node.token, NODE_TEST_CONTEXT: undefined };
  const { stdout } = await run(process.execPath, [`--input-type=${type}`, "--eval", source], { cwd: packageDir, env, timeout: 30_000 });
  return stdout.trim();
}

/** @param {() => unknown} condition */
export async function until(condition) {
  const deadline = Date.now() + 20_000;
  while (!condition()) {
    assert.ok(Date.now() < deadline, `never true: ${String(condition)}`);
    await sleep(10);
  }
}

/**
 * Takes the next item, and leaves the loop open.
 * @template T
 * @param {AsyncIterable<T>} items
 * @returns {Promise<T>}
 */
export async function next(items) {
  const result = await items[Symbol.asyncIterator]().next();
  assert.ok(!result.done, "the loop has ended");
  return result.value;
}
