import { watch } from "./api.js";
import { openChart } from "./chart.js";
import { html } from "./dom.js";
import { compact, count, counted, rate, size, sum } from "./format.js";
import { openMessages } from "./messages.js";
import { Meter, latest } from "./meter.js";
import { address, badge, card, code, empty, figure, stats, step, table } from "./parts.js";
import { backlog, queueName } from "./queues.js";
import { caches, countBehind, delays, furthestBehind, isFollowed, serversOf } from "./readers.js";
import { openTree } from "./tree.js";
import { openWhy } from "./why.js";

/** It outlives a change of tab, and with it the charts' history. */
let meter = new Meter("");

/** @param {import("./api.js").Life} life @param {URLSearchParams} query */
export function openQueue(life, query) {
  const name = query.get("name") ?? "", tab = query.get("tab") ?? "";
  if (meter.name !== name) meter = new Meter(name);
  const info = watch(life, "queue", { queue: name }, 1000, (queue) => meter.addQueue(queue));
  watch(life, "tree", { queue: name }, 1000, (primary) => meter.addTree(primary));
  const body = tab === "why" ? openWhy(life, name) : tab === "messages" || tab === "dead" ? openMessages(life, query, meter) : openLive(life.redraw);

  return () => {
    if (info.failure && !info.failure.passing) return html("section.card", {}, empty("search", "There is no such queue", code(name), step("See all queues", address("queues"))));
    const queue = meter.queue, dead = sum(queue?.apps ?? [], (app) => app.dead);
    /** @param {string} to @param {import("./dom.js").Child[]} label */
    const link = (to, ...label) => html("a", { href: address("queue", { name, tab: to }), "data-key": to, "aria-current": to === tab && "page" }, ...label);
    return [
      html("div.title", {}, html("h1", {}, queueName(queue?.name ?? name)),
        queue && [badge(queue.mode, queue.mode), html("p", {}, `Partition ${queue.partition} · primary on ${queue.primary}`)]),
      queue && figures(queue),
      html("nav.tabs", { "aria-label": "Views of the queue" }, link("", "Live"), link("why", "Why"),
        queue?.mode !== "broadcast" && [link("messages", "Messages"), !isFollowed(queue) && link("dead", "Dead letters", dead > 0 && badge(compact(dead), "bad"))]),
      html("div.stack", { "data-key": tab }, body()),
    ];
  };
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
    const kept = queue.mode === "state" ? `entries: ${count(queue.entries ?? 0)}` : `${count(queue.messages)} kept`;
    return stats([
      ["Stored", rate(latest(meter.stored)), `${kept}, in ${size(queue.bytes)}`],
      ["Delivered", rate(latest(meter.delivered)), "once for each subscriber"],
      ["Subscribers", count(queue.consumers), "in the whole tree"],
      ["Behind", count(behind), behind ? `by up to ${counted(furthestBehind(meter.readers), "offset")}` : "all are at the end", behind ? "warning" : ""],
    ]);
  }
  const dead = sum(queue.apps, (app) => app.dead);
  return stats([
    ["Stored", rate(latest(meter.stored)), `${count(queue.messages)} kept, in ${size(queue.bytes)}`],
    ["Delivered", rate(latest(meter.delivered)), `to ${counted(queue.consumers, "consumer")}`],
    ["Backlog", count(backlog(queue)), queue.apps.length > 1 ? `of the slowest of ${queue.apps.length} apps` : `${count(sum(queue.apps, (app) => app.held))} held by consumers`],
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
  return table(["App", "Filter", "#Consumers", "#Ready", "#Held", "#Delayed", "#Dead", "#Expired", "#Lag"], queue.apps.map((app) => ({
    key: app.name,
    cells: [html("strong", {}, app.name), app.filter && code(app.filter), app.consumers === 0 && app.lag > 0 ? badge("none", "warning") : figure(app.consumers),
      figure(app.ready), figure(app.held), figure(app.delayed), figure(app.dead, "bad"), figure(app.expired), figure(app.lag)],
  })));
}
