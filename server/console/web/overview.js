import { watch } from "./api.js";
import { html } from "./dom.js";
import { capital, count, counted, sum } from "./format.js";
import { address, badge, card, figure, finding, icon, pending, prose, stats, table } from "./parts.js";

/** @param {Status} status */
const leaderless = (status) => [status.topology, ...status.partitions].some((partition) => !partition.primary);

/** @param {Status} status @returns {[state: string, tone: string]} */
export function health(status) {
  if (leaderless(status)) return ["Unavailable", "bad"];
  if (!status.healthy) return ["Degraded", "warning"];
  return status.warnings.length ? [counted(status.warnings.length, "warning"), "warning"] : ["Healthy", "good"];
}

/** @param {import("./api.js").Life} life @param {{answer?: Status, failure?: Error}} watched */
export function openOverview(life, watched) {
  const domains = watch(life, "domains", {}, 3000);
  return () => {
    const status = watched.answer;
    if (!status) return pending(watched.failure);
    const up = status.nodes.filter((node) => node.up).length, sound = status.partitions.filter((partition) => partition.healthy).length;
    const warnings = status.warnings;
    return [
      verdict(status),
      stats([
        ["Nodes", `${up} of ${status.nodes.length}`, "are up", up < status.nodes.length ? "bad" : ""],
        ["Partitions", `${sound} of ${status.partitions.length}`, "are healthy", sound < status.partitions.length ? "warning" : ""],
        ["Queues", domains.answer ? count(sum(domains.answer, (domain) => domain.queues)) : "–", domains.answer ? `in ${counted(domains.answer.length, "domain")}` : ""],
        ["Warnings", count(warnings.length), warnings.length ? "see below" : "nothing to do", warnings.length ? "warning" : ""],
      ]),
      warnings.length > 0 && card("Warnings", "", warnings.map(({ kind, detail, remedy }) => finding(capital(kind.replace(/[-_]/g, " ")), prose(detail), remedy))),
      card("Nodes", legend(), nodes(status)),
      card("Domains", "", domains.answer ? domainTable(domains.answer) : pending(domains.failure)),
    ];
  };
}

/** @param {Status} status */
function verdict(status) {
  const [tone, title, meaning] = leaderless(status)
    ? ["bad", "Part of the cluster has stopped", "A partition has no primary. Its queues wait until a majority of its copies is up."]
    : status.healthy
      ? ["good", "The cluster is healthy", "Every partition has a primary, and all its copies are caught up."]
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

/** @param {Domain[]} domains */
function domainTable(domains) {
  return table(["Domain", "Mode", "#Queues"], domains.map((domain) => ({
    key: domain.name,
    cells: [html("a.row", { href: address("queues", { search: `${domain.name}/` }) }, domain.name), badge(domain.mode, domain.mode), figure(domain.queues)],
  })));
}
