import { abortable, Condition } from "./async.js";
import type { Connection } from "./connection.js";
import { Consumer } from "./consumer.js";
import { describe, RamifyError, unknown, unreachable } from "./errors.js";
import { textOf, type WireMessage } from "./frames.js";
import { Message, sizeOf } from "./message.js";
import { randomText, type Receipt } from "./producer.js";

// One request takes at most so many replies, and has at most so many bytes of them unread.
const MAX_REPLIES = 1 << 17;
const MAX_UNREAD_BYTES = 128 << 20;

/** The replies to one request. */
class Replies {
  readonly #marks = new Set<string>();
  readonly #unread: WireMessage[] = [];
  #bytes = 0;
  #error?: RamifyError;
  readonly #changed = new Condition();

  add(mark: string, reply: WireMessage): void {
    if (this.#error || this.#marks.has(mark)) return;
    if (this.#marks.size >= MAX_REPLIES || this.#bytes > MAX_UNREAD_BYTES) {
      this.fail(new RamifyError("limit", "the request has too many replies, or too many that are unread", { kind: "unknown" }));
      return;
    }
    this.#marks.add(mark);
    this.#unread.push(reply);
    this.#bytes += sizeOf(reply);
    this.#changed.notify();
  }

  fail(error: RamifyError): void {
    this.#error ??= error;
    this.#changed.notify();
  }

  async next(): Promise<Message> {
    for (;;) {
      const reply = this.#unread.shift();
      if (reply) {
        this.#bytes -= sizeOf(reply);
        return new Message(reply);
      }
      if (this.#error) throw this.#error;
      await this.#changed.wait();
    }
  }
}

/** A client's reply queue, which all its requests share. */
export class Inbox {
  /** Its consumer has ended, so the next request needs another inbox. */
  ended = false;
  readonly #consumer: Consumer;
  readonly #requests = new Map<string, Replies>();
  #lastRequest = 0;

  constructor(connection: Connection) {
    this.#consumer = new Consumer(connection, { secret: randomText() }, {}).start();
    void this.#run();
  }

  /** Makes a request by calling `put`, and yields its replies. */
  async *replies(queue: string, put: (replyTo: string) => Promise<Receipt>, signal?: AbortSignal): AsyncGenerator<Message, undefined> {
    await abortable(this.#consumer.whenOpen(), signal, (reason) => unreachable(`a request to ${queue} was not sent: ${describe(reason)}`, reason));
    const number = String(++this.#lastRequest);
    const replies = new Replies();
    this.#requests.set(number, replies);
    try {
      const { duplicate, subscribers = Infinity } = await put(`${this.#consumer.queue} ${number}`);
      if (duplicate) throw new RamifyError("conflict", `${queue} has already had a message with this ID, so the request was not stored`);
      if (subscribers === 0) throw new RamifyError("no_subscribers", `the request reached nobody: no subscriber of ${queue} matches it`);
      for (let count = 0; count < subscribers; count++) {
        yield await abortable(replies.next(), signal, (reason) => unknown(`no reply came from ${queue}: ${describe(reason)}`, reason));
      }
    } finally {
      this.#requests.delete(number);
    }
  }

  async #run(): Promise<void> {
    let reason: unknown = "the client is closed";
    try {
      for await (const delivery of this.#consumer) {
        const replyTo = textOf(delivery.wire.reply_to);
        this.#requests.get(replyTo.split(" ", 1)[0] ?? "")?.add(replyTo, delivery.wire);
        void delivery.ack();
      }
    } catch (error) {
      reason = error;
    }
    this.ended = true;
    for (const replies of this.#requests.values()) replies.fail(unknown(`no more replies can come: ${describe(reason)}`, reason));
  }
}
