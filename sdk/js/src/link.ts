import { Deferred } from "./async.js";
import { describe, RamifyError, unknown, unreachable } from "./errors.js";
import { decode, encode, errorOf, type Frame, type Request } from "./frames.js";
import type { Platform, Socket, Target } from "./platform.js";

/** The least time that a server has to welcome a client. */
const MIN_DIAL_PATIENCE = 5000;
/** The time that a large frame may take to send, for each MiB. A ping waits behind it. */
const PATIENCE_PER_MIB = 4000;
// The server's limits on calls without an answer.
const MAX_CALLS = 1024;
const MAX_CALLS_OF_END_USER = 16;

export interface LinkOptions {
  target: Target;
  token: string;
  timeout: number;
  /** Whether the client can get a new token. If so, the server calls for one before it closes the link of one that has ended. */
  renews: boolean;
  onTokenEnded(): void;
  /** Whether a new connection may reach another server. */
  hasAlternative(): boolean;
  onWelcome(welcome: Frame): void;
  onEnd(reason: RamifyError): void;
}

/** One WebSocket to one server. It routes frames by their ID, and notices when the server is frozen or cut off. */
export class Link {
  welcome?: Frame;
  /** Why the link has ended, once it has. */
  error?: RamifyError;
  readonly #options: LinkOptions;
  readonly #socket: Socket;
  readonly #handlers = new Map<number, (frame: Frame) => void>();
  #lastId = 0;
  readonly #calls = new Set<Deferred<Frame>>();
  /** Starts each call that waits for others to be answered. */
  readonly #heldBack: (() => void)[] = [];
  /** The IDs that have had no frame yet. */
  readonly #unanswered = new Set<number>();

  #heardAt = performance.now();
  /** When the hello or the ping was sent after which nothing has come. */
  #askedAt? = performance.now();
  #overdue = false;
  #extraPatience = 0;
  #cutOffAt?: number;

  constructor(platform: Platform, options: LinkOptions) {
    this.#options = options;
    this.#socket = platform.open(options.target, {
      open: () => this.send({ op: "hello", token: options.token, timeout: options.timeout, renews: options.renews }),
      message: (bytes) => this.#receive(bytes),
      close: (reason, foreign) => (foreign ? this.end(new ForeignCluster("unauthorized", `${options.target.url}: ${reason}`)) : this.fail(reason)),
    });
  }

  /** The server names the cluster's nodes to all but end users. */
  get isEndUser(): boolean {
    return !this.welcome?.servers?.length;
  }

  get maxFrame(): number {
    return this.welcome?.max_frame ?? Infinity;
  }

  /** Sends a frame, unless it is too large for the server, and reports whether it did. */
  send(frame: Request): boolean {
    const bytes = encode(frame);
    if (bytes.length > this.maxFrame) return false;
    this.#extraPatience = Math.max(this.#extraPatience, (bytes.length >> 20) * PATIENCE_PER_MIB);
    if (!this.error) this.#socket.send(bytes);
    return true;
  }

  /** Sends a frame under a new ID, which it returns. The handler gets each frame with that ID until `forget`. */
  open(frame: Request, handler: (frame: Frame) => void): number {
    const id = ++this.#lastId;
    this.#handlers.set(id, handler);
    this.#unanswered.add(id);
    if (!this.send({ ...frame, id })) {
      const message = `the ${frame.op} is larger than the ${this.maxFrame} bytes that the server takes`;
      queueMicrotask(() => this.#route({ op: "error", size: 0, id, code: "too_large", message }));
    }
    return id;
  }

  forget(id: number): void {
    this.#handlers.delete(id);
    this.#unanswered.delete(id);
  }

  /** Sends a frame, and returns its answer. If the link ends first, the outcome is unknown. */
  call(frame: Request): Promise<Frame> {
    if (this.error) return Promise.reject(this.error);
    const answer = new Deferred<Frame>();
    const start = () => {
      const id = this.open(frame, (received) => {
        this.forget(id);
        this.#calls.delete(answer);
        this.#heldBack.shift()?.();
        if (received.op === "error") answer.reject(errorOf(received));
        else answer.resolve(received);
      });
    };
    this.#calls.add(answer);
    if (this.#calls.size <= (this.isEndUser ? MAX_CALLS_OF_END_USER : MAX_CALLS)) start();
    else this.#heldBack.push(start);
    return answer.promise;
  }

  /** Pings a silent server, and gives up one that does not answer. It is called a few times in each timeout, or far less often in a hidden tab. */
  tick(): void {
    const now = performance.now();
    const { timeout } = this.#options;
    const arriving = this.#socket.hasReceived?.();
    if (this.#askedAt === undefined) {
      const expectant = this.#unanswered.size > 0 || this.#cutOffAt !== undefined;
      if (now - this.#heardAt < (expectant ? timeout / 3 : (this.welcome?.ping ?? timeout))) return;
      this.#askedAt = now;
      this.send({ op: "ping" });
    } else if (arriving) {
      // The answer may be behind a large frame.
      this.#askedAt = now;
      this.#overdue = false;
    } else if (this.#overdue) {
      this.fail("the server does not answer");
    } else {
      // The verdict waits for the next tick. If it was this thread that stalled, the answer is read before then.
      this.#overdue = now - this.#askedAt > (this.welcome ? timeout + this.#extraPatience : Math.max(timeout, MIN_DIAL_PATIENCE));
    }
  }

  /** Ends the link for a reason that another attempt may not meet. */
  fail(reason: string): void {
    this.end(unreachable(`${this.#options.target.url}: ${reason}`));
  }

  end(reason: RamifyError): void {
    if (this.error) return;
    this.error = reason;
    this.#socket.close();
    for (const call of this.#calls) call.reject(unknown(`the connection ended before the answer came: ${reason.message}`, reason));
    this.#options.onEnd(reason);
  }

  #receive(bytes: Uint8Array): void {
    if (this.error) return;
    this.#heardAt = performance.now();
    this.#askedAt = undefined;
    this.#overdue = false;
    let frame: Frame;
    try {
      frame = decode(bytes);
    } catch (error) {
      this.fail(`the server sent a frame that cannot be read: ${describe(error)}`);
      return;
    }
    this.#route(frame);
  }

  #route(frame: Frame): void {
    if (frame.id) {
      if (frame.live === false) this.#cutOffAt ??= this.#heardAt;
      this.#unanswered.delete(frame.id);
      this.#handlers.get(frame.id)?.(frame);
    } else if (frame.op === "error") {
      this.end(errorOf(frame));
    } else if (frame.op === "welcome") {
      this.welcome = frame;
      this.#options.onWelcome(frame);
    } else if (frame.op === "renew") {
      this.#options.onTokenEnded();
    } else if (frame.op === "pong") {
      this.#extraPatience = 0;
      this.#cutOffAt = frame.ready ? undefined : (this.#cutOffAt ?? this.#heardAt);
      const cutOffFor = this.#heardAt - (this.#cutOffAt ?? this.#heardAt);
      if (cutOffFor > this.#options.timeout && this.#options.hasAlternative()) this.fail("the server is cut off from its cluster");
    }
  }
}

/** A refusal of the server by the client, which says nothing against the token. */
export class ForeignCluster extends RamifyError {}
