import { backoff, within } from "./async.js";
import { describe, RamifyError, unreachable } from "./errors.js";

/** A token, or a function that gets a new one. */
export type TokenSource = string | (() => string | Promise<string>);

/** How long the application's function may take. */
const FETCH_PATIENCE = 10_000;
/** So many new tokens in a row may be refused before the client ends. */
const MAX_REFUSALS = 3;
const JWT = /^[\w-]+\.[\w-]+\.[\w-]*$/;

/** Says why something is not a token. It never quotes it, since it may hold a secret. */
function faultOf(given: unknown): string {
  if (!given) return "no token was given: make one with `ramify invite`";
  if (given instanceof Promise) return "the token is a promise: await it, or give the function that returns it";
  if (typeof given !== "string") return `a token must be a string, and this is of type ${typeof given}`;
  if (given.trim().startsWith("@")) return "only the command line reads a token from @FILE: read the file, and give its text";
  return "the token is malformed: give the whole line that `ramify invite` printed, or another JWT";
}

/** Keeps a client's token, and knows when it needs another. */
export class Tokens {
  readonly #source: TokenSource;
  #token?: string;
  /** By the wall clock, which goes on while a device sleeps. */
  #renewAt = Infinity;
  #renewals = 0;
  #refusals = 0;

  constructor(source: TokenSource) {
    this.#source = source;
  }

  get renewable(): boolean {
    return typeof this.#source === "function";
  }

  get due(): boolean {
    return this.renewable && Date.now() >= this.#renewAt;
  }

  /** Returns the token to connect with. One that is due still serves if no other can be had. */
  async current(): Promise<string> {
    const old = this.#token;
    if (old === undefined) return this.fetch();
    return this.due ? this.fetch().catch(() => old) : old;
  }

  /** Gets a new token. Unless a server then accepts it, the next is due after a pause. */
  async fetch(): Promise<string> {
    this.#renewAt = Date.now() + backoff(++this.#renewals);
    const source = this.#source;
    let text: unknown = source;
    try {
      if (typeof source === "function") text = await within(Promise.resolve(source()), FETCH_PATIENCE, () => new Error("it took too long"));
    } catch (error) {
      throw error instanceof RamifyError ? error : unreachable(`the token function failed: ${describe(error)}`, error);
    }
    // A founder's token is followed by ~ and the cluster's key, which must never be sent.
    const token = typeof text === "string" ? text.trim().replace(/^bearer\s+/i, "").replace(/~.*/s, "") : "";
    if (!JWT.test(token)) {
      // A backend that is down may answer with an error page.
      if (typeof source === "function") throw unreachable(`the token function returned something that is not a token: ${faultOf(text)}`);
      throw new RamifyError("unauthorized", faultOf(text));
    }
    this.#token = token;
    return token;
  }

  accepted(expiresIn = Infinity): void {
    this.#renewAt = Date.now() + Math.max(expiresIn / 2, 250);
    this.#renewals = 0;
    this.#refusals = 0;
  }

  /** Makes a new token due at once. */
  ended(): void {
    this.#renewAt = 0;
    this.#renewals = 0;
  }

  /** Forgets the token, and reports whether another is worth trying. */
  refused(): boolean {
    this.#token = undefined;
    return this.renewable && ++this.#refusals <= MAX_REFUSALS;
  }
}
