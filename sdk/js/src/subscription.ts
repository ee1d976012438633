import { backoff, breathe, Condition, Deferred, ignore, onAbort, within } from "./async.js";
import { CLOSE_PATIENCE, type Connection } from "./connection.js";
import { RamifyError, unknown } from "./errors.js";
import { errorOf, type Frame, type Request } from "./frames.js";
import type { Link } from "./link.js";

/** How long a loop over waiting messages may keep the event loop from timers and sockets. */
const MAX_BUSY = 20;

/** What consumers and subscribers share: they are opened again on each new link, and are read with `for await`. */
export abstract class Subscription<T> implements AsyncIterable<T> {
  /** The link on which it is open or opening. @internal */
  protected link?: Link;
  /** Its ID on that link. @internal */
  protected id = 0;
  /** The server has accepted it on that link. @internal */
  protected open = false;
  /** It yields nothing more. @internal */
  protected finished = false;
  /** Notified whenever `take` may have something new, or `open` or `finished` has changed. @internal */
  protected readonly changed = new Condition();
  /** @internal */
  protected readonly connection: Connection;

  readonly #ready = new Deferred();
  /** What its loops throw. */
  #failure?: { reason: unknown };
  #closing?: Promise<void>;
  #closeCalled = false;
  #stopped?: Deferred;
  #retries = 0;
  #retryTimer?: ReturnType<typeof setTimeout>;
  #cancelAbort: () => void = ignore;
  #breathedAt = 0;

  /** @internal */
  constructor(connection: Connection) {
    this.connection = connection;
  }

  /** Returns the frame that opens it, from where it is now. @internal */
  protected abstract request(): Request;
  /** Handles one of its frames, from `ok` on. @internal */
  protected abstract receive(frame: Frame): void;
  /** Returns the next item, if there is one. The application has finished the last. @internal */
  protected abstract take(): T | undefined;
  /** Drops what belonged to the link that it no longer has. @internal */
  protected abstract reset(): void;
  /** Whether `close` has to wait for the server. @internal */
  protected abstract awaitsStop(): boolean;

  /** Resolves when the server has first accepted it, and fails if that refuses. A loop need not wait for it. */
  get ready(): Promise<void> {
    return this.#ready.promise;
  }

  /** Ends it and its loops. A consumer gives back what is unsettled at no cost, and waits up to 10 s for its verdicts to be committed. */
  close(): Promise<void> {
    this.#closeCalled = true;
    this.finish();
    this.#closing ??= this.stop();
    return this.#closing;
  }

  [Symbol.asyncIterator](): AsyncIterator<T, undefined> {
    return {
      next: () => this.#next(),
      return: async () => {
        await this.leave();
        return { done: true, value: undefined };
      },
    };
  }

  /** @internal */
  start(signal?: AbortSignal): this {
    this.connection.add(this);
    this.#cancelAbort = onAbort(signal, (reason) => {
      this.finish({ reason });
      this.windDown().catch(ignore);
    });
    return this;
  }

  /** @internal */
  attach(link: Link): void {
    if (this.finished || this.link) return;
    this.link = link;
    this.id = link.open(this.request(), (frame) => this.#handle(link, frame));
  }

  /** @internal */
  detach(): void {
    clearTimeout(this.#retryTimer);
    this.#stopped?.reject(unknown("the connection ended before the consumer's verdicts were confirmed"));
    this.link?.forget(this.id);
    this.link = undefined;
    this.open = false;
    this.reset();
    this.changed.notify();
  }

  /** @internal */
  end(reason: RamifyError): void {
    this.finish({ reason });
    this.#remove();
  }

  /** Waits until it is open on a link, and returns that. @internal */
  async whenOpen(): Promise<Link> {
    while (!this.finished) {
      if (this.open && this.link) return this.link;
      await this.changed.wait();
    }
    throw this.#failure ? this.#failure.reason : new RamifyError("closed", "the subscription is closed");
  }

  /** Ends its loops, with an error if there is a failure. @internal */
  protected finish(failure?: { reason: unknown }): void {
    if (this.finished) return;
    this.finished = true;
    this.#failure = failure;
    this.#ready.reject(failure ? failure.reason : new RamifyError("closed", "the subscription was closed before it had opened"));
    this.changed.notify();
  }

  /** Closes it, after the application has left a loop. @internal */
  protected leave(): Promise<void> {
    return this.close();
  }

  /** Closes it, after it has finished by itself or by its signal. @internal */
  protected windDown(): Promise<void> {
    this.#closing ??= this.stop();
    return this.#closing;
  }

  /** @internal */
  protected async stop(): Promise<void> {
    const link = this.link;
    try {
      if (link && this.awaitsStop()) this.#stopped = new Deferred();
      // A coherent subscriber must have given up its lease before the server hears of this.
      this.reset();
      link?.send({ op: "stop", id: this.id });
      if (this.#stopped) await within(this.#stopped.promise, CLOSE_PATIENCE, () => unknown("the consumer's verdicts were not confirmed in time"));
    } finally {
      this.#remove();
    }
  }

  #remove(): void {
    this.#cancelAbort();
    this.connection.sessions.delete(this);
    this.detach();
  }

  #handle(link: Link, frame: Frame): void {
    if (frame.op === "stopped") {
      this.#stopped?.resolve();
    } else if (frame.op === "error" && frame.code === "unavailable") {
      this.detach();
      if (!this.finished) this.#retryTimer = setTimeout(() => this.attach(link), backoff(++this.#retries));
    } else if (frame.op === "error") {
      this.end(errorOf(frame));
    } else if (!this.#stopped) {
      if (frame.op === "ok") {
        this.open = true;
        this.#retries = 0;
        this.#ready.resolve();
      }
      this.receive(frame);
      this.changed.notify();
    }
  }

  async #next(): Promise<IteratorResult<T, undefined>> {
    if (performance.now() - this.#breathedAt > MAX_BUSY) {
      await breathe();
      this.#breathedAt = performance.now();
    }
    for (;;) {
      const value = this.finished ? undefined : this.take();
      if (value) return { done: false, value };
      if (this.finished) break;
      await this.changed.wait();
    }
    if (this.#failure) throw this.#failure.reason;
    // Whoever has called close hears how that went.
    if (!this.#closeCalled) await this.windDown();
    return { done: true, value: undefined };
  }
}
