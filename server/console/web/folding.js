// Folds a tree of any size into one that can be read: clients that want the same become one box, and so do the
// hops and the groups of one parent beyond the first few.
import { counted, sum } from "./format.js";

const maxHops = 6, maxGroups = 4;

/** @typedef {import("./meter.js").Metered} Metered */
/** @typedef {object} Box
 * @property {string} id
 * @property {"primary" | "replica" | "node" | "proxy" | "consumers" | "producers" | "more"} kind
 * @property {string} title
 * @property {string} note
 * @property {Metered[]} members are the hops or clients that it stands for.
 * @property {import("./meter.js").Flow} flow
 * @property {Box[]} children */

/** @param {Metered} at @returns {number} */
export const consumersOf = (at) => (at.hop.groups ? sum(at.hop.groups, (group) => group.consumers) : sum(at.children, consumersOf));

/** @param {Group} group */
export const wishOf = (group) =>
  [group.dead && "dead letters", group.topic, group.filter, group.coherent && "coherent", group.priority !== 0 && `priority ${group.priority}`].filter(Boolean).join(" · ");

/** @param {Metered[]} members */
const flowOf = (members) => ({
  deliveries: sum(members, ({ flow }) => flow.deliveries),
  bytes: sum(members, ({ flow }) => flow.bytes),
  dropped: sum(members, ({ flow }) => flow.dropped),
});

/** @param {string} id @param {Box["kind"]} kind @param {string} title @param {string} note @param {Metered[]} members @returns {Box} */
const leaf = (id, kind, title, note, members) => ({ id, kind, title, note, members, flow: flowOf(members), children: [] });

/** @param {Metered} at @param {string} noun is what a consumer is called. @param {Set<string>} unfolded has the IDs of boxes of kind "more".
 * @returns {Box} */
export function fold(at, noun, unfolded) {
  const hops = at.children.filter((child) => child.hop.role !== "client"), clients = at.children.filter((child) => child.hop.role === "client");
  // A hop that does not answer is never hidden behind those that do.
  hops.sort((a, b) => Number(!a.hop.error) - Number(!b.hop.error));
  const moreID = `${at.id} hops`, kept = hops.length <= maxHops || unfolded.has(moreID) ? hops.length : maxHops - 1, rest = hops.slice(kept);
  const children = hops.slice(0, kept).map((hop) => fold(hop, noun, unfolded));
  if (rest.length) children.push(leaf(moreID, "more", counted(rest.length, "more hop"), counted(sum(rest, consumersOf), noun), rest));

  const idle = clients.filter((client) => !client.hop.groups?.length);
  children.push(...groupClients(at.id, clients.filter((client) => client.hop.groups?.length), noun, unfolded));
  if (idle.length) children.push(leaf(`${at.id} idle`, "producers", counted(idle.length, "client"), "putting, or idle", idle));
  const kind = /** @type {Box["kind"]} */ (at.hop.role);
  return { id: at.id, kind, title: at.hop.name, note: at.hop.error ? "does not answer" : kind, members: [at], flow: at.flow, children };
}

/** @param {string} parent @param {Metered[]} clients @param {string} noun @param {Set<string>} unfolded */
function groupClients(parent, clients, noun, unfolded) {
  const id = `${parent} groups`;
  /** @param {(group: Group) => string} keyOf */
  const by = (keyOf) => {
    /** @type {Map<string, Metered[]>} */
    const alike = new Map();
    for (const client of clients) {
      const key = JSON.stringify([...new Set(client.hop.groups?.map(keyOf))].sort());
      if (!alike.get(key)?.push(client)) alike.set(key, [client]);
    }
    return [...alike].sort(([a], [b]) => (a < b ? -1 : 1)).map(([key, members]) => groupBox(`${id} ${key}`, members, noun));
  };
  let boxes = by((group) => `${group.app ?? ""} ${wishOf(group)}`);
  if (boxes.length > maxGroups) boxes = by((group) => group.app ?? "");
  if (boxes.length <= maxGroups || unfolded.has(id)) return boxes;
  const rest = boxes.splice(maxGroups - 1), members = rest.flatMap((box) => box.members);
  return [...boxes, leaf(id, "more", counted(rest.length, "more group"), counted(sum(members, consumersOf), noun), members)];
}

/** @param {string} id @param {Metered[]} members @param {string} noun */
function groupBox(id, members, noun) {
  const groups = members.flatMap((member) => member.hop.groups ?? []);
  const apps = [...new Set(groups.map((group) => group.app ?? ""))].filter((app) => app && app !== "default");
  const wishes = [...new Set(groups.map(wishOf))], who = counted(sum(members, consumersOf), noun);
  const wish = wishes.length > 1 ? counted(wishes.length, "different filter") : wishes[0];
  if (apps.length === 0) return leaf(id, "consumers", who, wish || "all messages", members);
  return leaf(id, "consumers", apps.length > 2 ? counted(apps.length, "app") : apps.join(", "), wish ? `${who} · ${wish}` : who, members);
}
