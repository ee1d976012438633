import { Cache, type CacheOptions, type Loader } from "./cache.js";
import { Connection, type ConnectOptions } from "./connection.js";
import { Consumer, type ConsumeOptions } from "./consumer.js";
import { invalid, unknown, type RamifyError } from "./errors.js";
import { Inbox } from "./inbox.js";
import { toWire, type Abortable, type Body, type Message, type MessageFields } from "./message.js";
import { checkOptions } from "./options.js";
import type { Platform } from "./platform.js";
import { Producer, type PutOptions, type Receipt } from "./producer.js";
import { Subscriber, type ListenOptions } from "./subscriber.js";
import { Table, type TableOptions } from "./table.js";

export type RequestOptions = MessageFields & Abortable;

function checkQueue(queue: unknown): void {
  if (typeof queue !== "string" || queue === "") throw invalid('a queue is named by a string, such as "jobs" or "stream/news"');
}

/** One connection to a cluster, which is restored after any failure until `close`. A queue is made when it is first used. */
export class Client {
  readonly #connection: Connection;
  readonly #bufferBytes: number;
  readonly #producers = new Map<string, Producer>();
  #inbox?: Inbox;
  #closing?: Promise<void>;

  private constructor(connection: Connection, bufferBytes = 256 << 20) {
    this.#connection = connection;
    this.#bufferBytes = bufferBytes;
  }

  /** @internal */
  static async connect(platform: Platform, options: ConnectOptions): Promise<Client> {
    if (typeof options !== "object") throw invalid("connect takes an object, as in connect({ token })");
    checkOptions("connect", options);
    const connection = new Connection(platform, options);
    await connection.opened.promise;
    return new Client(connection, options.bufferBytes);
  }

  /** Whether the client has a server at the moment. */
  get connected(): boolean {
    return this.#connection.link !== undefined;
  }

  /** Why the client is not connected. It is undefined while it is. */
  get outage(): RamifyError | undefined {
    return this.#connection.outage;
  }

  /** Resolves when the client has ended for good: with `closed`, or a refusal such as `unauthorized`. It never fails. */
  get closed(): Promise<RamifyError> {
    return this.#connection.ended.promise;
  }

  /** Tells the listener each change of `connected`. Returns a function that removes it. */
  onConnected(listener: (connected: boolean) => void): () => void {
    return this.#connection.listeners.add(listener);
  }

  /**
   * Stores a message once, and returns its receipt. It waits through any failover, for up to 10 minutes.
   * Puts for one queue are stored in the order of their calls, and those that are made together share batches.
   */
  async put(queue: string, body: Body, options: PutOptions = {}): Promise<Receipt> {
    checkOptions("put", options);
    const message = toWire(body, options);
    return this.#producer(queue).put(message, options);
  }

  /** Takes the messages of a priority or fan-out queue. A refusal is thrown by the loop, and by `ready`. */
  consume(queue: string, options: ConsumeOptions = {}): Consumer {
    checkQueue(queue);
    checkOptions("consume", options);
    return new Consumer(this.#connection, { queue }, options).start(options.signal);
  }

  /** Follows a broadcast, a stream or a state queue. A refusal is thrown by the loop, and by `ready`. */
  listen(queue: string, options: ListenOptions = {}): Subscriber {
    checkQueue(queue);
    checkOptions("listen", options);
    return new Subscriber(this.#connection, queue, options).start(options.signal);
  }

  /** Puts a message, and returns the first reply. Only a reply or the signal ends the wait, so give one such as `AbortSignal.timeout(5000)`. */
  async request(queue: string, body: Body, options: RequestOptions = {}): Promise<Message> {
    for await (const reply of this.replies(queue, body, options)) return reply;
    throw unknown(`no reply came from ${queue}`);
  }

  /** Puts a message when the loop starts, and yields each reply. For a broadcast it ends after as many as there were subscribers. */
  async *replies(queue: string, body: Body, options: RequestOptions = {}): AsyncGenerator<Message, undefined> {
    checkOptions("request", options);
    const message = toWire(body, options);
    const { signal } = options;
    if (!this.#inbox || this.#inbox.ended) this.#inbox = new Inbox(this.#connection);
    yield* this.#inbox.replies(queue, (replyTo) => this.#producer(queue).put(message, { replyTo, signal }), signal);
  }

  /** Copies the matching entries of a state queue, and resolves when the copy is whole. */
  async table(queue: string, options: TableOptions = {}): Promise<Table> {
    checkQueue(queue);
    checkOptions("table", options);
    const { topic, filter, coherent, onLive, signal } = options;
    return new Table(this.#connection, queue, { topic, filter, coherent, onLive }).start(["state"], signal);
  }

  /** Makes an empty cache that a stream or a state queue invalidates, and resolves when it is live. */
  async cache<V>(queue: string, load: Loader<V>, options: CacheOptions = {}): Promise<Cache<V>> {
    checkQueue(queue);
    checkOptions("cache", options);
    return new Cache(this, this.#connection, queue, load, options).start(["stream", "state"], options.signal);
  }

  /** Closes all that the client has opened. It waits up to 10 s for puts and verdicts to be committed, and fails if any is not. */
  close(): Promise<void> {
    this.#closing ??= this.#connection.close();
    return this.#closing;
  }

  #producer(queue: string): Producer {
    if (this.#connection.error) throw this.#connection.error;
    let producer = this.#producers.get(queue);
    if (!producer) {
      checkQueue(queue);
      producer = new Producer(this.#connection, queue, this.#bufferBytes, () => this.#producers.delete(queue));
      this.#connection.add(producer);
      this.#producers.set(queue, producer);
    }
    return producer;
  }
}
