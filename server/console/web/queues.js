import { watch } from "./api.js";
import { html } from "./dom.js";
import { counted, duration, rate, size } from "./format.js";
import { address, badge, code, empty, figure, icon, pager, pending, skipOf, table } from "./parts.js";
import { isFollowed } from "./readers.js";

// The same as queuesInPage in calls.go.
const pageSize = 50;

/** @typedef {{search: string, domain: string, sort: string}} Choice */

/** The last page stays until the next has come, so that typing does not make the table blink.
 * @type {{skip: number} & Choice & Answers["queues"] | undefined} */
let shown;

/** @param {import("./api.js").Life} life @param {URLSearchParams} query */
export function openQueues(life, query) {
  const { search = "", domain = "", sort = "" } = Object.fromEntries(query), choice = { search, domain, sort }, skip = skipOf(query);
  if (!document.getElementById("search")) shown = undefined;
  const found = watch(life, "queues", { ...choice, skip: String(skip) }, 2000, (answer) => {
    shown = { ...answer, ...choice, skip };
  });
  /** @param {Event} event */
  const oninput = (event) => location.replace(address("queues", { ...choice, search: /** @type {HTMLInputElement} */ (event.target).value }));
  return () => [
    html("div.title", {}, html("h1", {}, "Queues"),
      domain && html("a.chip", { href: address("queues", { search, sort }), title: "Show all domains" }, `Domain ${domain}`, html("span", { "aria-hidden": "true" }, "×")),
      html("label.search", {}, icon("search"),
        html("input", { id: "search", type: "search", value: search, maxlength: 300, placeholder: "Search by name", "aria-label": "Search by name", autocomplete: "off", spellcheck: "false", oninput }),
        html("kbd", { "aria-hidden": "true" }, "/"))),
    html("section.card", {}, shown && !found.failure ? listing(shown) : pending(found.failure)),
  ];
}

/** @param {NonNullable<typeof shown>} page */
function listing({ queues, matches, skip, search, domain, sort }) {
  if (matches === 0 && search) return empty("search", "No queue matches", ["No name has ", code(search), " in it."]);
  if (matches === 0) return empty("tray", `There are no queues yet${domain && " in this domain"}`, "A queue is made when it is first used:", code(`ramify put ${domain && `${domain}/`}jobs hello`));
  /** @param {string} text @param {string} by @returns {import("./parts.js").Heading} */
  const sorting = (text, by) => ({
    text, href: address("queues", { search, domain, sort: by === "name" ? "" : by }),
    order: by === (sort || "name") && (by === "name" ? "ascending" : "descending"),
  });
  return [
    table([sorting("Queue", "name"), "Mode", "Primary", sorting("#Backlog", "backlog"), sorting("#Age", "age"), sorting("#Dead", "dead"),
      sorting("#Rate", "rate"), "#Apps", "#Consumers", sorting("#Size", "size")], queues.map(row)),
    pager({ skip, pageSize, matches, shown: queues.length }, counted(matches, "queue"), (to) => address("queues", { search, domain, sort, skip: to > 0 ? String(to) : "" })),
  ];
}

// A primary of an earlier release gives only each app's own counts, of which the largest is the nearest.

/** The messages that some app has yet to settle. With no app, that is all that is kept and due.
 * @param {Queue} queue */
export const backlog = (queue) => (queue.apps.length ? Math.max(queue.unsettled, ...queue.apps.map((app) => app.lag)) : queue.messages - queue.scheduled);

/** The messages that are dead letters of some app.
 * @param {Queue} queue */
export const deadLetters = (queue) => Math.max(queue.dead, ...queue.apps.map((app) => app.dead));

/** @param {string} name */
export function queueName(name) {
  const cut = name.indexOf("/") + 1;
  return [html("span.domain", {}, name.slice(0, cut)), name.slice(cut)];
}

/** @param {Queue} queue */
function row(queue) {
  const known = queue.primary !== "", stores = known && queue.mode !== "broadcast", settles = stores && !isFollowed(queue);
  /** @param {string} text */
  const faint = (text) => html("span.count", { "data-tone": "faint" }, text);
  return {
    key: queue.name,
    cells: [
      html("a.row", { href: address("queue", { name: queue.name }) }, queueName(queue.name)),
      badge(queue.mode, queue.mode),
      queue.primary || badge("no primary", "bad"),
      settles && figure(backlog(queue)),
      settles && queue.age_ns > 0 && duration(queue.age_ns / 1e9),
      settles && figure(deadLetters(queue), "bad"),
      known && (queue.put_rate >= 0.05 ? rate(queue.put_rate) : faint("0/s")),
      settles && figure(queue.apps.length),
      known && figure(queue.consumers),
      stores && size(queue.bytes),
    ],
  };
}
