import { backoff, Condition, Deferred, ignore, Listeners, onAbort, within } from "./async.js";
import { checkIntegers, describe, invalid, RamifyError, unknown, unreachable } from "./errors.js";
import type { Request } from "./frames.js";
import { ForeignCluster, Link } from "./link.js";
import type { Platform, Target } from "./platform.js";
import { targetsOf } from "./targets.js";
import { Tokens, type TokenSource } from "./tokens.js";

export interface ConnectOptions {
  /** A function is called again before its token expires, and when that is refused. If it fails, it is retried. */
  token: TokenSource;
  /** The only nodes or proxies to use, as `host:port`, in this order of preference. Without it they are those of the token. Only in Node. */
  servers?: string | readonly string[];
  /** One or more HTTP listeners or load balancers, in place of `servers`. A browser and an end user's token need it. */
  url?: string | URL | readonly (string | URL)[];
  /** The silence, in ms, after which the client gives a server up, and the server this client's deliveries. From 500 to 60,000; 5,000 by default. */
  timeout?: number;
  /** How much may wait for a receipt, for each queue. A put beyond it is refused with `limit`. 256 MiB by default. */
  bufferBytes?: number;
  /** Ends the first attempt to connect. It has no effect afterwards. */
  signal?: AbortSignal;
}

/** Something that outlives links: a producer, a subscription, or a call that may be repeated. @internal */
export interface Session {
  attach(link: Link): void;
  detach?(): void;
  /** Called a few times in each timeout. */
  tick?(): void;
  /** Finishes the work that is under way, since the client is closing. */
  close(): Promise<void>;
  /** Gives up at once, since the client has ended. */
  end(reason: RamifyError): void;
}

const DIAL_PATIENCE = 10_000;
/** How long a close waits for puts and verdicts to be committed. @internal */
export const CLOSE_PATIENCE = 10_000;
/** How long a put or a reply is sent again. The cluster remembers a producer for no longer. @internal */
export const RESEND_PATIENCE = 600_000;
/** A link that lasts so long starts the backoff afresh. */
const STABLE_AFTER = 2000;

/** Keeps one link open, to any server, and attaches the sessions to each new one. @internal */
export class Connection {
  /** The link, while it has been welcomed. */
  link?: Link;
  outage?: RamifyError;
  /** Why nothing new may start: the client is closing, or has ended. */
  error?: RamifyError;
  readonly sessions = new Set<Session>();
  readonly listeners = new Listeners<boolean>();
  readonly opened = new Deferred();
  readonly ended = new Deferred<RamifyError>();

  readonly #platform: Platform;
  readonly #options: ConnectOptions;
  readonly #timeout: number;
  readonly #tokens: Tokens;
  /** The latest link, welcomed or not. */
  #attempt?: Link;
  #welcomedAt = Infinity;
  #learnt: string[] = [];
  #everOpened = false;
  #over = false;
  #renewing = false;
  readonly #pauseOver = new Condition();

  constructor(platform: Platform, options: ConnectOptions) {
    const { timeout = 5000, bufferBytes } = options;
    checkIntegers({ timeout, bufferBytes });
    if (timeout < 500 || timeout > 60_000) throw invalid(`a timeout of ${timeout} ms is out of range: choose from 500 to 60000`);
    this.#platform = platform;
    this.#options = options;
    this.#timeout = timeout;
    this.#tokens = new Tokens(options.token);

    const ticker = setInterval(() => this.#tick(), Math.min(timeout / 6, 500));
    const unwatch = platform.watchNetwork?.((online) => (online ? this.#pauseOver.notify() : this.#attempt?.fail("the device is offline")));
    const cancel = onAbort(options.signal, (reason) => this.#end(unreachable(`no connection was made: ${describe(this.outage ?? reason)}`, reason)));
    this.opened.promise.then(cancel, cancel);
    void this.ended.promise.then(() => {
      clearInterval(ticker);
      unwatch?.();
    });
    this.#stayConnected().catch((error: unknown) => this.#end(error instanceof RamifyError ? error : invalid(describe(error))));
  }

  add(session: Session): void {
    if (this.error) throw this.error;
    this.sessions.add(session);
    if (this.link) session.attach(this.link);
  }

  /** Makes a call that is safe to repeat, on each new link until it is answered. */
  async repeat(frame: Request, signal?: AbortSignal): Promise<void> {
    if (this.#over && this.error) throw this.error;
    const answer = new Deferred<unknown>();
    const deadline = Date.now() + RESEND_PATIENCE;
    let sent = false;
    let retryOn: Link | undefined;
    const giveUp = (reason: unknown) => answer.reject((sent ? unknown : unreachable)(`the ${frame.op} got no answer: ${describe(reason)}`, reason));
    const session: Session = {
      attach: (link) => {
        sent = true;
        link.call(frame).then(answer.resolve, (error: unknown) => {
          if (link.error || (error as RamifyError).kind !== "refused") retryOn = link;
          else answer.reject(error);
        });
      },
      tick: () => {
        if (Date.now() > deadline) giveUp("10 minutes have passed");
        else if (retryOn && retryOn === this.link) session.attach(retryOn);
        retryOn = undefined;
      },
      close: () => answer.promise.then(ignore),
      end: giveUp,
    };
    const cancel = onAbort(signal, giveUp);
    this.sessions.add(session);
    if (this.link && !signal?.aborted) session.attach(this.link);
    await answer.promise.finally(() => {
      cancel();
      this.sessions.delete(session);
    });
  }

  /** Lets the sessions finish, ends the connection, and throws if any could not. */
  async close(): Promise<void> {
    if (this.error) return;
    const closed = new RamifyError("closed", "the client is closed");
    this.error = closed;
    const finishing = Promise.allSettled([...this.sessions].map((session) => session.close()));
    try {
      const results = await within(finishing, CLOSE_PATIENCE, () => unknown("the client was closed before all its puts and verdicts were committed"));
      for (const result of results) if (result.status === "rejected") throw result.reason;
    } finally {
      this.#end(closed);
    }
  }

  #end(reason: RamifyError): void {
    if (this.#over) return;
    this.#over = true;
    this.error = reason;
    for (const session of [...this.sessions]) session.end(reason);
    this.#attempt?.end(reason);
    this.#pauseOver.notify();
    this.opened.reject(reason);
    this.ended.resolve(reason);
  }

  /** Visits the servers in turn, with a pause before each round. It throws what ends the client. */
  async #stayConnected(): Promise<void> {
    const deadline = this.#options.signal ? Infinity : performance.now() + DIAL_PATIENCE;
    let targets: Target[] = [];
    /** The failures since the last stable link. */
    let failures = 0;
    let onlyRefusals = true;
    for (let turn = 0; !this.#over; turn++) {
      let outage: RamifyError;
      this.#welcomedAt = Infinity;
      try {
        const token = await this.#tokens.current();
        targets = targetsOf(this.#platform, this.#options, token, this.#learnt);
        outage = await this.#visit(targets[turn % targets.length], token);
      } catch (error) {
        if (!(error instanceof RamifyError) || error.kind === "refused") throw error;
        outage = error;
        this.outage = error;
      }
      if (this.#isFinal(outage)) throw outage;
      failures = performance.now() - this.#welcomedAt > STABLE_AFTER ? 0 : failures + 1;
      const rounds = failures / Math.max(targets.length, 1);
      onlyRefusals &&= outage.code === "limit" || outage instanceof ForeignCluster;
      if (!this.#everOpened && rounds >= 1 && (onlyRefusals || performance.now() > deadline)) throw outage;
      if (Number.isInteger(rounds)) await this.#pause(backoff(rounds));
    }
  }

  #isFinal(outage: RamifyError): boolean {
    if (outage.code === "unauthorized") return !(outage instanceof ForeignCluster) && !this.#tokens.refused();
    return outage.kind === "refused" && outage.code !== "limit" && outage.code !== "too_slow";
  }

  /** Runs one link, and returns why it has ended. */
  #visit(target: Target | undefined, token: string): Promise<RamifyError> {
    if (this.#over || !target) return this.ended.promise;
    return new Promise((resolve) => {
      const link: Link = new Link(this.#platform, {
        target,
        token,
        timeout: this.#timeout,
        renews: this.#tokens.renewable,
        onTokenEnded: () => {
          this.#tokens.ended();
          this.#renewIfDue();
        },
        // A URL may be that of a load balancer.
        hasAlternative: () => !target.fingerprint || targetsOf(this.#platform, this.#options, token, this.#learnt).length > 1,
        onWelcome: (welcome) => {
          this.#welcomedAt = performance.now();
          if (welcome.servers?.length) this.#learnt = welcome.servers;
          this.#tokens.accepted(welcome.expires_in);
          this.#everOpened = true;
          this.opened.resolve();
          this.#use(link, undefined);
        },
        onEnd: (reason) => {
          this.#use(undefined, reason);
          resolve(reason);
        },
      });
      this.#attempt = link;
    });
  }

  #use(link: Link | undefined, outage: RamifyError | undefined): void {
    this.outage = outage;
    if (link === this.link) return;
    this.link = link;
    for (const session of [...this.sessions]) {
      if (link) session.attach(link);
      else session.detach?.();
    }
    this.listeners.tell(link !== undefined);
  }

  async #pause(ms: number): Promise<void> {
    if (this.#over) return;
    const timer = setTimeout(() => this.#pauseOver.notify(), ms);
    await this.#pauseOver.wait();
    clearTimeout(timer);
  }

  #tick(): void {
    this.#attempt?.tick();
    for (const session of [...this.sessions]) session.tick?.();
    this.#renewIfDue();
  }

  #renewIfDue(): void {
    if (this.link && this.#tokens.due && !this.#renewing) void this.#renew(this.link);
  }

  /** Gives the link a new token. After a failure the old one stays, and the next try is soon due. */
  async #renew(link: Link): Promise<void> {
    this.#renewing = true;
    try {
      const answer = await link.call({ op: "token", token: await this.#tokens.fetch() });
      this.#tokens.accepted(answer.expires_in);
    } catch (error) {
      if ((error as RamifyError).code === "conflict") link.fail("the new token is another user's, and needs a new connection");
    } finally {
      this.#renewing = false;
    }
  }
}
