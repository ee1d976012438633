import { Listeners } from "./async.js";
import type { Connection } from "./connection.js";
import { replyFrame, type ReplyOptions } from "./delivery.js";
import { checkIntegers, invalid } from "./errors.js";
import { textOf, type Frame, type Request, type WireMessage } from "./frames.js";
import { Lease } from "./lease.js";
import { Message, type Body } from "./message.js";
import { randomText } from "./producer.js";
import { Subscription } from "./subscription.js";

export interface ListenOptions {
  /** A pattern, such as `eu.#`. */
  topic?: string;
  /** An expression, which a message must match too. For a state queue it may use only `$topic` and `$key`. */
  filter?: string;
  /** A cursor, `"oldest"`, `"now"`, an offset, a time, or a duration ago such as `"1h"`. Without it a stream starts now, and state with all its entries. */
  from?: string | number | bigint | Date;
  /** Makes writers that give `waitApplied` wait for this subscriber while it is live. A message is applied when the loop asks for the next. */
  coherent?: boolean;
  /** Refuses a token that is granted only some topics of the queue. A cache needs that, or it would miss invalidations. */
  whole?: boolean;
  /** Ends the loop once the subscriber has caught up. Without `from`, a stream then starts with its oldest message. */
  snapshot?: boolean;
  /** Told each change of `live`, beginning with the first true. */
  onLive?: (live: boolean) => void;
  /** How much of a broadcast may wait for the loop. Beyond it, a gap takes the place of what waits. 32 MiB by default. */
  bufferBytes?: number;
  /** Closes the subscriber, and makes its loop throw the signal's reason. */
  signal?: AbortSignal;
}

/** Says that messages may be missing here. Clear a cache. In a state queue, forget every entry: all that exist follow. */
export interface Gap {
  reason: string;
  /** False while the path to a broadcast's primary is down. Another gap follows when it is up again. */
  live: boolean;
}

/** What a subscriber yields: a message or, if `gap` is set, a gap with an empty body. */
export class SubscriberEvent extends Message {
  /** The place after this message, to give as `from`. It is empty for a gap, and in a broadcast. */
  readonly cursor: string;
  readonly gap: Gap | undefined;
  readonly #connection: Connection;

  /** @internal */
  constructor(wire: WireMessage, connection: Connection, gap?: Gap) {
    super(wire);
    this.cursor = wire.cursor ?? "";
    this.gap = gap;
    this.#connection = connection;
  }

  /** Answers a request, and waits until the reply is stored. */
  async reply(body: Body, options: ReplyOptions = {}): Promise<void> {
    await this.#connection.repeat(replyFrame(this, randomText(), body, options), options.signal);
  }
}

const LEASE_INTERVAL = 400;
/** What a frame of the library's own making counts for. */
const SMALL_FRAME = 256;

/** Follows a broadcast, a stream or a state queue. One loop may read it at a time, and leaving that closes it. */
export class Subscriber extends Subscription<SubscriberEvent> {
  readonly #queue: string;
  readonly #options: ListenOptions;
  readonly #liveListeners = new Listeners<boolean>();
  #mode: Frame["mode"];
  #cursor = "";
  /** The frames that the application has yet to finish, and their size. */
  #frames: Frame[] = [];
  #bytes = 0;
  /** How many events of the first frame have been yielded. */
  #yielded = 0;
  /** The application is in the middle of an event. */
  #busy = false;
  /** It becomes true only between events. So no lease is asked for while the application has an event of an earlier link. */
  #caughtUp = false;
  #toldLive = false;
  readonly #lease?: Lease;
  #leaseTimer?: ReturnType<typeof setInterval>;

  /** @internal */
  constructor(connection: Connection, queue: string, options: ListenOptions) {
    super(connection);
    checkIntegers({ bufferBytes: options.bufferBytes });
    if (options.from instanceof Date && Number.isNaN(options.from.getTime())) throw invalid("from is not a valid date");
    this.#queue = queue;
    this.#options = { ...options };
    if (options.onLive) this.#liveListeners.add(options.onLive);
    if (options.coherent) this.#lease = new Lease();
  }

  /** Whether the loop is up to date. A coherent subscriber has then applied every message for which a writer's wait has returned. */
  get live(): boolean {
    return this.#caughtUp && (this.#lease?.held ?? true);
  }

  /** The place after all that the loop has been given. It also advances through what the filter leaves out. It is empty for a broadcast. */
  get cursor(): string {
    return this.#cursor;
  }

  /** The queue's mode, once the subscriber is ready. */
  get mode(): "broadcast" | "stream" | "state" | undefined {
    return this.#mode;
  }

  /** @internal */
  protected request(): Request {
    const { topic, filter, coherent, whole, snapshot, from = snapshot ? "oldest" : undefined } = this.#options;
    const start = from instanceof Date ? from.toISOString() : from?.toString();
    return { op: "listen", queue: this.#queue, topic, filter, coherent, whole, paced: true, from: this.#cursor || start };
  }

  /** @internal */
  protected receive(frame: Frame): void {
    if (frame.op === "ok") {
      this.#opened(frame);
    } else if (frame.op === "lease") {
      // A lapse is told even if no timer has run during it.
      this.#tellLive();
      this.#lease?.grant(frame);
    } else if (frame.op === "messages" || frame.op === "gap" || frame.op === "live") {
      this.#enqueue(frame);
    }
    this.#advance();
  }

  /** @internal */
  protected take(): SubscriberEvent | undefined {
    this.#busy = false;
    this.#advance();
    const frame = this.#frames[0];
    if (!frame || this.finished) return undefined;
    const wire = frame.messages?.[this.#yielded];
    this.#yielded++;
    this.#busy = true;
    this.#cursor = (wire ?? frame).cursor ?? this.#cursor;
    if (wire) return new SubscriberEvent(wire, this.connection);
    return new SubscriberEvent({ body: new Uint8Array() }, this.connection, { reason: textOf(frame.reason), live: frame.live ?? false });
  }

  /** @internal */
  protected reset(): void {
    clearInterval(this.#leaseTimer);
    this.#fallBehind();
    // What waits of a broadcast cannot be had again, so it stays.
    if (this.#mode !== "broadcast" || this.finished) this.#dropFrames();
    else if (this.#frames.at(-1)?.live !== false) this.#enqueueGap("the connection to the server was lost", false);
    this.#tellLive();
  }

  /** @internal */
  protected awaitsStop(): boolean {
    return false;
  }

  #opened({ mode, cursor = "" }: Frame): void {
    if (this.#mode === "broadcast") this.#enqueueGap("the connection to the server is back", true);
    this.#mode = mode;
    this.#cursor ||= cursor;
    if (this.#lease) this.#leaseTimer = setInterval(() => this.#askForLease(), LEASE_INTERVAL);
  }

  #enqueue(frame: Frame): void {
    if (this.#mode === "broadcast" && this.#bytes > (this.#options.bufferBytes ?? 32 << 20)) {
      this.#dropFrames();
      this.#enqueueGap("the subscriber was too slow", true);
    }
    if (frame.op === "gap" || frame.live === false) this.#fallBehind();
    // A later `live` says all that the one before it did, so they cannot pile up.
    const replaced = frame.op === "live" && this.#frames.at(-1)?.op === "live" ? this.#frames.pop() : undefined;
    frame.cursor ??= replaced?.cursor;
    this.#frames.push(frame);
    this.#bytes += frame.size - (replaced?.size ?? 0);
  }

  #enqueueGap(reason: string, live: boolean): void {
    this.#enqueue({ op: "gap", size: SMALL_FRAME, reason, live });
  }

  #dropFrames(): void {
    this.#frames = [];
    this.#bytes = 0;
    this.#yielded = 0;
  }

  /** The subscriber stops being live at once, and no frame that already waits can undo that. */
  #fallBehind(): void {
    this.#caughtUp = false;
    this.#lease?.giveUp();
    for (const frame of this.#frames) frame.outdated = true;
  }

  /** Passes the frames that have no more events for the application, unless that is in the middle of one. */
  #advance(): void {
    while (!this.#busy) {
      const frame = this.#frames[0];
      if (!frame || this.#yielded < (frame.op === "gap" ? 1 : (frame.messages?.length ?? 0))) break;
      this.#frames.shift();
      this.#bytes -= frame.size;
      this.#yielded = 0;
      this.#pass(frame);
    }
    this.#tellLive();
  }

  #pass(frame: Frame): void {
    this.#cursor = frame.cursor ?? this.#cursor;
    if (frame.seq !== undefined) this.link?.send({ op: "applied", id: this.id, seq: frame.seq });
    // After a gap in a stream or in state, the subscriber has to catch up first.
    const saysLive = frame.live && !frame.outdated && (frame.op === "live" || this.#mode === "broadcast");
    if (!saysLive || this.#caughtUp) return;
    this.#caughtUp = true;
    this.#askForLease();
    if (this.#options.snapshot) this.finish();
  }

  #askForLease(): void {
    this.#tellLive();
    if (this.#lease && this.#caughtUp) this.link?.send({ op: "lease", id: this.id, asked: this.#lease.ask() });
  }

  #tellLive(): void {
    if (this.live === this.#toldLive) return;
    this.#toldLive = !this.#toldLive;
    this.#liveListeners.tell(this.#toldLive);
  }
}
