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
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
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
  html("div.empty", { "data-key": picture }, icon(picture), html("h2", {}, title), advice.map((line) => line && html("p", {}, line)));

/** Stands for an answer that has not come, or was a refusal.
 * @param {import("./api.js").Failure} [failure] */
export const pending = (failure) =>
  failure
    ? empty("warning", "This cannot be shown", capital(failure.message), failure.passing && "Trying again…")
    : html("div.loading", { role: "progressbar", "aria-label": "Loading" });

/** Stands above a list that is older than the counts.
 * @param {Error} [failure] */
export const behindNotice = (failure) =>
  html("p.caveat", { "data-key": "behind" }, icon("clock"),
    `The queue has changed since this list was read. ${failure ? `${capital(failure.message)}. Trying again…` : "It is read again shortly."}`);

/** @param {string} text */
export const code = (text) => html("code", {}, text);

/** Sets the commands that a remedy quotes as code.
 * @param {string} text */
export const prose = (text) => capital(text).split(/[`"](ramify [^`"]*)[`"]/).map((part, i) => (i % 2 ? code(part) : part));

/** @param {string} title @param {Child} detail @param {string} remedy @param {boolean} calm */
export const finding = (title, detail, remedy, calm = false) =>
  html("div.finding", { "data-tone": calm && "faint" }, icon(calm ? "clock" : "warning"),
    html("div", {}, html("h3", {}, title), html("p", {}, detail), remedy && html("p.remedy", {}, prose(remedy))));

/** @param {([label: string, value: string, note: string, tone?: string] | false)[]} figures */
export const stats = (figures) =>
  html("dl.stats", {}, figures.filter((one) => one !== false).map(([label, value, note, tone]) =>
    html("div", { "data-tone": tone }, html("dt", {}, label), html("dd.figure", {}, value), html("dd.note", {}, note))));

/** A heading whose text starts with # is that of a column of numbers. One with an address sorts its table, and has an order while it does.
 * @typedef {string | {text: string, href: string, order: "ascending" | "descending" | false}} Heading */

/** On a narrow screen each row becomes a block, whose cells are labelled by their data-label.
 * @param {Heading[]} headings @param {{key: string, cells: Child[]}[]} rows */
export function table(headings, rows) {
  const texts = headings.map((heading) => (typeof heading === "string" ? heading : heading.text));
  const labels = texts.map((text) => text.replace("#", "")), align = texts.map((text) => (text.startsWith("#") ? ".number" : ""));
  const head = headings.map((heading, i) => typeof heading === "string"
    ? html(`th${align[i]}`, { scope: "col" }, labels[i])
    : html(`th${align[i]}`, { scope: "col", "aria-sort": heading.order }, html("a.sort", { href: heading.href, title: "Sort by this" }, labels[i])));
  return html("div.scroll", {}, html("table", {},
    html("thead", {}, html("tr", {}, head)),
    html("tbody", {}, rows.map(({ key, cells }) =>
      html("tr", { "data-key": key }, cells.map((cell, i) => html(`td${align[i]}`, { "data-label": labels[i] }, cell)))))));
}

/** A count in a table, which stands out only if it is not 0.
 * @param {number} n @param {string} tone */
export const figure = (n, tone = "") => html("span.count", { "data-tone": n === 0 ? "faint" : tone }, count(n));

/** A link that looks like a button, and is disabled without an address. It keeps the focus even then.
 * @param {string} text @param {string | false} href */
export const step = (text, href) => html("a.button", { href, role: "link", tabindex: 0, "data-key": text, "aria-disabled": !href && "true" }, text);

/** How many matches come before the page that an address names.
 * @param {URLSearchParams} query */
export const skipOf = (query) => Math.max(Math.floor(Number(query.get("skip"))) || 0, 0);

/** The foot of a list whose matches are counted.
 * @param {{skip: number, shown: number, matches: number, pageSize: number}} page
 * @param {string} whole is said instead of a range if all are shown. @param {(skip: number) => string} at */
export function pager({ skip, shown, matches, pageSize }, whole, at) {
  const last = Math.floor((matches - 1) / pageSize) * pageSize;
  const range = `${shown ? `${count(skip + 1)}–${count(skip + shown)}` : "None"} of ${count(matches)}`;
  return html("footer.pager", {}, html("span", {}, shown === matches ? whole : range),
    (skip > 0 || shown < matches) && [
      step("First", skip > 0 && at(0)), step("Previous", skip > 0 && at(Math.min(skip - pageSize, last))),
      step("Next", skip < last && at(skip + pageSize)), step("Last", skip < last && at(last))]);
}

/** @param {string} name @param {string} label @param {string} placeholder @param {string} value */
export const field = (name, label, placeholder, value) =>
  html(`label.field.${name}`, {}, label, html("input", { name, placeholder, value, autocomplete: "off", autocapitalize: "off", spellcheck: "false" }));

/** A form that leads to the address of what is typed in it.
 * @param {(typed: Record<string, string>) => string} at @param {() => void} again is called instead if the page is there already.
 * @param {Child[]} content */
export function fields(at, again, ...content) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const to = at(Object.fromEntries([...form].map(([name, value]) => [name, String(value).trim()])));
    if (to === location.hash) again();
    else location.hash = to;
  };
  return html("form.fields", { onsubmit }, ...content, html("button.button", {}, "Show"));
}

/** Asks before a change. Cancel has the focus, so a stray Enter changes nothing.
 * @param {string} question @param {string} consequence @param {string} verb @param {"danger" | "main"} tone
 * @param {AbortSignal} signal cancels it. @returns {Promise<boolean>} */
export function confirmed(question, consequence, verb, tone, signal) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "question");
  patch(dialog, html("h2", { id: "question" }, question), html("p", {}, consequence), html("footer", {},
    html("button.button", { autofocus: true, onclick: () => dialog.close() }, "Cancel"),
    html(`button.button.${tone}`, { onclick: () => dialog.close("yes") }, verb)));
  document.body.append(dialog);
  dialog.showModal();
  const cancel = () => dialog.close();
  signal.addEventListener("abort", cancel);
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    signal.removeEventListener("abort", cancel);
    dialog.remove();
    resolve(dialog.returnValue === "yes" && !signal.aborted);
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
