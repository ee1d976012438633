// The tabs that list a queue's messages: all or unsettled ones, scheduled ones, and dead letters.
import { call, trouble } from "./api.js";
import { askAndChange } from "./changes.js";
import { html } from "./dom.js";
import { count } from "./format.js";
import { Listing } from "./listing.js";
import { message } from "./message.js";
import { address, behindNotice, empty, field, fields, pending, step } from "./parts.js";
import { backlog, deadLetters } from "./queues.js";
import { isFollowed } from "./readers.js";
import { withZone, zoneOf } from "./time.js";

/** The address keeps where the pages so far began, since a queue can be read only forwards. From the first of these, Previous leads to the start. */
const pagesRemembered = 100;

/** @typedef {"messages" | "scheduled" | "dead"} Kind */

/** The size of a list. An empty app stands for all.
 * @param {Kind} kind @param {Queue} queue @param {string} app */
function sizeOf(kind, queue, app) {
  if (!app) return kind === "dead" ? deadLetters(queue) : kind === "scheduled" ? queue.scheduled : queue.messages;
  const known = queue.apps.find(({ name }) => name === app);
  if (!known) return 0;
  return kind === "dead" ? known.dead : known.scheduled + (kind === "scheduled" ? 0 : known.lag);
}

/** Changes whenever an offset may have come to mean another message.
 * @param {Queue} queue @param {string} app */
const identityOf = (queue, app) => `${queue.id} ${app} ${queue.apps.find(({ name }) => name === app)?.id}`;

/** @param {import("./api.js").Life} life @param {URLSearchParams} query @param {import("./meter.js").Meter} meter
 * @param {() => void} refresh asks for the queue's counts now. @returns {import("./queue.js").Tab} */
export function openMessages(life, query, meter, refresh) {
  const chosen = Object.fromEntries(query), kind = /** @type {Kind} */ (chosen.tab), dead = kind === "dead";
  const { from = "", topic = "", filter = "" } = chosen, pages = chosen.pages?.split(".").filter(Boolean) ?? [];
  const narrowed = Boolean(from || topic || filter);
  /** @type {Set<number>} */
  const ticked = new Set();
  /** An open message stays in its place, even if it leaves the list.
   * @type {Map<number, Message>} */
  const open = new Map();
  let app = chosen.app ?? "", identity = "";
  /** After the user's own change, an open message that has left the list goes too. */
  let justChanged = false;

  /** Dead letters belong to an app. Until the user has chosen one, the list is that of one which has some.
   * @param {Queue} queue */
  const appFor = (queue) => {
    if (chosen.app || !dead || (app && sizeOf(kind, queue, app) > 0)) return app;
    return (queue.apps.find((known) => known.dead > 0) ?? queue.apps[0])?.name ?? "";
  };
  /** @param {Record<string, string>} changes */
  const at = (changes) => address("queue", { ...chosen, app, pages: "", ...changes });

  /** @param {Queue} queue */
  const read = async (queue) => {
    const whose = appFor(queue), ask = { queue: queue.name, app: whose, from: pages.at(-1) ?? withZone(from), topic, filter, [kind]: "" };
    const replaced = identity !== "" && identity !== identityOf(queue, whose);
    const dropsGone = justChanged;
    justChanged = false;
    const needless = (dead && !whose) || (replaced && pages.length > 0);
    const page = needless ? { messages: [], next: 0 } : await call("GET", "messages", ask, life.signal);
    app = whose;
    identity = identityOf(queue, whose);
    for (const offset of [...ticked, ...open.keys()]) {
      if (!replaced && page.messages.some((m) => m.offset === offset)) continue;
      ticked.delete(offset);
      if (replaced || dropsGone) open.delete(offset);
    }
    if (pages.length > 0 && page.messages.length === 0 && !life.signal.aborted) location.replace(at({}));
    return page;
  };
  const list = new Listing(life, read, (queue) => {
    const whose = appFor(queue);
    return [identityOf(queue, whose), sizeOf(kind, queue, whose), !dead && queue.next_offset];
  });
  const readAgain = () => {
    list.expire();
    refresh();
  };

  /** @param {import("./changes.js").Change} change @param {string} label @param {string} look @param {Queue} queue */
  const action = (change, label, look, queue) => {
    const scheduled = dead ? 0 : sizeOf("scheduled", queue, app);
    const total = dead || app ? sizeOf(kind, queue, app) : isFollowed(queue) ? (queue.entries ?? queue.messages) : backlog(queue) + scheduled;
    const needsTicks = change === "retry" || kind === "scheduled";
    const onclick = async () => {
      const offsets = [...ticked].sort((a, b) => a - b);
      if (!(await askAndChange(change, { queue, app, dead, notDue: kind === "scheduled", total, scheduled, offsets }, life.signal))) return;
      ticked.clear();
      justChanged = true;
      readAgain();
    };
    const text = ticked.size > 0 ? `${label} ${ticked.size}…` : needsTicks ? `${label}…` : `${label} all…`;
    return html(`button.button.${look}`, { id: change, "data-key": change, disabled: ticked.size === 0 && (needsTicks || total === 0), onclick }, text);
  };

  /** @param {string} label @param {Message[]} messages are those that the box stands for. */
  const tick = (label, messages) => {
    const checked = messages.length > 0 && messages.every((m) => ticked.has(m.offset));
    const oninput = () => {
      for (const { offset } of messages) {
        if (checked) ticked.delete(offset);
        else ticked.add(offset);
      }
      life.redraw();
    };
    return html("label.tick", {}, html("input", { type: "checkbox", "aria-label": label, title: label, checked, disabled: messages.length === 0, oninput }));
  };

  /** @param {Queue} queue @param {Message[]} listed */
  const lines = (queue, listed) => {
    const gone = [...open.values()].filter((kept) => !listed.some((m) => m.offset === kept.offset));
    return [...listed, ...gone].sort((a, b) => a.offset - b.offset).map((m) => {
      /** @param {boolean} isOpen */
      const toggled = (isOpen) => {
        if (isOpen) open.set(m.offset, m);
        else open.delete(m.offset);
        life.redraw();
      };
      return html("div.item", { "data-key": `${identity} ${m.offset}` },
        !isFollowed(queue) && tick(`Tick offset ${m.offset}`, gone.includes(m) ? [] : [m]),
        message(m, { key: String(m.offset), isEntry: queue.mode === "state", isScheduled: kind === "scheduled",
          open: open.has(m.offset), gone: gone.includes(m), toggled }));
    });
  };

  /** The counts are read a moment before the list, so a list that is all on one page is counted by itself.
   * @param {Queue} queue @param {string} name */
  const countOf = (queue, name) => {
    const isWhole = name === app && list.page?.next === 0 && !list.isBehind(queue) && !narrowed && pages.length === 0;
    return isWhole && list.page ? list.page.messages.length : sizeOf(kind, queue, name);
  };

  /** @param {Queue} queue */
  const choices = (queue) => {
    /** @param {string} name @param {string} label */
    const choice = (name, label) => html("a", { href: at({ app: name }), "data-key": name, "aria-current": name === app && "true" },
      label, html("small", {}, count(countOf(queue, name))));
    // The count of a state queue's messages includes replaced ones, which cannot be listed.
    if (queue.mode === "state") return html("h2", {}, "Live entries and deletes, in the order of their changes");
    if (kind === "scheduled" && queue.mode === "priority") return choice("", "Not yet due");
    const own = queue.mode === "priority" ? (dead ? "Dead letters" : queue.scheduled > 0 ? "Unsettled or scheduled" : "Unsettled") : "";
    return [!dead && choice("", kind === "scheduled" ? "Every app" : "All that is kept"), ...queue.apps.map(({ name }) => choice(name, own || name))];
  };

  const view = () => {
    const queue = meter.queue, page = list.page;
    if (!queue) return html("section.card", {}, pending(trouble()));
    const shown = page ? lines(queue, page.messages) : [];
    return html("section.card.list", {},
      html("header", {}, html("nav.choices", { "aria-label": "App" }, choices(queue))),
      fields((typed) => at(typed), readAgain,
        field("from", `From (times are ${zoneOf(new Date())})`, "offset, 1h or 14:30", from), field("topic", "Topic", "eu.#", topic), field("filter", "Filter", "total > 100", filter)),
      list.isBehind(queue) && behindNotice(list.failure),
      !page ? pending(list.failure ?? trouble()) : shown.length > 0 ? shown : nothing(kind, narrowed, queue.mode === "fanout" ? app : ""),
      html("footer.pager", {},
        html("div.actions", {}, !isFollowed(queue) && tick("Tick all on this page", page?.messages ?? []),
          dead ? action("redrive", "Redrive", "main", queue) : !isFollowed(queue) && action("retry", "Retry", "", queue),
          action("purge", "Purge", "risky", queue)),
        step("First", pages.length > 0 && at({})),
        step("Previous", pages.length > 0 && at({ pages: pages.slice(0, -1).join(".") })),
        step("Next", page !== undefined && page.next > 0 && at({ pages: [...pages, page.next].slice(-pagesRemembered).join(".") }))));
  };
  return { view, follow: (queue) => list.follow(queue) };
}

/** @param {Kind} kind @param {boolean} narrowed @param {string} app */
function nothing(kind, narrowed, app) {
  const whose = app && ` for app ${app}`;
  if (narrowed) return empty("search", "Nothing matches", "Try an earlier position, or a wider topic or filter.");
  if (kind === "dead") return empty("good", `No dead letters${whose}`, "A message comes here when it is rejected, or runs out of attempts.");
  if (kind === "scheduled") return empty("clock", `Nothing is scheduled${whose}`, "A message that is put with a delay waits here until it is due.");
  return empty("tray", `No messages${whose}`, "Nothing is kept here at present.");
}
