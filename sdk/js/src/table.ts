import { Listeners } from "./async.js";
import { invalid } from "./errors.js";
import { Follower } from "./follower.js";
import type { Abortable, Message } from "./message.js";
import type { ListenOptions, SubscriberEvent } from "./subscriber.js";

export type TableOptions = Pick<ListenOptions, "topic" | "filter" | "coherent" | "onLive"> & Abortable;

/** An entry that was added, replaced or deleted. */
export interface Change {
  topic: string;
  key: string;
  /** Undefined if the entry was deleted. */
  message: Message | undefined;
}

const nameOf = (topic: string, key: string) => `${topic.length} ${topic}${key}`;
const compare = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);

/**
 * A copy of a state queue's entries, which keeps itself up to date. While it is cut off, it keeps what it has and is not live.
 * After a gap it shows the old entries until the new ones are whole.
 */
export class Table extends Follower implements Iterable<Message> {
  #entries = new Map<string, Message>();
  /** Gathers the entries that will replace them, while a snapshot is under way. */
  #snapshot? = new Map<string, Message>();
  readonly #changeListeners = new Listeners<Change>();

  override get live(): boolean {
    return super.live && !this.#snapshot;
  }

  get size(): number {
    return this.#entries.size;
  }

  /**
   * Returns the newest message of the entry with exactly this topic and key. Give "" for the one that it lacks.
   * If a topic alone finds nothing, this searches the table, and throws `invalid` if that text is an entry's key.
   */
  get(topic: string, key?: string): Message | undefined {
    const found = this.#entries.get(nameOf(topic, key ?? ""));
    if (found || key !== undefined || topic === "") return found;
    for (const entry of this.#entries.values()) {
      if (entry.key === topic) throw invalid(`get takes a topic and then a key, and "${topic}" is a key: call get("${entry.topic}", "${topic}")`);
    }
    return undefined;
  }

  /** Returns the newest message of each entry, sorted by topic and then by key. */
  entries(): Message[] {
    return [...this.#entries.values()].sort((a, b) => compare(a.topic, b.topic) || compare(a.key, b.key));
  }

  [Symbol.iterator](): Iterator<Message> {
    return this.entries().values();
  }

  /** Tells the listener each change from now on, once the table shows it. Returns a function that removes it. */
  onChange(listener: (change: Change) => void): () => void {
    return this.#changeListeners.add(listener);
  }

  /** @internal */
  protected apply(event: SubscriberEvent): void {
    if (event.gap) {
      this.#snapshot = new Map();
      return;
    }
    const entries = this.#snapshot ?? this.#entries;
    const name = nameOf(event.topic, event.key);
    if (event.delete && !entries.delete(name)) return;
    // With a body of its own, an entry does not hold on to the whole frame in which it came.
    if (!event.delete) entries.set(name, Object.assign(event, { body: event.body.slice() }));
    if (!this.#snapshot) this.#tell(event, entries.get(name));
  }

  /** Shows a snapshot that is whole, and tells how it differs from the old entries. @internal */
  protected liveChanged(live: boolean): void {
    if (!live || !this.#snapshot) return;
    const old = this.#entries;
    this.#entries = this.#snapshot;
    this.#snapshot = undefined;
    for (const [name, message] of old) {
      if (!this.#entries.has(name)) this.#tell(message, undefined);
    }
    for (const [name, message] of this.#entries) {
      const before = old.get(name);
      if (before?.offset !== message.offset || before.time.getTime() !== message.time.getTime()) this.#tell(message, message);
    }
  }

  #tell({ topic, key }: Message, message: Message | undefined): void {
    this.#changeListeners.tell({ topic, key, message });
  }
}
