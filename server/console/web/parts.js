import { byId, html, patch, svg } from "./dom.js";
import { capital, count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

const ring = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";
const outlines = {
  good: `${ring}M8 12.5l3 3 5-6`,
  warning: "M12 4 2.5 20h19zM12 10v4.5M12 17v.2",
  clock: `${ring}M12 7v5l3 2`,
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M15.5 15.5 20 20",
  tray: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  theme: `${ring}v18M12 8h6M12 12h8M12 16h6`,
  primary: "M4 18h16l1-11-5 4-4-6-4 6-5-4z",
  node: "M4 5h16v6H4zM4 13h16v6H4zM7.5 8h.2M7.5 16h.2",
  proxy: "M3 12h18M7 12c6 0 5-7 14-7M7 12c6 0 5 7 14 7",
  consumers: "M12 4v10M8 10l4 4 4-4M4 15v5h16v-5",
  producers: "M12 15V5M8 9l4-4 4 4M4 15v5h16v-5",
  more: "M5 12h.2M12 12h.2M19 12h.2",
};

/** @typedef {keyof outlines} Icon */

/** @param {Icon} name */
export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: outlines[name] }));

/** The address of a page. Empty arguments are left out.
 * @param {string} page @param {Record<string, string>} query */
export function address(page, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${page}${text && "?"}${text}`;
}

/** @param {string} text @param {string} tone */
export const badge = (text, tone = "") => html("span.badge", { "data-tone": tone }, text);

/** @param {string} title @param {Child} aside @param {Child[]} content */
export const card = (title, aside, ...content) =>
  html("section.card", { "data-key": title }, html("header", {}, html("h2", {}, title), html("div.aside", {}, aside)), ...content);

/** @param {Icon} picture @param {string} title @param {Child[]} advice */
export const empty = (picture, title, ...advice) =>
  html("div.empty", { "data-key": picture }, icon(picture), html("h2", {}, title), advice.map((line) => html("p", {}, line)));

/** Stands for an answer that has not come, or was a refusal.
 * @param {Error} [failure] */
export const pending = (failure) =>
  failure ? empty("warning", "This cannot be shown", capital(failure.message)) : html("div.loading", { role: "progressbar", "aria-label": "Loading" });

/** @param {string} text */
export const code = (text) => html("code", {}, text);

/** Sets the commands that a remedy quotes as code.
 * @param {string} text */
export const prose = (text) => capital(text).split(/[`"](ramify [^`"]*)[`"]/).map((part, i) => (i % 2 ? code(part) : part));

/** @param {string} title @param {Child} detail @param {string} remedy @param {boolean} calm */
export const finding = (title, detail, remedy, calm = false) =>
  html("div.finding", { "data-tone": calm && "faint" }, icon(calm ? "clock" : "warning"),
    html("div", {}, html("h3", {}, title), html("p", {}, detail), remedy && html("p.remedy", {}, prose(remedy))));

/** @param {[label: string, value: string, note: string, tone?: string][]} figures */
export const stats = (figures) =>
  html("dl.stats", {}, figures.map(([label, value, note, tone]) =>
    html("div", { "data-tone": tone }, html("dt", {}, label), html("dd.figure", {}, value), html("dd.note", {}, note))));

/** A heading that starts with # is that of a column of numbers.
 * @param {string[]} headings @param {{key: string, cells: Child[]}[]} rows */
export function table(headings, rows) {
  const align = headings.map((heading) => (heading.startsWith("#") ? ".number" : ""));
  return html("div.scroll", {}, html("table", {},
    html("thead", {}, html("tr", {}, headings.map((heading, i) => html(`th${align[i]}`, { scope: "col" }, heading.replace("#", ""))))),
    html("tbody", {}, rows.map(({ key, cells }) => html("tr", { "data-key": key }, cells.map((cell, i) => html(`td${align[i]}`, {}, cell)))))));
}

/** A count in a table, which stands out only if it is not 0.
 * @param {number} n @param {string} tone */
export const figure = (n, tone = "") => html("span.count", { "data-tone": n === 0 ? "faint" : tone }, count(n));

/** A link that looks like a button, and is disabled without an address.
 * @param {string} text @param {string | false} href */
export const step = (text, href) => html("a.button", { href, role: "link", "aria-disabled": !href && "true" }, text);

/** Asks before a change. Cancel has the focus, so a stray Enter changes nothing.
 * @param {string} question @param {string} consequence @param {string} verb @param {"danger" | "main"} tone @returns {Promise<boolean>} */
export function confirmed(question, consequence, verb, tone) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "question");
  patch(dialog, html("h2", { id: "question" }, question), html("p", {}, consequence), html("footer", {},
    html("button.button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
    html(`button.button.${tone}`, { onclick: () => dialog.close("yes") }, verb)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}

let noticeTimer = 0;

/** Says how a change went.
 * @param {string} text @param {"good" | "warning"} tone */
export function notify(text, tone) {
  patch(byId("notice"), html("p", { "data-tone": tone }, icon(tone), text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => patch(byId("notice")), tone === "good" ? 5000 : 20_000);
}
