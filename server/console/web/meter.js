// The broker keeps counters and no history. What the charts show is gathered here, while the page is open.
import { sum } from "./format.js";
import { backlog, deadLetters } from "./queues.js";
import { countBehind, readersOf, serversOf } from "./readers.js";

/** How far back the samples go, in milliseconds. */
export const memory = 5 * 60_000;
/** Samples further apart than this have a hole between them. */
export const longestStep = 10_000;

/** @typedef {{time: number, value: number}[]} Series */
/** @typedef {{deliveries: number, bytes: number, dropped: number}} Flow */
/** A hop with what goes down its link each second. Its ID stays the same while it keeps its place.
 * @typedef {{id: string, hop: Hop, flow: Flow, children: Metered[]}} Metered */

/** @param {Series} series @param {number} time @param {number} value */
function record(series, time, value) {
  series.push({ time, value });
  while (series[0].time < time - memory) series.shift();
}

/** An old rate is none: the queue may have stopped since.
 * @param {Series} series */
export function latest(series) {
  const last = series.at(-1);
  return last && Date.now() - last.time < longestStep / 2 ? last.value : undefined;
}

export class Meter {
  /** @type {Series} */ stored = [];
  /** @type {Series} */ delivered = [];
  /** @type {Series} */ dropped = [];
  /** @type {Series} */ backlog = [];
  /** @type {Series} */ dead = [];
  /** @type {Series} */ consumers = [];
  /** @type {Series} */ behind = [];
  /** The groups of all the clients in the tree.
   * @type {Group[]} */ readers = [];
  /** @type {Queue | undefined} */ queue;
  /** @type {Metered | undefined} */ tree;
  #queueTime = 0;
  #treeTime = 0;
  /** @type {Map<string, Link>} */ #links = new Map();

  /** @param {string} name */
  constructor(name) {
    this.name = name;
  }

  /** @param {Queue} queue @param {number} now is when it was read. */
  addQueue(queue, now) {
    const step = now - this.#queueTime;
    if (this.queue?.id === queue.id && step > 0 && step < longestStep) {
      record(this.stored, now, (Math.max(queue.next_offset - this.queue.next_offset, 0) * 1000) / step);
    }
    record(this.backlog, now, backlog(queue));
    record(this.dead, now, deadLetters(queue));
    record(this.consumers, now, queue.consumers);
    [this.queue, this.#queueTime] = [queue, now];
  }

  /** @param {Hop} primary */
  addTree(primary) {
    const now = Date.now(), step = now - this.#treeTime, before = this.#links, measurable = step > 0 && step < longestStep;
    this.#links = new Map();
    /** @param {Hop} hop @param {string} id @returns {Metered} */
    const measure = (hop, id) => {
      const link = hop.link, last = before.get(id);
      if (link) this.#links.set(id, link);
      const dropped = link && last && measurable ? (Math.max(link.dropped - last.dropped, 0) * 1000) / step : 0;
      const flow = { deliveries: link?.deliveries_per_s ?? 0, bytes: link?.bytes_per_s ?? 0, dropped };
      /** @type {Map<string, number>} */
      const namesakes = new Map();
      const children = (hop.children ?? []).map((child) => {
        namesakes.set(child.name, (namesakes.get(child.name) ?? 0) + 1);
        return measure(child, `${id}/${child.name}#${namesakes.get(child.name)}`);
      });
      return { id, hop, flow, children };
    };
    [this.tree, this.#treeTime] = [measure(primary, primary.name), now];
    const below = serversOf(this.tree).flatMap((server) => server.children);
    this.readers = readersOf(below);
    // Between the servers of a stream a message counts once, whoever gets it. So its deliveries are those to the clients.
    const counting = primary.cache ? below.filter(({ hop }) => hop.role === "client") : this.tree.children;
    record(this.delivered, now, sum(counting, (child) => child.flow.deliveries));
    record(this.behind, now, countBehind(this.readers));
    record(this.dropped, now, droppedBelow(this.tree));
  }
}

/** @param {Metered} at @returns {number} */
const droppedBelow = (at) => sum(at.children, (child) => child.flow.dropped + droppedBelow(child));
