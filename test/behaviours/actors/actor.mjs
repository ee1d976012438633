// Carries out the commands of commands_test.go with the JavaScript library.

import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import * as ramify from "../../../sdk/js/dist/node.js";

/**
 * @typedef {{
 *   body: string | null, topic: string, key: string, id: string, props: Record<string, string> | null, urgent: boolean, delete: boolean,
 *   not_before: number, delay: number,
 * }} Message
 * @typedef {{
 *   id: number, op: string, on: number, token: string, servers: string[], queue: string, message: Message, messages: Message[],
 *   app: string, topic: string, filter: string, priority: number, window: number, dead: boolean, from: string, coherent: boolean,
 *   delay: number, reason: string, key: string,
 * }} Command
 * @typedef {Record<string, (c: Command) => unknown>} Actions what can be done with one thing, by op. An object that results is the answer.
 */

/** @type {ramify.Client} */
let client;
let loads = 0;

/** @type {Actions} */
const clientActions = {
  async connect({ token, servers }) {
    client = await ramify.connect({ token, servers });
  },
  async put({ queue, messages }) {
    return { outcomes: await Promise.all(messages.map((m) => client.put(queue, ...parse(m)).catch(failure))) };
  },
  async consume({ id, queue, app, topic, filter, priority, window, dead }) {
    const consumer = client.consume(queue, { app, topic, filter, priority, window: window || undefined, dead });
    await consumer.ready;
    named.set(id, consumerActions(consumer));
  },
  async listen({ id, queue, topic, from }) {
    const subscriber = client.listen(queue, { topic, from: from || undefined });
    await subscriber.ready;
    named.set(id, { next: next(subscriber, (e) => ({ reply: (c) => e.reply(...parseReply(c.message)) })) });
  },
  async table({ id, queue, topic, coherent }) {
    const table = await client.table(queue, { topic, coherent });
    named.set(id, { entries: () => ({ live: table.live, messages: table.entries().map(describe) }) });
  },
  async cache({ id, queue }) {
    named.set(id, cacheActions(await client.cache(queue, load)));
  },
  async request({ queue, message }) {
    return { message: describe(await client.request(queue, ...parse(message))) };
  },
  async replies(c) {
    for await (const reply of client.replies(c.queue, ...parse(c.message))) answer(c, { message: describe(reply) });
  },
};

/** What commands have opened or taken, by their IDs. */
const named = new Map([[0, clientActions]]);

/** @type {(consumer: ramify.Consumer) => Actions} */
const consumerActions = (consumer) => ({
  next: next(consumer, deliveryActions),
  async work(c) {
    for await (const d of consumer) {
      answer(c, { message: describe(d) });
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Number(d.props.block ?? 0));
      await d.ack();
    }
  },
  priority: (c) => consumer.setPriority(c.priority),
  pause: () => consumer.pause(),
  resume: () => consumer.resume(),
  close: () => consumer.close(),
});

/** @type {(d: ramify.Delivery) => Actions} */
const deliveryActions = (d) => ({
  ack: () => d.ack({ wait: true }),
  release: (c) => d.release({ delay: c.delay || undefined, reason: c.reason }),
  reject: (c) => d.reject(c.reason),
  return: () => d.giveBack(),
  extend: () => d.extend(),
  reply: (c) => d.reply(...parseReply(c.message)),
});

/** @type {(cache: ramify.Cache<string>) => Actions} */
const cacheActions = (cache) => ({
  async get({ key }) {
    const before = loads;
    return { text: await cache.get(key), loaded: loads > before };
  },
  invalidate: ({ key }) => cache.invalidate(key),
});

/** @param {string} path */
function load(path) {
  loads++;
  return readFile(path, "utf8");
}

/**
 * Returns the action that takes the next message, and names it.
 * @template {ramify.Message} M
 * @param {AsyncIterable<M>} receiver
 * @param {(m: M) => Actions} actionsOf
 */
function next(receiver, actionsOf) {
  /** @type {AsyncIterator<M> | undefined} */
  let messages;
  return async (/** @type {Command} */ c) => {
    messages ??= receiver[Symbol.asyncIterator]();
    const { value } = await messages.next();
    named.set(c.id, actionsOf(value));
    return { message: describe(value) };
  };
}

/** @type {Record<string, (text: string) => ramify.Prop>} */
const parsers = { bool: (text) => text === "true", int: BigInt, float: Number, text: String, bytes: (text) => Buffer.from(text, "hex") };

/** @type {(m: Message) => [ramify.Body, ramify.MessageFields]} */
function parse({ body, topic, key, id, props, urgent, delete: deleted, not_before: due, delay }) {
  const parsed = Object.entries(props ?? {}).map(([name, typed]) => {
    const [kind, text] = typed.split(":");
    return [name, parsers[kind](text)];
  });
  const schedule = due ? { notBefore: new Date(due) } : { delay };
  return [Buffer.from(body ?? "", "base64"), { topic, key, id, props: Object.fromEntries(parsed), urgent, delete: deleted, ...schedule }];
}

/** @type {(m: Message) => [ramify.Body, ramify.ReplyOptions]} */
function parseReply(m) {
  const [body, { topic, key, props }] = parse(m);
  return [body, { topic, key, props }];
}

/** @param {ramify.Prop} value */
function typed(value) {
  if (typeof value === "boolean") return `bool:${value}`;
  if (typeof value === "string") return `text:${value}`;
  if (value instanceof Uint8Array) return `bytes:${Buffer.from(value).toString("hex")}`;
  return `${typeof value === "bigint" || Number.isSafeInteger(value) ? "int" : "float"}:${value}`;
}

/** @param {ramify.Message & Partial<Pick<ramify.Delivery, "attempt" | "epoch" | "reason"> & Pick<ramify.SubscriberEvent, "cursor" | "gap">>} m */
function describe(m) {
  const { topic, key, id, urgent, offset, attempt, reason, cursor } = m;
  const props = Object.fromEntries(Object.entries(m.props).map(([name, value]) => [name, typed(value)]));
  const body = Buffer.from(m.body).toString("base64");
  const fields = { body, topic, key, id, props, urgent, delete: m.delete, not_before: m.notBefore?.getTime() };
  return { ...fields, offset, attempt, epoch: String(m.epoch ?? 0), reason, cursor, gap: !!m.gap };
}

/** @param {unknown} error */
function failure(error) {
  if (!(error instanceof ramify.RamifyError)) throw error;
  return { code: error.code, error: error.message };
}

/** @type {(c: Command, said: unknown) => void} */
function answer({ id }, said) {
  console.log(JSON.stringify({ id, ...(typeof said === "object" && said) }));
}

/** @param {Command} c */
async function carryOut(c) {
  const actions = named.get(c.on) ?? {};
  try {
    answer(c, await actions[c.op](c));
  } catch (error) {
    answer(c, failure(error));
  }
}

createInterface({ input: process.stdin })
  .on("line", (line) => carryOut(JSON.parse(line)))
  .on("close", () => process.exit());
