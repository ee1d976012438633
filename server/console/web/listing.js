import { Failure, asFailure } from "./api.js";

/** Changes can cancel out in the counts, so a list is also read again at this age, in milliseconds. */
const longestAge = 10_000;
/** A list that took longer than this to read then rests for four times as long, so that a costly filter does not keep a primary busy. */
const quick = 500;

/** A list of a queue's messages, which is read again whenever the counts that it stands under change.
 * @template Page */
export class Listing {
  /** @type {Page | undefined} */ page;
  /** @type {Failure | undefined} */ failure;
  #life;
  #read;
  #countsOf;
  /** The counts at which the page was read. */
  #counts = "";
  #readAt = 0;
  #restUntil = 0;
  #expired = false;
  /** @type {Promise<void> | undefined} */ #loading;

  /** @param {import("./api.js").Life} life @param {(queue: Queue) => Promise<Page>} read
   * @param {(queue: Queue) => unknown[]} countsOf gives all the figures that change when the list does. */
  constructor(life, read, countsOf) {
    this.#life = life;
    this.#read = read;
    this.#countsOf = (/** @type {Queue} */ queue) => JSON.stringify([queue.id, countsOf(queue)]);
  }

  /** Whether the page is older than these counts.
   * @param {Queue} queue */
  isBehind(queue) {
    return this.page !== undefined && this.#counts !== this.#countsOf(queue);
  }

  /** Has the next follow read the list, whatever the counts. */
  expire() {
    this.#expired = true;
  }

  /** Resolves when the list agrees with the counts, so that both can be shown at once. It does not wait for a slow one.
   * @param {Queue} queue */
  async follow(queue) {
    const now = performance.now();
    const outdated = this.#counts !== this.#countsOf(queue) || this.failure?.passing || now - this.#readAt > longestAge;
    if (this.#expired || (outdated && now >= this.#restUntil)) this.#loading ??= this.#load(queue);
    await Promise.race([this.#loading, new Promise((wake) => setTimeout(wake, quick))]);
  }

  /** @param {Queue} queue */
  async #load(queue) {
    const began = performance.now();
    this.#expired = false;
    const got = await this.#read(queue).catch(asFailure);
    this.#loading = undefined;
    this.#readAt = performance.now();
    const took = this.#readAt - began;
    this.#restUntil = took > quick ? this.#readAt + 4 * took : 0;
    this.failure = got instanceof Failure ? got : undefined;
    // A passing failure leaves the last page in place.
    if (!this.failure?.passing) {
      this.page = got instanceof Failure ? undefined : got;
      this.#counts = this.#countsOf(queue);
    }
    // The caller of follow gets its turn first, to take the new counts in.
    setTimeout(() => this.#life.signal.aborted || this.#life.redraw());
  }
}
