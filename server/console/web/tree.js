import { trouble } from "./api.js";
import { byId, html, svg } from "./dom.js";
import { consumersOf, fold, wishOf } from "./folding.js";
import { capital, compact, count, rate, size, sum } from "./format.js";
import { card, figure, icon, pending, table } from "./parts.js";
import { countBehind, furthestBehind, isFollowed, readersOf } from "./readers.js";

/** @typedef {import("./folding.js").Box} Box */
/** @typedef {{box: Box, parent?: Placed, depth: number, x: number, y: number, width: number}} Placed */

const hopWidth = 156, leafWidth = 272, boxHeight = 52, rowHeight = 66, margin = 24, leastGap = 124, maxMembers = 50;
const outline = { below: 600, margin: 12, indent: 20, labels: 68, leastWidth: 180, rowHeight: 60 };

/** @typedef {object} Layout
 * @property {Placed[]} all is in the order of reading.
 * @property {number} width
 * @property {number} height
 * @property {(from: Placed, to: Placed) => string} path
 * @property {(to: Placed) => {x: number, above: number, below: number}} labels says where the two lines about a link end. */

/** @param {Box} box */
const isClients = (box) => box.members[0].hop.role === "client";

/** Each leaf has a row, and a parent is level with the middle of its children, so no link crosses a box.
 * Clients are all in the last column.
 * @param {Box} root @param {number} room @returns {Layout} */
function layOut(root, room) {
  /** @type {Placed[]} */
  const all = [];
  let rows = 0;
  /** @param {Box} box @param {Placed} [parent] @returns {number} */
  const place = (box, parent) => {
    const placed = { box, parent, depth: parent ? parent.depth + 1 : 0, x: 0, y: 0, width: isClients(box) ? leafWidth : hopWidth };
    all.push(placed);
    const below = box.children.map((child) => place(child, placed));
    return (placed.y = below.length ? (below[0] + below[below.length - 1]) / 2 : margin + boxHeight / 2 + rowHeight * rows++);
  };
  place(root);
  const columns = 1 + all.reduce((deepest, { box, depth }) => Math.max(deepest, isClients(box) ? 0 : depth), 0);
  const stride = Math.max(Math.floor((room - 2 * margin - leafWidth) / columns), hopWidth + leastGap);
  for (const placed of all) placed.x = margin + stride * (isClients(placed.box) ? columns : placed.depth);
  return {
    all, width: 2 * margin + stride * columns + leafWidth, height: 2 * margin + rowHeight * (rows - 1) + boxHeight,
    path(from, to) {
      // The bend ends before the next column's label starts.
      const start = from.x + from.width, end = from.x + stride - 76, middle = (start + end) / 2;
      return `M${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${end} ${to.y}H${to.x}`;
    },
    labels: ({ x, y }) => ({ x: x - 10, above: y - 10, below: y + 19 }),
  };
}

/** For a narrow screen: each box has a row, and is indented below its parent.
 * @param {Box} root @param {number} room @returns {Layout} */
function layOutAsOutline(root, room) {
  /** @type {Placed[]} */
  const all = [];
  /** @param {Box} box @param {Placed} [parent] */
  const place = (box, parent) => {
    const depth = parent ? parent.depth + 1 : 0, x = outline.margin + outline.indent * depth;
    const width = Math.max(room - outline.margin - outline.labels - x, outline.leastWidth);
    const placed = { box, parent, depth, x, y: outline.margin + boxHeight / 2 + outline.rowHeight * all.length, width };
    all.push(placed);
    for (const child of box.children) place(child, placed);
  };
  place(root);
  return {
    all, width: Math.max(...all.map(({ x, width }) => x + width)) + outline.labels + outline.margin,
    height: 2 * outline.margin + outline.rowHeight * (all.length - 1) + boxHeight,
    path: (from, to) => `M${from.x + 9} ${from.y + boxHeight / 2}V${to.y - 8}q0 8 8 8H${to.x}`,
    labels: ({ x, y, width }) => ({ x: x + width + outline.labels, above: y - 2, below: y + 13 }),
  };
}

/** @param {Placed} to @param {Layout} layout */
function link(to, layout) {
  const { box, parent } = to;
  if (!parent) return undefined;
  const d = layout.path(parent, to), at = layout.labels(to);
  const flow = box.flow, busy = Math.min(Math.log10(1 + flow.deliveries), 6);
  const below = !busy ? "" : flow.bytes > 0 ? `${size(flow.bytes)}/s` : box.kind === "replica" ? "from its log" : "";
  return svg("g.link", { "data-key": box.id, "data-pace": Math.ceil(busy / 2), "data-kind": box.kind },
    svg("path.bed", { d, "stroke-width": (1.5 + busy * 1.5).toFixed(1) }),
    busy > 0 && svg("path.flow", { d }),
    box.kind !== "producers" && svg("text.rate", { x: at.x, y: at.above }, rate(flow.deliveries)),
    flow.dropped ? svg("text.loss", { x: at.x, y: at.below }, `${rate(flow.dropped)} lost`) : svg("text.volume", { x: at.x, y: at.below }, below));
}

/** @param {Box} box */
const heldIn = (box) => sum(box.members.flatMap((member) => member.hop.groups ?? []), (group) => group.held);

/** @param {Box} box @param {string} noun @param {boolean} followed */
function members(box, noun, followed) {
  const listed = box.members.slice(0, maxMembers), failure = box.members[0].hop.error;
  return html("div.members", {},
    failure && html("p", { "data-tone": "bad" }, `What is below is not known: ${failure}`),
    table([isClients(box) ? "Client" : "Hop", "Link", "Wants", `#${capital(noun)}s`, followed ? "#Offsets behind" : "#Held", "#Rate", "#Deliveries", "#Copies sent", "#Dropped"], listed.map((member) => {
      const { name, link: counts, groups = [] } = member.hop;
      const wishes = groups.slice(0, 3).map((group) => html("div", {}, [group.app, wishOf(group)].filter(Boolean).join(" · ") || "all messages"));
      return {
        key: member.id,
        cells: [html("strong", {}, name || "unnamed"), counts?.transport, [...wishes, groups.length > 3 && `and ${count(groups.length - 3)} more`],
          figure(consumersOf(member)), figure(followed ? furthestBehind(groups) : sum(groups, (group) => group.held)), rate(member.flow.deliveries),
          counts && figure(counts.deliveries), counts && figure(counts.bodies), counts && figure(counts.dropped, "bad")],
      };
    })),
    box.members.length > maxMembers && html("p", {}, `And ${count(box.members.length - maxMembers)} more, which "ramify tree" lists.`));
}

/** Draws a queue's tree. Choosing a box lists what it stands for, or unfolds it.
 * @param {import("./meter.js").Meter} meter @param {() => void} redraw */
export function openTree(meter, redraw) {
  let chosen = "";
  /** @type {Set<string>} */
  const unfolded = new Set();

  /** @param {Placed} placed */
  const button = ({ box, parent, x, y, width }) => {
    const held = isClients(box) ? heldIn(box) : 0, behind = countBehind(readersOf(box.members));
    const onclick = () => {
      if (box.kind === "more") unfolded.add(box.id);
      else chosen = chosen === box.id ? "" : box.id;
      redraw();
      document.querySelector(".members")?.scrollIntoView({ block: "nearest" });
    };
    return html("button.box", {
      "data-key": box.id, "data-kind": box.kind, "data-silent": box.members.some((member) => member.hop.error), onclick,
      "aria-expanded": String(chosen === box.id), title: `${box.title}\n${box.note}`,
      "aria-label": `${box.title}, ${box.note}${parent ? `, below ${parent.box.title}` : ""}`,
      style: `left:${x}px;top:${y - boxHeight / 2}px;width:${width}px;height:${boxHeight}px`,
    }, icon(box.kind === "replica" ? "node" : box.kind), html("span.words", {}, html("strong", {}, box.title), html("small", {}, box.note)),
    held + behind > 0 && html("span.held", {}, html("strong", {}, compact(held + behind)), html("small", {}, held ? "held" : "behind")));
  };

  return () => {
    if (!meter.tree) return card("Tree", "", pending(trouble()));
    const followed = isFollowed(meter.queue), noun = followed || meter.queue?.mode === "broadcast" ? "subscriber" : "consumer";
    const room = (document.querySelector(".tabs") ?? byId("page")).clientWidth - 2;
    const layout = (room < outline.below ? layOutAsOutline : layOut)(fold(meter.tree, noun, unfolded), room), { all, width, height } = layout;
    const detailed = all.find(({ box }) => box.id === chosen)?.box;
    return card("Tree", "Deliveries a second on each link, and the bytes that carry them",
      html("div.canvas", {}, html("div.tree", { style: `width:${width}px;height:${height}px` },
        svg("svg", { width, height, "aria-hidden": "true" }, all.map((placed) => link(placed, layout))),
        all.map(button)),
      all.length === 1 && html("p.alone", {}, "Nobody is attached to this queue.")),
      detailed && members(detailed, noun, followed));
  };
}
