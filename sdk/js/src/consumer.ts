import { abortable, ignore, within } from "./async.js";
import { CLOSE_PATIENCE, type Connection } from "./connection.js";
import { Delivery, replyFrame, type ReplyOptions } from "./delivery.js";
import { checkIntegers, describe, invalid, unreachable, type RamifyError } from "./errors.js";
import type { Frame, Request, WireMessage } from "./frames.js";
import type { Abortable, Body } from "./message.js";
import { checkOptions } from "./options.js";
import { Subscription } from "./subscription.js";

export interface ConsumeOptions {
  /** Needed for a fan-out queue, where each app gets every message once. */
  app?: string;
  /** Set when the app is registered: what does not match is not kept for it. */
  appFilter?: string;
  /** A pattern. A message that no consumer matches waits. */
  topic?: string;
  /** An expression, which a message must match too. */
  filter?: string;
  /** Among the consumers that match, the highest gets everything, and equals share. */
  priority?: number;
  /** How many messages it may hold, prefetched or taken and unsettled. 1,000 by default. */
  window?: number;
  /** How many bytes it may hold. 8 MiB by default. */
  windowBytes?: number;
  /** The loop ends after so many messages. It also bounds the window. */
  limit?: number;
  /** Takes the app's dead letters in place of its messages. */
  dead?: boolean;
  /** Makes the loop throw the signal's reason. The consumer closes as soon as what was taken is settled. */
  signal?: AbortSignal;
}

const DEFAULT_WINDOW = 1000;

/** The options that `change` can set, by their names in frames. */
interface Settings {
  priority?: number;
  topic?: string;
  filter?: string;
  window?: number;
  window_bytes?: number;
  paused?: boolean;
}

/**
 * Takes the messages of a priority or fan-out queue. It prefetches from the start, so close or pause one that is not read.
 * Leaving its loop closes it, and releases what was taken and is unsettled, which costs an attempt.
 */
export class Consumer extends Subscription<Delivery> {
  readonly #fixed: Request;
  readonly #app: string;
  readonly #settings: Settings;
  #queue = "";
  #since?: string;
  /** How many more it may yield. */
  #remaining: number;
  #prefetched: { wire: WireMessage; timed?: boolean }[] = [];
  /** What the application has taken and not settled, by tag. */
  readonly #taken = new Map<number | undefined, Delivery>();
  #pathUp = false;
  /** The server may take the application to hang, until the next settle. */
  #suspected = false;
  #sentVerdicts = false;
  /** How many changes are unanswered. Nothing is yielded meanwhile. */
  #changing = 0;
  #lastChange: Promise<unknown> = Promise.resolve();
  #withdrawn = false;
  /** The acks of this turn of the event loop that share one confirmation. */
  #confirming?: { tags: unknown[]; answer: Promise<Frame> };
  readonly #confirmations = new Set<Promise<Frame>>();

  /** @internal */
  constructor(connection: Connection, source: { queue: string } | { secret: string }, options: ConsumeOptions) {
    super(connection);
    const { app, appFilter, dead, topic, filter, priority, window, windowBytes, limit = 0 } = options;
    checkIntegers({ priority, window, windowBytes, limit });
    if (limit < 0) throw invalid("a limit may not be negative");
    this.#fixed = { op: "consume", ...source, app, app_filter: appFilter, dead, prefetch: true };
    this.#settings = { topic, filter, priority, window, window_bytes: windowBytes };
    this.#app = app === undefined || app === "" ? "default" : app;
    this.#remaining = limit === 0 ? Infinity : limit;
  }

  /** Whether the path to the queue's primary is up. */
  get live(): boolean {
    return this.open && this.#pathUp;
  }

  /** The queue's full name, once the consumer is ready. */
  get queue(): string {
    return this.#queue;
  }

  /** Resolves when the primary knows. What was prefetched goes back at no cost, and what was taken stays yours. */
  async setPriority(priority: number, options?: Abortable): Promise<void> {
    checkIntegers({ priority });
    await this.#change({ priority }, options);
  }

  /** Replaces both the pattern and the expression, as `setPriority` does the priority. If they are refused, the old ones stay. */
  async setFilter(selection: Pick<ConsumeOptions, "topic" | "filter">, options?: Abortable): Promise<void> {
    checkOptions("setFilter", selection);
    const { topic = "", filter = "" } = selection;
    await this.#change({ topic, filter }, options);
  }

  /** Changes the window, and its bytes if they are given. A smaller one takes nothing back. */
  async setWindow(window: number, windowBytes = this.#settings.window_bytes, options?: Abortable): Promise<void> {
    checkIntegers({ window, windowBytes });
    await this.#change({ window, window_bytes: windowBytes }, options);
  }

  /** Makes the consumer count as absent. It resolves, and gives back what was prefetched, as `setPriority` does. */
  pause(options?: Abortable): Promise<void> {
    return this.#change({ paused: true }, options);
  }

  resume(options?: Abortable): Promise<void> {
    return this.#change({ paused: false }, options);
  }

  /** @internal */
  settle(delivery: Delivery, verdict: "ack" | "release" | "reject" | "return", details?: object): void {
    if (!this.#letGo(delivery)) return;
    this.#sendSettle({ [verdict]: [delivery.wire.tag], ...details });
    this.#closeIfIdle();
  }

  /** Acks, waits for the commit, and reports whether the delivery was still held. @internal */
  async ackAndConfirm(delivery: Delivery): Promise<boolean> {
    const link = this.link;
    if (!link || !this.#letGo(delivery)) return false;
    if (!this.#confirming) {
      const tags: unknown[] = [];
      const consumer = this.id;
      const answer = Promise.resolve().then(() => {
        this.#confirming = undefined;
        return link.call({ op: "settle", consumer, ack: tags });
      });
      this.#confirming = { tags, answer };
      this.#confirmations.add(answer);
      void answer.catch(ignore).then(() => this.#confirmations.delete(answer));
    }
    const { tags, answer } = this.#confirming;
    tags.push(delivery.wire.tag);
    this.#closeIfIdle();
    return !(await answer).not_held?.includes(delivery.wire.tag ?? 0);
  }

  /** @internal */
  extend(delivery: Delivery): boolean {
    const held = this.#taken.get(delivery.wire.tag) === delivery;
    if (held) this.#sendSettle({ extend: [delivery.wire.tag] });
    return held;
  }

  /** Any worker that gets the request again makes the same mark. @internal */
  reply(request: Delivery, nth: number, body: Body, options: ReplyOptions): Promise<void> {
    return this.connection.repeat(replyFrame(request, `${this.#queue}/${this.#app}#${nth}`, body, options), options.signal);
  }

  /** @internal */
  protected request(): Request {
    const window = Math.min(this.#settings.window ?? DEFAULT_WINDOW, this.#remaining);
    return { ...this.#fixed, ...this.#settings, window, since: this.#since };
  }

  /** @internal */
  protected receive(frame: Frame): void {
    if (frame.op === "ok") {
      this.#queue = frame.queue ?? "";
      this.#since = frame.since;
      this.#pathUp = true;
    } else if (frame.op === "deliveries") {
      for (const wire of frame.messages ?? []) this.#prefetched.push({ wire, timed: frame.timed });
    } else if (frame.op === "live") {
      this.#pathUp = frame.live ?? false;
    } else if (frame.op === "lost") {
      const tags = new Set<number | undefined>(frame.tags);
      this.#prefetched = this.#prefetched.filter(({ wire }) => !tags.has(wire.tag));
      this.#lose(tags);
      this.#suspected = true;
    }
  }

  /** @internal */
  protected take(): Delivery | undefined {
    if (this.#suspected) this.#sendSettle({});
    const next = this.#changing > 0 || this.#settings.paused ? undefined : this.#prefetched.shift();
    if (!next) return undefined;
    const delivery = new Delivery(next.wire, this);
    this.#taken.set(next.wire.tag, delivery);
    if (next.timed) this.extend(delivery);
    this.#remaining--;
    if (this.#remaining === 0) {
      this.finish();
      this.windDown().catch(ignore);
    }
    return delivery;
  }

  /** @internal */
  protected reset(): void {
    this.#prefetched = [];
    this.#suspected = false;
    this.#sentVerdicts = false;
    this.#lose([...this.#taken.keys()]);
  }

  /** @internal */
  protected awaitsStop(): boolean {
    return this.open;
  }

  /** A loop is not told whether it was left by `break` or by an exception. A message that makes it throw must not come back for ever. @internal */
  protected override leave(): Promise<void> {
    for (const delivery of [...this.#taken.values()]) {
      this.settle(delivery, "release", { reason: "the consumer's loop was left before the message was settled" });
      delivery.lose();
    }
    return this.close();
  }

  /** @internal */
  protected override async windDown(): Promise<void> {
    if (this.#taken.size === 0) await super.windDown();
    else if (!this.#withdrawn) void this.#withdraw();
  }

  /** @internal */
  protected override async stop(): Promise<void> {
    const confirmations = [...this.#confirmations];
    // Their frames may still be held back, and must go before the stop.
    if (confirmations.length > 0) await within(Promise.allSettled(confirmations), CLOSE_PATIENCE, () => new Error()).catch(ignore);
    const mattered = this.#sentVerdicts;
    await super.stop().catch((error: unknown) => {
      if (mattered) throw error;
    });
  }

  #letGo(delivery: Delivery): boolean {
    if (this.#taken.get(delivery.wire.tag) !== delivery) return false;
    this.#taken.delete(delivery.wire.tag);
    this.#sentVerdicts = true;
    return true;
  }

  #lose(tags: Iterable<number | undefined>): void {
    for (const tag of tags) {
      this.#taken.get(tag)?.lose();
      this.#taken.delete(tag);
    }
    this.#closeIfIdle();
  }

  /** After its limit or its signal, a consumer stays only for the verdicts that are to come. */
  #closeIfIdle(): void {
    if (this.finished && this.#taken.size === 0) queueMicrotask(() => void this.windDown().catch(ignore));
  }

  /** Gives back what was prefetched, while the consumer stays for its verdicts. It pauses first, or the same messages would come again. */
  async #withdraw(): Promise<void> {
    this.#withdrawn = true;
    while (this.link && this.#taken.size > 0) {
      try {
        await this.link.call({ op: "change", consumer: this.id, paused: true });
        this.#returnPrefetched();
        return;
      } catch (error) {
        // After a refusal they go back when the consumer closes.
        if ((error as RamifyError).kind === "refused") return;
      }
    }
  }

  #sendSettle(lists: object): void {
    this.#suspected = false;
    this.link?.send({ op: "settle", consumer: this.id, ...lists });
  }

  #returnPrefetched(): void {
    const tags = this.#prefetched.splice(0).map(({ wire }) => wire.tag);
    if (tags.length > 0) this.#sendSettle({ return: tags });
  }

  /** Changes are made one at a time, and go on when their caller stops waiting. */
  async #change(settings: Settings, options: Abortable = {}): Promise<void> {
    checkOptions("a change of a consumer", options);
    // What comes before the answer to a resume is kept: if it were given back, later messages would overtake it.
    const reselects = !("window" in settings) && settings.paused !== false;
    if (reselects) this.#changing++;
    const done = this.#lastChange.then(async () => {
      try {
        await this.#askForChange(settings);
        Object.assign(this.#settings, settings);
        if (reselects) this.#returnPrefetched();
      } finally {
        if (reselects) this.#changing--;
        this.changed.notify();
      }
    });
    this.#lastChange = done.catch(ignore);
    await abortable(done, options.signal, (reason) => unreachable(`the change is not confirmed yet, and goes on: ${describe(reason)}`, reason));
  }

  async #askForChange(settings: Settings): Promise<void> {
    for (;;) {
      const link = await this.whenOpen();
      const consumer = this.id;
      try {
        await link.call({ op: "change", consumer, ...settings });
        return;
      } catch (error) {
        // After any other failure the server may or may not have the change, so it is asked again.
        if ((error as RamifyError).kind === "refused" && link === this.link && consumer === this.id) throw error;
      }
    }
  }
}
