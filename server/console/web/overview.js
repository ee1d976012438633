import { watch } from "./api.js";
import { html } from "./dom.js";
import { count, counted, sum } from "./format.js";
import { address, badge, card, figure, icon, pending, stats, table } from "./parts.js";
import { shortTime } from "./time.js";
import { countWarnings, warningsCard } from "./warnings.js";

const maxProxies = 100;

/** @param {Status} status */
const leaderless = (status) => [status.topology, ...status.partitions].some((partition) => !partition.primary);

/** @param {Status} status @returns {[state: string, tone: string]} */
export function health(status) {
  if (leaderless(status)) return ["Unavailable", "bad"];
  if (!status.healthy) return ["Degraded", "warning"];
  return status.warnings.length ? [counted(countWarnings(status.warnings), "warning"), "warning"] : ["Healthy", "good"];
}

/** @param {import("./api.js").Life} life @param {{answer?: Status, failure?: import("./api.js").Failure}} watched */
export function openOverview(life, watched) {
  const domains = watch(life, "domains", {}, 3000);
  return () => {
    const status = watched.answer;
    if (!status) return pending(watched.failure);
    const up = status.nodes.filter((node) => node.up).length, sound = status.partitions.filter((partition) => partition.healthy).length;
    const warnings = countWarnings(status.warnings), proxies = status.proxies ?? [], running = proxies.filter((proxy) => proxy.up).length;
    return [
      verdict(status),
      stats([
        ["Nodes", `${up} of ${status.nodes.length}`, "are up", up < status.nodes.length ? "bad" : ""],
        ["Partitions", `${sound} of ${status.partitions.length}`, "are healthy", sound < status.partitions.length ? "warning" : ""],
        proxies.length > 0 && ["Proxies", `${count(running)} of ${count(proxies.length)}`, "are up", running < proxies.length ? "bad" : ""],
        ["Queues", domains.answer ? count(sum(domains.answer, (domain) => domain.queues)) : "–", domains.answer ? `in ${counted(domains.answer.length, "domain")}` : ""],
        ["Warnings", count(warnings), warnings ? "see below" : "nothing to do", warnings ? "warning" : ""],
      ]),
      warnings > 0 && warningsCard(status.warnings),
      card("Nodes", legend(), nodes(status)),
      proxies.length > 0 && card("Proxies", proxies.length > maxProxies && `The first ${maxProxies}; "ramify status" lists all`, proxyTable(proxies)),
      card("Domains", "", domains.answer ? domainTable(domains.answer) : pending(domains.failure)),
    ];
  };
}

/** @param {Status} status */
function verdict(status) {
  const warnings = countWarnings(status.warnings);
  const [tone, title, meaning] = leaderless(status)
    ? ["bad", "Part of the cluster has stopped", "A partition has no primary. Its queues wait until a majority of its copies is up."]
    : status.healthy
      ? [warnings ? "warning" : "good", `The cluster is healthy${warnings ? `, with ${counted(warnings, "warning")}` : ""}`, "Every partition has a primary, and all its copies are caught up."]
      : ["warning", "The cluster is degraded", "Every partition has a primary, but a copy is down, behind or on the move."];
  return html("div.verdict", { "data-tone": tone }, icon(tone === "good" ? "good" : "warning"), html("div", {}, html("h1", {}, title), html("p", {}, meaning)));
}

const legend = () => ["primary", "replica", "behind"].map((state) => html("span.entry", {}, html("i.copy", { "data-state": state }), state));

/** @param {Status} status */
function nodes(status) {
  return table(["Node", "State", "Address", "Partitions", "#Primaries", "#Copies"], status.nodes.map((node) => ({
    key: node.name,
    cells: [
      html("strong", {}, node.name),
      [node.up ? badge("up", "good") : badge("down", "bad"), node.draining && badge("draining", "warning")],
      html("span.mono", {}, node.addr),
      html("div.copies", {}, status.partitions.map((partition) => copy(partition, node.name))),
      figure(node.primaries),
      figure(node.copies),
    ],
  })));
}

/** @param {Partition} partition @param {string} node */
function copy(partition, node) {
  const held = partition.copies.find((known) => known.node === node);
  const state = !held ? "absent" : partition.primary === node ? "primary" : held.caught_up ? "replica" : "behind";
  const label = `Partition ${partition.id}: ${state}${state === "behind" && held?.behind ? ` by ${count(held.behind)}` : ""}`;
  return html("i.copy", { "data-state": state, role: "img", title: label, "aria-label": label }, held && String(partition.id));
}

/** Those that have vanished come first.
 * @param {ProxyStatus[]} proxies */
function proxyTable(proxies) {
  const listed = [...proxies].sort((a, b) => Number(a.up) - Number(b.up)).slice(0, maxProxies);
  return table(["Proxy", "State", "Address", "Attached to", "Version", "#Connections"], listed.map((proxy) => ({
    key: `${proxy.name} ${proxy.addr}`,
    cells: [
      html("strong", {}, proxy.name),
      proxy.up ? badge("up", "good") : badge(proxy.last_seen ? `gone since ${shortTime(new Date(proxy.last_seen))}` : "gone", "bad"),
      proxy.addr && html("span.mono", { title: proxy.host }, proxy.addr),
      proxy.up && proxy.parents?.join(", "),
      proxy.version,
      proxy.up && figure(proxy.connections),
    ],
  })));
}

/** @param {Domain[]} domains */
function domainTable(domains) {
  return table(["Domain", "Mode", "#Queues"], domains.map((domain) => ({
    key: domain.name,
    cells: [html("a.row", { href: address("queues", { domain: domain.name }) }, domain.name), badge(domain.mode, domain.mode), figure(domain.queues)],
  })));
}
