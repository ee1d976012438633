import { abortable } from "./async.js";
import type { Consumer } from "./consumer.js";
import { describe, invalid, RamifyError, unknown } from "./errors.js";
import { textOf, wireText, type Request, type WireMessage } from "./frames.js";
import { Message, toWire, type Abortable, type Body, type MessageFields } from "./message.js";
import { checkOptions } from "./options.js";

export type ReplyOptions = Pick<MessageFields, "topic" | "key" | "props"> & Abortable;

/** The server delays a message for no longer. */
const MAX_DELAY = 24 * 3600_000;

/** The server keeps 1 KiB of a reason. */
const reasonOf = (reason: unknown) => (reason === undefined ? undefined : describe(reason).slice(0, 1024));
const notHeld = () => new RamifyError("not_held", "the consumer no longer holds the message");

/** Returns the frame that answers a request. The requester drops a reply whose mark it has had. @internal */
export function replyFrame(request: Message, mark: string, body: Body, options: ReplyOptions): Request {
  checkOptions("reply", options);
  const { topic, key, props } = options;
  if (!request.replyTo) throw invalid("the message is not a request, so it has nobody to reply to");
  return { op: "reply", to: wireText(request.replyTo), mark, message: toWire(body, { topic, key, props }) };
}

/**
 * A message that a consumer holds until it settles it. Only the first verdict counts, and none does once the message is lost.
 * A verdict is sent at once, and the consumer's `close` waits for it to be committed.
 */
export class Delivery extends Message {
  /** Counts from 1. It rises with each release, each ack timeout, and each crash of a consumer that held the message. */
  readonly attempt: number;
  /** In an exclusive domain, it rises whenever another consumer becomes the active one. Otherwise it is 0. */
  readonly epoch: number | bigint;
  /** Why a dead letter is dead. */
  readonly reason: string;
  readonly #consumer: Consumer;
  readonly #wire: WireMessage;
  #lost = false;
  #losing?: AbortController;
  #replies = 0;

  /** @internal */
  constructor(wire: WireMessage, consumer: Consumer) {
    super(wire);
    this.attempt = wire.attempt ?? 0;
    this.epoch = wire.epoch ?? 0;
    this.reason = textOf(wire.reason);
    this.#consumer = consumer;
    this.#wire = wire;
  }

  /** @internal */
  get wire(): WireMessage {
    return this.#wire;
  }

  /** Whether it was taken away unsettled: by the ack timeout, a purge, a seek or expiry, or with the connection or the consumer. */
  get lost(): boolean {
    return this.#lost;
  }

  /** Aborts when it is lost. Give it to the work that is then in vain. */
  get signal(): AbortSignal {
    this.#losing ??= new AbortController();
    if (this.#lost) this.#losing.abort(notHeld());
    return this.#losing.signal;
  }

  /**
   * Says that the message is done. Without `wait` it resolves at once, even if the message was lost.
   * With `wait` it resolves when the ack is committed, and fails with `not_held` if the message was lost.
   */
  async ack(options: { wait?: boolean } & Abortable = {}): Promise<void> {
    checkOptions("ack", options);
    const { wait, signal } = options;
    if (!wait) return this.#consumer.settle(this, "ack");
    const confirmed = this.#consumer.ackAndConfirm(this);
    if (!(await abortable(confirmed, signal, (reason) => unknown(`the ack was not confirmed: ${describe(reason)}`, reason)))) throw notHeld();
  }

  /** Gives the message back for another attempt, after `delay` ms or the domain's retry delay. A dead letter keeps the last reason. */
  release(options: { delay?: number; reason?: unknown } = {}): Promise<void> {
    checkOptions("release", options);
    const { delay, reason } = options;
    if (delay !== undefined && !Number.isFinite(delay)) throw invalid("a delay must be a number of milliseconds");
    this.#consumer.settle(this, "release", { delay: delay && Math.min(Math.max(Math.ceil(delay), 0), MAX_DELAY), reason: reasonOf(reason) });
    return Promise.resolve();
  }

  /** Makes the message a dead letter at once. The reason is a string or an error. */
  reject(reason?: unknown): Promise<void> {
    this.#consumer.settle(this, "reject", { reason: reasonOf(reason) });
    return Promise.resolve();
  }

  /** Gives the message back untried: it comes again at once, and has cost no attempt. */
  giveBack(): Promise<void> {
    this.#consumer.settle(this, "return");
    return Promise.resolve();
  }

  /** Starts the ack timeout again, and reports whether the consumer still holds the message. */
  extend(): boolean {
    return this.#consumer.extend(this);
  }

  /** Answers a request, and waits until the reply is stored. Ack afterwards, so that a crash between the two loses nothing. */
  async reply(body: Body, options: ReplyOptions = {}): Promise<void> {
    const nth = ++this.#replies;
    try {
      await this.#consumer.reply(this, nth, body, options);
    } catch (error) {
      // The caller's next try is this reply again.
      if (this.#replies === nth) this.#replies--;
      throw error;
    }
  }

  /** @internal */
  lose(): void {
    this.#lost = true;
    // The signal's listeners are the application's, and must not run in the middle of the consumer's work.
    if (this.#losing) queueMicrotask(() => this.#losing?.abort(notHeld()));
  }
}
