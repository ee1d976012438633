import { watch } from "./api.js";
import { openChart } from "./chart.js";
import { html } from "./dom.js";
import { openEntries } from "./entries.js";
import { compact, count, counted, rate, size, sum } from "./format.js";
import { openMessages } from "./messages.js";
import { Meter, latest } from "./meter.js";
import { address, badge, card, code, empty, figure, pending, stats, step, table } from "./parts.js";
import { backlog, deadLetters, queueName } from "./queues.js";
import { caches, countBehind, delays, furthestBehind, isFollowed, serversOf } from "./readers.js";
import { openTree } from "./tree.js";
import { openWhy } from "./why.js";

/** @typedef {object} Tab
 * @property {() => import("./dom.js").Child} view
 * @property {(queue: Queue) => Promise<void>} [follow] brings it into line with new counts, before those are shown. */

/** It outlives a change of tab, and with it the charts' history. */
let meter = new Meter("");

/** @param {import("./api.js").Life} life @param {URLSearchParams} query */
export function openQueue(life, query) {
  const name = query.get("name") ?? "", tab = query.get("tab") ?? "";
  if (meter.name !== name) meter = new Meter(name);
  const body = openTab(life, query, () => info.refresh());
  const info = watch(life, "queue", { queue: name }, 1000, async (queue) => {
    const readAt = Date.now();
    await body.follow?.(queue);
    if (!life.signal.aborted) meter.addQueue(queue, readAt);
  });
  watch(life, "tree", { queue: name }, 1000, (primary) => meter.addTree(primary));

  return () => {
    if (info.failure?.status === 404 || info.failure?.status === 400) {
      return html("section.card", {}, empty("search", "There is no such queue", code(name), step("See all queues", address("queues"))));
    }
    if (info.failure && !info.failure.passing) return html("section.card", {}, pending(info.failure));
    const queue = meter.queue, dead = queue ? deadLetters(queue) : 0, waiting = queue?.scheduled ?? 0;
    /** @param {string} to @param {import("./dom.js").Child[]} label */
    const link = (to, ...label) => html("a", { href: address("queue", { name, tab: to }), "data-key": to, "aria-current": to === tab && "page" }, ...label);
    return [
      html("div.title", {}, html("h1", {}, queueName(queue?.name ?? name)),
        queue && [badge(queue.mode, queue.mode), html("p", {}, `Partition ${queue.partition} · primary on ${queue.primary}`)]),
      queue && figures(queue),
      html("nav.tabs", { "aria-label": "Views of the queue" }, link("", "Live"), link("why", "Why"),
        queue?.mode === "state" && link("entries", "Entries"),
        queue?.mode !== "broadcast" && [link("messages", "Messages"),
          (waiting > 0 || tab === "scheduled") && link("scheduled", "Scheduled", waiting > 0 && badge(compact(waiting), "priority")),
          !isFollowed(queue) && link("dead", "Dead letters", dead > 0 && badge(compact(dead), "bad"))]),
      html("div.stack", { "data-key": tab }, body.view()),
    ];
  };
}

/** @param {import("./api.js").Life} life @param {URLSearchParams} query @param {() => void} refresh @returns {Tab} */
function openTab(life, query, refresh) {
  switch (query.get("tab")) {
    case "why":
      return { view: openWhy(life, meter.name) };
    case "entries":
      return openEntries(life, query, meter, refresh);
    case "messages":
    case "scheduled":
    case "dead":
      return openMessages(life, query, meter, refresh);
    default:
      return { view: openLive(life.redraw) };
  }
}

/** @param {Queue} queue */
function figures(queue) {
  if (queue.mode === "broadcast") {
    return stats([
      ["Delivered", rate(latest(meter.delivered)), "once for each subscriber"],
      ["Dropped", rate(latest(meter.dropped)), "on links that are too slow", latest(meter.dropped) ? "bad" : ""],
      ["Subscribers", count(queue.consumers), "in the whole tree"],
    ]);
  }
  if (isFollowed(queue)) {
    const behind = countBehind(meter.readers);
    const kept = queue.mode === "state" ? `${count(queue.entries ?? 0)} ${queue.entries === 1 ? "entry" : "entries"}` : `${count(queue.messages)} kept`;
    return stats([
      ["Stored", rate(latest(meter.stored)), `${kept}, in ${size(queue.bytes)}`],
      ["Delivered", rate(latest(meter.delivered)), "once for each subscriber"],
      ["Subscribers", count(queue.consumers), "in the whole tree"],
      ["Behind", count(behind), behind ? `by up to ${counted(furthestBehind(meter.readers), "offset")}` : "all are at the end", behind ? "warning" : ""],
    ]);
  }
  const dead = deadLetters(queue);
  return stats([
    ["Stored", rate(latest(meter.stored)), `${count(queue.messages)} kept, in ${size(queue.bytes)}`],
    ["Delivered", rate(latest(meter.delivered)), `to ${counted(queue.consumers, "consumer")}`],
    ["Backlog", count(backlog(queue)), queue.apps.length > 1 ? `across ${queue.apps.length} apps` : `${count(sum(queue.apps, (app) => app.held))} held by consumers`],
    ["Dead letters", count(dead), dead ? "to redrive or purge" : "nothing has failed for good", dead ? "bad" : ""],
  ]);
}

/** @param {() => void} redraw */
function openLive(redraw) {
  const tree = openTree(meter, redraw);
  const stored = [
    openChart("Rate", "/s", [["stored", "priority", meter.stored], ["delivered", "good", meter.delivered]], redraw),
    openChart("Backlog", "", [["unsettled", "fanout", meter.backlog], ["dead", "bad", meter.dead]], redraw),
  ];
  const broadcast = [
    openChart("Rate", "/s", [["delivered", "good", meter.delivered], ["dropped", "bad", meter.dropped]], redraw),
    openChart("Subscribers", "", [["attached", "fanout", meter.consumers]], redraw),
  ];
  const followed = [stored[0], openChart("Subscribers", "", [["attached", "fanout", meter.consumers], ["behind", "warning", meter.behind]], redraw)];
  return () => {
    const servers = isFollowed(meter.queue) && meter.tree && serversOf(meter.tree);
    const charts = isFollowed(meter.queue) ? followed : meter.queue?.mode === "broadcast" ? broadcast : stored;
    return [
      tree(),
      servers && delays(servers),
      servers && caches(servers),
      html("div.pair", {}, charts.map((chart) => chart())),
      meter.queue && meter.queue.apps.length > 0 && card("Apps", "", apps(meter.queue)),
    ];
  };
}

/** @param {Queue} queue */
function apps(queue) {
  return table(["App", "Filter", "#Consumers", "#Ready", "#Held", "#Delayed", "#Scheduled", "#Dead", "#Expired", "#Lag"], queue.apps.map((app) => ({
    key: app.name,
    cells: [html("strong", {}, app.name), app.filter && code(app.filter), app.consumers === 0 && app.lag > 0 ? badge("none", "warning") : figure(app.consumers),
      figure(app.ready), figure(app.held), figure(app.delayed), figure(app.scheduled), figure(app.dead, "bad"), figure(app.expired), figure(app.lag)],
  })));
}
