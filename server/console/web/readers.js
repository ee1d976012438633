// What only streams and state queues have: subscribers that are behind, caches, and subscribers that delay writers.
import { html } from "./dom.js";
import { counted, duration, size, sum } from "./format.js";
import { badge, card, figure, table } from "./parts.js";

/** @typedef {import("./meter.js").Metered} Metered */

const maxRows = 50;

/** Whether a queue's subscribers keep their own place, so that it has no apps.
 * @param {Queue | undefined} queue */
export const isFollowed = (queue) => queue?.mode === "stream" || queue?.mode === "state";

/** The groups of the clients among some hops.
 * @param {Metered[]} hops */
export const readersOf = (hops) => hops.flatMap(({ hop }) => (hop.role === "client" && hop.groups) || []);

/** @param {Metered} at @returns {Metered[]} */
export const serversOf = (at) => (at.hop.role === "client" ? [] : [at, ...at.children.flatMap(serversOf)]);

/** @param {Group[]} groups */
export const countBehind = (groups) => sum(groups, (group) => (group.behind ? group.consumers : 0));

/** @param {Group[]} groups */
export const furthestBehind = (groups) => groups.reduce((most, group) => Math.max(most, group.behind ?? 0), 0);

/** @param {Metered[]} servers */
export function caches(servers) {
  return card("Servers", servers.length > maxRows ? `The first ${maxRows} of ${counted(servers.length, "server")}` : "Each with its own clients, and its cache for those that are behind",
    table(["Server", "Role", "#Subscribers", "#Coherent", "#Behind", "#Furthest, in offsets", "#Cache", "#Hit rate"], servers.slice(0, maxRows).map(({ id, hop, children }) => {
      const readers = readersOf(children), { bytes = 0, hits = 0, misses = 0 } = hop.cache ?? {};
      return {
        key: id,
        cells: [html("strong", {}, hop.name), hop.error ? badge("does not answer", "bad") : hop.role,
          figure(sum(readers, (group) => group.consumers)), figure(sum(readers, (group) => (group.coherent ? group.consumers : 0))),
          figure(countBehind(readers), "warning"), figure(furthestBehind(readers), "warning"),
          size(bytes), hits + misses > 0 ? `${Math.floor((100 * hits) / (hits + misses))}%` : "–"],
      };
    })));
}

/** @param {Metered[]} servers */
export function delays(servers) {
  const rows = servers.flatMap(({ id, hop }) => (hop.delays ?? []).map((delay, i) => ({
    key: `${id} ${i}`,
    cells: [[delay.server && "behind ", html("strong", {}, delay.name)], hop.name, delay.lost ? "was cut off" : "is slow to apply",
      delay.ago_ns ? `until ${duration(delay.ago_ns / 1e9)} ago` : badge("now", "warning"), figure(delay.unapplied)],
  })));
  return rows.length > 0 && card("Delaying writers", "Coherent subscribers that a writer must wait for, now or within the last minute",
    table(["Subscriber", "Via", "Cause", "When", "#Unapplied"], rows.slice(0, maxRows)));
}
