import { abortable, Deferred, ignore, Listeners } from "./async.js";
import type { Connection } from "./connection.js";
import { describe, RamifyError, unreachable } from "./errors.js";
import { Subscriber, type ListenOptions, type SubscriberEvent } from "./subscriber.js";

/** What tables and caches share: a subscriber whose loop runs by itself. */
export abstract class Follower {
  /** @internal */
  protected readonly subscriber: Subscriber;
  readonly #liveListeners = new Listeners<boolean>();
  readonly #firstLive = new Deferred();
  readonly #ended = new Deferred<RamifyError>();
  #error?: RamifyError;

  /** @internal */
  constructor(connection: Connection, queue: string, options: ListenOptions) {
    if (options.onLive) this.onLive(options.onLive);
    const onLive = (live: boolean) => {
      this.liveChanged(live);
      if (live) this.#firstLive.resolve();
      this.#liveListeners.tell(live);
    };
    this.subscriber = new Subscriber(connection, queue, { ...options, onLive });
  }

  /** @internal */
  protected abstract apply(event: SubscriberEvent): void;
  /** @internal */
  protected abstract liveChanged(live: boolean): void;

  /** Whether it is up to date. */
  get live(): boolean {
    return this.subscriber.live;
  }

  /** Undefined until it has ended for good. Then it is `closed`, or a refusal such as `not_found` for a queue that was removed. */
  get error(): RamifyError | undefined {
    return this.#error;
  }

  /** Resolves with `error` when it has ended. It never fails. */
  get closed(): Promise<RamifyError> {
    return this.#ended.promise;
  }

  /** Tells the listener each change of `live`. Returns a function that removes it. */
  onLive(listener: (live: boolean) => void): () => void {
    return this.#liveListeners.add(listener);
  }

  /** Stops following the queue. Writers stop waiting for it at once. */
  async close(): Promise<void> {
    await this.subscriber.close();
    await this.closed;
  }

  /** Starts to follow, and waits until it is first live. @internal */
  async start(modes: string[], signal?: AbortSignal): Promise<this> {
    void this.#run(this.subscriber.start(), modes);
    try {
      await abortable(this.#firstLive.promise, signal, (reason) => unreachable(`the queue has not been read yet: ${describe(reason)}`, reason));
    } catch (error) {
      await this.close();
      throw error;
    }
    return this;
  }

  async #run(subscriber: Subscriber, modes: string[]): Promise<void> {
    try {
      await subscriber.ready;
      const mode = subscriber.mode ?? "";
      if (!modes.includes(mode)) throw new RamifyError("wrong_mode", `the queue's mode is ${mode}, and this needs ${modes.join(" or ")}`);
      for await (const event of subscriber) this.apply(event);
    } catch (error) {
      this.#error = error as RamifyError;
    }
    this.#error ??= new RamifyError("closed", "the table or cache is closed");
    subscriber.close().catch(ignore);
    this.#firstLive.reject(this.#error);
    this.#ended.resolve(this.#error);
  }
}
