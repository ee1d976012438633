import type { Client } from "./client.js";
import type { Connection } from "./connection.js";
import { checkIntegers, invalid } from "./errors.js";
import { Follower } from "./follower.js";
import { utf8Encoder } from "./frames.js";
import type { Abortable } from "./message.js";
import { checkOptions } from "./options.js";
import type { SubscriberEvent } from "./subscriber.js";

export interface CacheOptions extends Abortable {
  /** How many values are kept. The least recently used makes room. 10,000 by default. */
  maxEntries?: number;
  /** Drops a value so many ms after it was loaded. It bounds the harm of a writer that dies before it invalidates. */
  maxAge?: number;
}

/** Fetches the present value of a key. It must see all that was written before it was called, so it may not read a replica that lags. */
export type Loader<V> = (key: string) => V | Promise<V>;

/** Keeps an invalidation in a state queue apart from the entries that users have put. */
const INVALIDATION_TOPIC = "ramify.invalidate";
/** No message can invalidate a longer key. */
const MAX_KEY_BYTES = 1024;
/** Half of a surrogate pair, or a byte order mark at the start, may not come back in an invalidation as it was sent. */
const MISSPELT = /\p{Surrogate}|^\ufeff/u;
/** A load that has taken so long may be hung, so the next `get` starts another. */
const OVERDUE_AFTER = 10_000;

/**
 * Keeps values that are loaded from elsewhere, and never serves one whose invalidation has returned.
 * A message drops the value of its key. A message without a key, or a gap, drops all. While the cache is not live, every `get` loads.
 */
export class Cache<V> extends Follower {
  readonly #client: Client;
  readonly #queue: string;
  readonly #load: Loader<V>;
  readonly #maxEntries: number;
  readonly #maxAge: number;
  /** The least recently used is first. */
  readonly #values = new Map<string, { value: V; expires: number }>();
  /** The loads under way that a `get` may join, and whose results are kept. */
  readonly #loads = new Map<string, { result: Promise<V>; began: number }>();

  /** @internal */
  constructor(client: Client, connection: Connection, queue: string, load: Loader<V>, { maxEntries = 0, maxAge = 0 }: CacheOptions) {
    super(connection, queue, { from: "now", coherent: true, whole: true });
    checkIntegers({ maxEntries, maxAge });
    if (typeof load !== "function" || maxEntries < 0 || maxAge < 0) throw invalid("a cache needs a function that loads, and its limits may not be negative");
    this.#client = client;
    this.#queue = queue;
    this.#load = load;
    this.#maxEntries = maxEntries || 10_000;
    this.#maxAge = maxAge || Infinity;
    void this.closed.then(() => this.#drop(""));
  }

  get size(): number {
    return this.#values.size;
  }

  /** Returns a key's value, and loads it if the cache lacks it. Callers that wait together share one load. An error is passed on, and not kept. */
  async get(key: string): Promise<V> {
    checkKey(key);
    if (!this.live || !canBeInvalidated(key)) return this.#load(key);
    const kept = this.#values.get(key);
    this.#values.delete(key);
    if (kept && Date.now() < kept.expires) {
      this.#values.set(key, kept);
      return kept.value;
    }
    const shared = this.#loads.get(key);
    return shared && performance.now() - shared.began < OVERDUE_AFTER ? shared.result : this.#loadAndKeep(key);
  }

  /**
   * Drops a key's value from every cache of the queue, or all values if the key is "". It resolves when no cache anywhere
   * can serve the old value. After an error others may still serve it, and it is safe to call again.
   */
  async invalidate(key: string, options: Abortable = {}): Promise<void> {
    checkOptions("invalidate", options);
    checkKey(key);
    this.#drop(key);
    if (this.error) throw this.error;
    const deletion = this.subscriber.mode === "state" && { topic: INVALIDATION_TOPIC, delete: true };
    await this.#client.put(this.#queue, "", { key, ...deletion, waitApplied: true, signal: options.signal });
  }

  /** A gap has no key. @internal */
  protected apply({ key }: SubscriberEvent): void {
    this.#drop(key);
  }

  /** @internal */
  protected liveChanged(live: boolean): void {
    if (!live) this.#loads.clear();
  }

  async #loadAndKeep(key: string): Promise<V> {
    const load = { result: Promise.resolve(key).then(this.#load), began: performance.now() };
    this.#loads.set(key, load);
    try {
      const value = await load.result;
      if (this.#loads.get(key) === load && this.live) this.#keep(key, value);
      return value;
    } finally {
      if (this.#loads.get(key) === load) this.#loads.delete(key);
    }
  }

  #keep(key: string, value: V): void {
    this.#values.set(key, { value, expires: Date.now() + this.#maxAge });
    if (this.#values.size <= this.#maxEntries) return;
    const [oldest = ""] = this.#values.keys();
    this.#values.delete(oldest);
  }

  #drop(key: string): void {
    for (const map of [this.#values, this.#loads]) {
      if (key === "") map.clear();
      else map.delete(key);
    }
  }
}

function canBeInvalidated(key: string): boolean {
  return !MISSPELT.test(key) && (key.length <= MAX_KEY_BYTES / 3 || utf8Encoder.encode(key).length <= MAX_KEY_BYTES);
}

/** The number 7 would be a key that the invalidation of "7" never drops. */
function checkKey(key: unknown): void {
  if (typeof key !== "string") throw invalid(`a cache's key must be a string, and this is of type ${typeof key}`);
}
