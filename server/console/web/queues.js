import { watch } from "./api.js";
import { html } from "./dom.js";
import { count, counted, size, sum } from "./format.js";
import { address, badge, code, empty, figure, icon, pending, step, table } from "./parts.js";
import { isFollowed } from "./readers.js";

// The same as queuesInPage in calls.go.
const pageSize = 50;

/** The last page stays until the next has come, so that typing does not make the table blink.
 * @type {{skip: number, search: string} & Answers["queues"] | undefined} */
let shown;

/** @param {import("./api.js").Life} life @param {URLSearchParams} query */
export function openQueues(life, query) {
  const search = query.get("search") ?? "", skip = Math.max(Math.floor(Number(query.get("skip"))) || 0, 0);
  if (!document.getElementById("search")) shown = undefined;
  const found = watch(life, "queues", { search, skip: String(skip) }, 2000, (answer) => (shown = { ...answer, skip, search }));
  /** @param {Event} event */
  const oninput = (event) => location.replace(address("queues", { search: /** @type {HTMLInputElement} */ (event.target).value }));
  return () => [
    html("div.title", {}, html("h1", {}, "Queues"), html("label.search", {}, icon("search"),
      html("input", { id: "search", type: "search", value: search, maxlength: 300, placeholder: "Search by name", "aria-label": "Search by name", autocomplete: "off", spellcheck: "false", oninput }),
      html("kbd", { "aria-hidden": "true" }, "/"))),
    html("section.card", {}, shown && !found.failure ? listing(shown) : pending(found.failure)),
  ];
}

/** @param {NonNullable<typeof shown>} page */
function listing({ queues, matches, skip, search }) {
  if (matches === 0 && search) return empty("search", "No queue matches", ["No name has ", code(search), " in it."]);
  if (matches === 0) return empty("tray", "There are no queues yet", "A queue is made when it is first used:", code("ramify put jobs hello"));
  /** @param {number} to */
  const at = (to) => address("queues", { search, skip: to > 0 ? String(to) : "" });
  const last = Math.floor((matches - 1) / pageSize) * pageSize;
  return [
    table(["Queue", "Mode", "Primary", "#Backlog", "#Apps", "#Dead", "#Consumers", "#Size"], queues.map(row)),
    html("footer.pager", {},
      html("span", {}, queues.length === matches ? counted(matches, "queue") : `${queues.length ? `${count(skip + 1)}–${count(skip + queues.length)}` : "None"} of ${count(matches)}`),
      queues.length < matches && [
        step("First", skip > 0 && at(0)), step("Previous", skip > 0 && at(Math.min(skip - pageSize, last))),
        step("Next", skip < last && at(skip + pageSize)), step("Last", skip < last && at(last))]),
  ];
}

/** The lag of the slowest app. With no app, that is all that is kept.
 * @param {Queue} queue */
export const backlog = (queue) => (queue.apps.length ? Math.max(...queue.apps.map((app) => app.lag)) : queue.messages);

/** @param {string} name */
export function queueName(name) {
  const cut = name.indexOf("/") + 1;
  return [html("span.domain", {}, name.slice(0, cut)), name.slice(cut)];
}

/** @param {Queue} queue */
function row(queue) {
  const known = queue.primary !== "", stores = known && queue.mode !== "broadcast", none = () => html("span.count", { "data-tone": "faint" }, "–");
  const settles = stores && !isFollowed(queue);
  return {
    key: queue.name,
    cells: [
      html("a.row", { href: address("queue", { name: queue.name }) }, queueName(queue.name)),
      badge(queue.mode, queue.mode),
      queue.primary || badge("no primary", "bad"),
      settles ? figure(backlog(queue)) : none(),
      settles ? figure(queue.apps.length) : none(),
      settles ? figure(sum(queue.apps, (app) => app.dead), "bad") : none(),
      known ? figure(queue.consumers) : none(),
      stores ? size(queue.bytes) : none(),
    ],
  };
}
