import type { Frame } from "./frames.js";

/** How many requests are remembered. The answer to an older one would have run out. */
const MAX_REQUESTS = 8;

/** The time for which a coherent subscriber may be live. It is measured on two clocks, since the monotonic one stops while a device sleeps. */
export class Lease {
  #lastRequest = 0;
  readonly #requests = new Map<number, { monotonic: number; wall: number }>();
  #until = { monotonic: 0, wall: 0 };

  get held(): boolean {
    return performance.now() < this.#until.monotonic && Date.now() < this.#until.wall;
  }

  /** Notes that a request is sent now, and returns its number. */
  ask(): number {
    this.#requests.set(++this.#lastRequest, { monotonic: performance.now(), wall: Date.now() });
    this.#requests.delete(this.#lastRequest - MAX_REQUESTS);
    return this.#lastRequest;
  }

  grant({ asked = 0, ms = 0 }: Frame): void {
    const sent = this.#requests.get(asked);
    if (sent) this.#until = { monotonic: sent.monotonic + ms, wall: sent.wall + ms };
  }

  giveUp(): void {
    this.#requests.clear();
    this.#until = { monotonic: 0, wall: 0 };
  }
}
