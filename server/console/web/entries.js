// The tab of a state queue's live entries, in the order of their topics and keys.
import { call, trouble } from "./api.js";
import { html } from "./dom.js";
import { count } from "./format.js";
import { Listing } from "./listing.js";
import { message } from "./message.js";
import { address, behindNotice, empty, field, fields, icon, pager, pending, skipOf } from "./parts.js";

// The same as messagesInPage in messages.go.
const pageSize = 25;

/** @param {import("./api.js").Life} life @param {URLSearchParams} query @param {import("./meter.js").Meter} meter
 * @param {() => void} refresh asks for the queue's counts now. @returns {import("./queue.js").Tab} */
export function openEntries(life, query, meter, refresh) {
  const chosen = Object.fromEntries(query), { topic = "", key = "" } = chosen, skip = skipOf(query);
  /** @type {Set<string>} */
  const open = new Set();
  /** @param {Record<string, string>} changes */
  const at = (changes) => address("queue", { ...chosen, skip: "", ...changes });

  const read = async () => {
    const page = await call("GET", "entries", { queue: meter.name, topic, key, skip: String(skip) }, life.signal);
    if (skip > 0 && page.entries.length === 0 && !life.signal.aborted) location.replace(at({}));
    return page;
  };
  const list = new Listing(life, read, (queue) => [queue.entries, queue.next_offset]);
  const readAgain = () => {
    list.expire();
    refresh();
  };

  /** @param {Message} m */
  const line = (m) => {
    const name = JSON.stringify([m.topic, m.key]);
    /** @param {boolean} isOpen */
    const toggled = (isOpen) => {
      if (isOpen) open.add(name);
      else open.delete(name);
      life.redraw();
    };
    return html("div.item", { "data-key": name }, message(m, { key: name, isEntry: true, open: open.has(name), toggled }));
  };
  const nothing = () => topic || key
    ? empty("search", "No entry matches", "Try a wider topic, or a shorter key.")
    : empty("tray", "No entries", "An entry is the newest message with its topic and key.");

  const view = () => {
    // While a page loads, the queue's count stands in, so that the pager stays and keeps the focus.
    const page = list.page, matches = page?.matches ?? meter.queue?.entries ?? 0, shown = page?.entries.length ?? Math.max(Math.min(pageSize, matches - skip), 0);
    return html("section.card.list", {},
      fields(at, readAgain, field("topic", "Topic", "eu.#", topic), field("key", "Key starts with", "", key)),
      meter.queue && list.isBehind(meter.queue) && behindNotice(list.failure),
      page?.partial && html("p.caveat", {}, icon("warning"),
        `Too many entries match to sort them all. These are the ${count(matches)} that have gone unchanged for longest: give a topic or a key to find others.`),
      !page ? pending(list.failure ?? trouble()) : page.entries.length > 0 ? page.entries.map(line) : nothing(),
      pager({ skip, pageSize, matches, shown }, `${count(matches)} ${matches === 1 ? "entry" : "entries"}`,
        (to) => at({ skip: to > 0 ? String(to) : "" })));
  };
  return { view, follow: (queue) => list.follow(queue) };
}
