// Small tools for waiting. None leaves a timer or a listener behind.

export const ignore = () => undefined;

/** A promise that is settled from outside. Nobody has to wait for it, even if it fails. */
export class Deferred<T = void> {
  resolve!: (value: T) => void;
  reject!: (error: unknown) => void;
  readonly promise = new Promise<T>((resolve, reject) => {
    this.resolve = resolve;
    this.reject = reject;
  });

  constructor() {
    this.promise.catch(ignore);
  }
}

/** A condition variable: `wait` resolves at the next `notify`. */
export class Condition {
  #next?: Deferred;

  wait(): Promise<void> {
    this.#next ??= new Deferred();
    return this.#next.promise;
  }

  notify(): void {
    this.#next?.resolve();
    this.#next = undefined;
  }
}

/** The application's callbacks. What one throws is an uncaught exception, as in any event listener, and disturbs nothing here. */
export class Listeners<T> {
  readonly #all = new Set<(value: T) => void>();

  add(listener: (value: T) => void): () => void {
    this.#all.add(listener);
    return () => void this.#all.delete(listener);
  }

  tell(value: T): void {
    for (const listener of [...this.#all]) {
      try {
        listener(value);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
  }
}

// Each signal gets one listener, however many calls share it: Node warns of a leak from the eleventh.
const abortListeners = new WeakMap<AbortSignal, Listeners<unknown>>();

/** Calls `listener` when the signal aborts, at once if it has. Returns a function that cancels this. */
export function onAbort(signal: AbortSignal | undefined, listener: (reason: unknown) => void): () => void {
  if (signal?.aborted) listener(signal.reason);
  if (!signal || signal.aborted) return ignore;
  const known = abortListeners.get(signal);
  if (known) return known.add(listener);
  const listeners = new Listeners<unknown>();
  abortListeners.set(signal, listeners);
  signal.addEventListener("abort", () => listeners.tell(signal.reason));
  return listeners.add(listener);
}

/** Waits for a promise, or fails with `failure` when the signal aborts. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined, failure: (reason: unknown) => Error): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const cancel = onAbort(signal, (reason) => reject(failure(reason)));
    promise.then(resolve, reject).finally(cancel);
  });
}

/** Waits for a promise, or fails with `failure` after `ms`. */
export function within<T>(promise: Promise<T>, ms: number, failure: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(failure()), ms);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** The pause after so many failures in a row. It doubles up to 5 s, and is random so that a crowd does not return at once. */
export const backoff = (failures: number) => Math.min(100 * 2 ** failures, 5000) * (0.25 + 0.75 * Math.random());

/** Lets the event loop handle timers and sockets. It uses no timer, since browsers slow those down in a hidden tab. */
export function breathe(): Promise<void> {
  return new Promise((resolve) => {
    if (typeof setImmediate === "function") {
      // Only the second is sure to come after Node has polled for input.
      setImmediate(() => setImmediate(resolve));
      return;
    }
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}
