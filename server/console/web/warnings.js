// The cluster's warnings. Those of one kind share a line, which opens, so that no number of them hides the rest of the page.
import { html } from "./dom.js";
import { capital, count, sum } from "./format.js";
import { address, badge, card, finding, icon, prose } from "./parts.js";

/** A warning may stand for many. One from a node of an earlier release has no count.
 * @param {Warning[]} warnings */
export const countWarnings = (warnings) => sum(warnings, (warning) => warning.count || 1);

/** @param {string} kind */
const titleOf = (kind) => capital(kind.replace(/[-_]/g, " "));

/** @param {Warning} warning */
function detailOf({ kind, detail, queue }) {
  if (queue) return [...prose(detail), " ", html("a.link", { href: address("queue", { name: queue, tab: "why" }) }, `Open ${queue}`)];
  if (kind === "abandoned_app") return [...prose(detail), " ", html("a.link", { href: address("queues", { sort: "age" }) }, "List the queues by age")];
  return prose(detail);
}

/** @param {string} kind @param {Warning[]} warnings */
function group(kind, warnings) {
  if (warnings.length === 1) return finding(titleOf(kind), detailOf(warnings[0]), warnings[0].remedy);
  return html("details.group", { "data-key": kind },
    html("summary", {}, icon("warning"), html("h3", {}, titleOf(kind)), badge(count(countWarnings(warnings)), "warning"),
      html("span.sample", {}, capital(warnings[0].detail))),
    warnings.map((warning) => html("div.member", {}, html("p", {}, detailOf(warning)), warning.remedy && html("p.remedy", {}, prose(warning.remedy)))));
}

/** @param {Warning[]} warnings */
export function warningsCard(warnings) {
  const kinds = [...new Set(warnings.map(({ kind }) => kind))];
  return card("Warnings", "", kinds.map((kind) => group(kind, warnings.filter((warning) => warning.kind === kind))));
}
