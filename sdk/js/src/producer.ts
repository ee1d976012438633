import { backoff, Condition, ignore, onAbort } from "./async.js";
import { RESEND_PATIENCE, type Connection, type Session } from "./connection.js";
import { describe, RamifyError, unknown, unreachable } from "./errors.js";
import { errorOf, wireText, type Frame, type Request, type WireMessage } from "./frames.js";
import type { Link } from "./link.js";
import { sizeOf, type Abortable, type MessageFields } from "./message.js";

export interface PutOptions extends MessageFields, Abortable {
  /** Also waits until every coherent subscriber has applied the message, or is no longer live. Only for a stream or a state queue. */
  waitApplied?: boolean;
  /** Stores the body compressed. */
  compress?: boolean;
  /** Passes a request on: give the `replyTo` with which it was received. */
  replyTo?: string;
}

/** Says that a message is stored or, in a broadcast, was sent. */
export interface Receipt {
  /** The message's place in its queue, from 0. A broadcast has none, and says 0. */
  offset: number;
  time: Date;
  /** The queue remembered the message's ID. `offset` is that of the first message with the ID. */
  duplicate: boolean;
  /** Set only for a broadcast: how many subscribers matched. */
  subscribers?: number;
}

interface Put extends Pick<PutOptions, "waitApplied" | "compress" | "replyTo"> {
  message: WireMessage;
  size: number;
  deadline: number;
  /** The most messages in a batch that it begins. It is lowered when an end user's batch is refused with `limit`. */
  batchMessages: number;
  /** It may have been stored. */
  sent: boolean;
  /** Its caller has been told the outcome. */
  done: boolean;
  finish(outcome: Receipt | RamifyError): void;
}

interface Batch {
  puts: Put[];
  frame: Request;
  /** Its ID on the present link. */
  id: number;
}

const MAX_BATCHES = 16;
const BATCH_MESSAGES = 4096;
const BATCH_BYTES = 128 << 10;
/** More than a put frame has besides its messages. */
const FRAME_OVERHEAD = 2048;
const IDLE_LIFE = 60_000;

/** @internal */
export const randomText = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Puts messages in one queue, in order. It numbers its batches, so that one which is sent again is stored once. @internal */
export class Producer implements Session {
  readonly #id = randomText();
  #epoch = 0;
  #seq = 0;
  #link?: Link;
  #owner?: string;
  #waiting: Put[] = [];
  /** The batches that have no answer, oldest first. */
  readonly #sent: Batch[] = [];
  /** The size of all puts that are not done. */
  #bytes = 0;
  #usedAt = Date.now();
  #sendPlanned = false;
  /** How many answers in a row were `unavailable`, and the time before which nothing is sent because of them. */
  #retries = 0;
  #retryAt = 0;
  #lastFailure?: RamifyError;
  readonly #drained = new Condition();

  constructor(
    private readonly connection: Connection,
    private readonly queue: string,
    private readonly bufferBytes: number,
    private readonly onIdle: () => void,
  ) {}

  put(message: WireMessage, { signal, waitApplied, compress, replyTo }: PutOptions): Promise<Receipt> {
    const size = sizeOf(message);
    if (this.#bytes > 0 && this.#bytes + size > this.bufferBytes) {
      throw new RamifyError("limit", `${this.#bytes} bytes wait to be put in ${this.queue}: await some puts before you make more, or raise bufferBytes`);
    }
    this.#bytes += size;
    this.#usedAt = Date.now();
    return new Promise((resolve, reject) => {
      let cancel: () => void = ignore;
      const finish = (outcome: Receipt | RamifyError) => {
        if (put.done) return;
        put.done = true;
        cancel();
        this.#bytes -= size;
        if (this.#bytes === 0) this.#drained.notify();
        if (!(outcome instanceof RamifyError)) return resolve(outcome);
        this.#lastFailure = outcome;
        reject(outcome);
      };
      const deadline = this.#usedAt + RESEND_PATIENCE;
      const put: Put = { message, size, waitApplied, compress, replyTo, deadline, batchMessages: BATCH_MESSAGES, sent: false, done: false, finish };
      cancel = onAbort(signal, (reason) => this.#giveUp(put, reason));
      this.#waiting.push(put);
      this.#planSend();
    });
  }

  attach(link: Link): void {
    if (link.welcome?.owner !== this.#owner) this.#abandonSent("the token has changed, so it cannot be sent again");
    this.#owner = link.welcome?.owner;
    this.#expire();
    this.#link = link;
    this.#retryAt = 0;
    for (const batch of this.#sent) {
      batch.frame.again = true;
      this.#transmit(link, batch);
    }
    this.#send();
  }

  detach(): void {
    this.#link = undefined;
  }

  tick(): void {
    this.#expire();
    this.#send();
    if (this.#bytes > 0 || Date.now() - this.#usedAt < IDLE_LIFE) return;
    this.#endEpoch();
    this.connection.sessions.delete(this);
    this.onIdle();
  }

  async close(): Promise<void> {
    const earlier = this.#lastFailure;
    if (this.#bytes > 0) await this.#drained.wait();
    if (this.#lastFailure && this.#lastFailure !== earlier) throw this.#lastFailure;
  }

  end(reason: RamifyError): void {
    this.#abandonSent(reason);
    for (const put of this.#waiting.splice(0)) put.finish(reason);
  }

  /** The puts of one turn of the event loop share a batch. */
  #planSend(): void {
    if (this.#sendPlanned) return;
    this.#sendPlanned = true;
    queueMicrotask(() => {
      this.#sendPlanned = false;
      this.#send();
    });
  }

  #send(): void {
    if (performance.now() < this.#retryAt) return;
    const link = this.#link;
    while (link && this.#waiting.length > 0 && this.#hasRoom()) {
      const puts = this.#waiting.splice(0, this.#nextBatchLength()).filter((put) => !put.done);
      const [first] = puts;
      if (!first) continue;
      if (first.size + FRAME_OVERHEAD > link.maxFrame) {
        first.finish(new RamifyError("too_large", `a message of ${first.message.body.length} bytes is too large for ${this.queue}`));
        continue;
      }
      for (const put of puts) put.sent = true;
      const frame = {
        op: "put", queue: this.queue, producer: this.#id, epoch: this.#epoch, seq: ++this.#seq, messages: puts.map((put) => put.message),
        compress: first.compress ? true : undefined, reply_to: first.replyTo ? wireText(first.replyTo) : undefined,
      };
      const batch = { puts, frame, id: 0 };
      this.#sent.push(batch);
      this.#transmit(link, batch);
    }
  }

  /** The parts of a refused batch go one at a time, since the server closes a connection that sends many frames in vain. */
  #hasRoom(): boolean {
    const oldest = this.#sent[0]?.puts[0];
    return this.#sent.length < (oldest && oldest.batchMessages < BATCH_MESSAGES ? 1 : MAX_BATCHES);
  }

  /** A request goes alone, and so does a message that is larger than a batch. */
  #nextBatchLength(): number {
    const first = this.#waiting[0];
    const most = first?.batchMessages ?? BATCH_MESSAGES;
    let bytes = 0;
    const end = this.#waiting.findIndex((put, i) => {
      bytes += put.size;
      const fits = i < most && bytes <= BATCH_BYTES && !put.compress === !first?.compress && !put.replyTo && !first?.replyTo;
      return i > 0 && !fits;
    });
    return end < 0 ? this.#waiting.length : end;
  }

  #transmit(link: Link, batch: Batch): void {
    batch.id = link.open(batch.frame, (answer) => {
      link.forget(batch.id);
      const culprit = answer.index === undefined ? undefined : batch.puts[answer.index];
      this.#confirm(batch.puts, answer.receipts ?? []);
      this.#retries = answer.code === "unavailable" ? this.#retries + 1 : 0;
      if (answer.op === "error") this.#fail(answer, culprit, batch.puts.length);
      else this.#sent.splice(this.#sent.indexOf(batch), 1);
      this.#planSend();
    });
  }

  /** Gives the first puts their receipts, and takes them out of the list. Those with `waitApplied` share one wait. */
  #confirm(puts: Put[], receipts: NonNullable<Frame["receipts"]>): void {
    let applied: Promise<void> | undefined;
    const stored = puts.splice(0, receipts.length);
    receipts.forEach(({ offset = 0, time, duplicate = false, subscribers }, i) => {
      const put = stored[i];
      const receipt: Receipt = { offset, time: new Date(time), duplicate };
      if (subscribers !== undefined) receipt.subscribers = subscribers;
      if (!put?.waitApplied) return put?.finish(receipt);
      applied ??= this.connection.repeat({ op: "wait_applied", queue: this.queue, offset: Math.max(...receipts.map((r) => r.offset ?? 0)) });
      applied.then(() => put.finish(receipt), (cause: unknown) => {
        const { kind, code, message } = cause as RamifyError;
        const text = `the message is in ${this.queue}, but may not have been applied: ${message}`;
        put.finish(new RamifyError(kind === "refused" ? code : "outcome_unknown", text, { cause, kind: "unknown" }));
      });
    });
  }

  /** The first error decides about every batch that was sent. */
  #fail(answer: Frame, culprit: Put | undefined, refused: number): void {
    const error = errorOf(answer);
    const puts = this.#endEpoch();
    const overRate = error.code === "limit" && this.#link?.isEndUser;
    if (culprit || error.code === "resend") {
      culprit?.finish(error);
      this.#putAgain(puts);
    } else if (error.code === "unavailable") {
      this.#retryAt = performance.now() + backoff(this.#retries);
      this.#putAgain(puts);
    } else if (overRate && refused > 1) {
      // The server takes a batch whole or not at all, and does not say how large an end user's burst is.
      for (const put of puts) put.batchMessages = Math.floor(refused / 2);
      this.#putAgain(puts);
    } else {
      for (const put of puts) put.finish(error);
      if (overRate) for (const put of this.#waiting.splice(0)) put.finish(error);
    }
  }

  #putAgain(puts: Put[]): void {
    for (const put of puts) put.sent = false;
    this.#waiting = puts.concat(this.#waiting);
  }

  /** Starts the next epoch, and returns the puts of the last that had no answer. */
  #endEpoch(): Put[] {
    const batches = this.#sent.splice(0);
    for (const { id } of batches) this.#link?.forget(id);
    this.#epoch++;
    this.#seq = 0;
    return batches.flatMap((batch) => batch.puts);
  }

  #abandonSent(reason: unknown): void {
    if (this.#sent.length === 0) return;
    for (const put of this.#endEpoch()) this.#giveUp(put, reason);
  }

  #expire(): void {
    const now = Date.now();
    const reason = this.connection.outage ?? "10 minutes have passed";
    if (this.#sent[0]?.puts.some((put) => put.deadline < now)) this.#abandonSent(reason);
    for (const put of this.#waiting) if (put.deadline < now) this.#giveUp(put, reason);
    this.#waiting = this.#waiting.filter((put) => !put.done);
  }

  #giveUp(put: Put, reason: unknown): void {
    if (put.sent) put.finish(unknown(`a put in ${this.queue} was not confirmed, and may be stored: ${describe(reason)}`, reason));
    else put.finish(unreachable(`a put in ${this.queue} was not sent: ${describe(reason)}`, reason));
  }
}
