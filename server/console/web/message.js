// One message in a list: a line, which opens to show all that is known of it.
import { html } from "./dom.js";
import { count, counted, size } from "./format.js";
import { badge, code } from "./parts.js";
import { fullTime, shortTime } from "./time.js";

/** @typedef {import("./dom.js").Child} Child */

/** A terminal's colour code, or a character that is unseen or turns the text around. */
const unseen = /(\p{Cc}(?<![\t\r\n])\[[\d;]*m|[^\P{Cc}\t\r\n]|[\u202a-\u202e\u2066-\u2069])/u;

/** Writes out what a browser would hide or obey.
 * @param {string} text */
function spelled(text) {
  return text.split(unseen).map((part, i) => {
    if (i % 2 === 0) return part;
    const first = part.charCodeAt(0);
    return html("span.control", {}, `\\${first < 0x100 ? "x" : "u"}${first.toString(16).padStart(2, "0")}${part.slice(1)}`);
  });
}

/** @param {string} text */
const plain = (text) => text.split(unseen).filter((_, i) => i % 2 === 0).join("");

/** A traceback has its point in the last line, and most other reasons in the first.
 * @param {string} reason */
function gistOf(reason) {
  const lines = plain(reason).trim().split("\n");
  return lines.length === 1 ? lines[0] : lines[0].startsWith("Traceback") ? `… ${lines.at(-1)}` : `${lines[0]} …`;
}

/** @typedef {object} Look
 * @property {string} key tells it from the others in its list.
 * @property {boolean} isEntry says that the message's key is a part of its name.
 * @property {boolean} [isScheduled] says that it still waits. One that was retried keeps the time that it was put with.
 * @property {boolean} open
 * @property {(open: boolean) => void} toggled
 * @property {boolean} [gone] says that it has left the list, and stays only because it is open. */

/** @param {Message} m @param {Look} look */
export function message(m, { key, isEntry, isScheduled, open, toggled, gone }) {
  const due = m.not_before ? new Date(m.not_before) : undefined;
  /** @param {Event} event */
  const ontoggle = (event) => toggled(/** @type {HTMLDetailsElement} */ (event.target).open);
  return html("details.message", { "data-key": key, "data-gone": gone, ontoggle },
    html("summary", {},
      html("span.offset", {}, String(m.offset)),
      html("time", {}, shortTime(new Date(m.time))),
      gone && badge("has left the list", "warning"),
      due && isScheduled && !gone && badge(`due ${shortTime(due)}`, "priority"),
      m.urgent && badge("urgent", "warning"), m.delete && badge("delete", "bad"), m.topic && badge(plain(m.topic)), isEntry && m.key && badge(plain(m.key), "state"),
      m.body.binary && badge("binary", "fanout"),
      html("span.start", {}, m.body.binary ? pairs(m.body.text.slice(0, 96)) : plain(m.body.text.slice(0, 400))),
      m.reason && html("span.gist", {}, gistOf(m.reason)),
      html("span.size", {}, size(m.body.size))),
    opened(m, due, open ? spelled : (text) => text));
}

/** @param {Message} m @param {Date | undefined} due @param {(text: string) => Child} show */
function opened(m, due, show) {
  /** @param {string} label @param {Child} value */
  const fact = (label, value) => value && html("div", {}, html("dt", {}, label), html("dd", {}, value));
  const props = m.props.map(({ name, type, value }) =>
    html("div", {}, code(name), " ", show(`${value.binary ? "0x" : ""}${value.text}${value.cut ? "…" : ""} `), html("small", {}, type)));
  return html("div.opened", {},
    html("dl.facts", {}, fact("Stored", fullTime(new Date(m.time))), fact("Not before", due && fullTime(due)),
      fact("Topic", m.topic && show(m.topic)), fact("Key", m.key && show(m.key)), fact("ID", m.id && show(m.id)),
      fact("Size", size(m.body.size)), fact("Attempts", m.attempts > 0 && count(m.attempts)), fact("Properties", props.length > 0 && props)),
    html("div.texts", {},
      m.reason && [html("h3", {}, "Reason"), html("pre.reason", { tabindex: 0 }, show(m.reason))],
      html("h3", {}, "Body"),
      m.body.size === 0 ? html("small", {}, "The body is empty.") : html("pre.body", { tabindex: 0, "data-binary": m.body.binary }, m.body.binary ? dump(m.body.text) : show(m.body.text)),
      m.body.cut && html("small", {}, `This is the start of ${counted(m.body.size, "byte")}. For all of them, use `, code("ramify peek"), ".")));
}

/** @param {string} hex */
const pairs = (hex) => hex.replace(/..(?!$)/g, "$& ");

/** @param {string} hex */
function dump(hex) {
  return (hex.match(/.{1,32}/g) ?? []).map((line, i) => {
    const letters = line.replace(/../g, (pair) => (pair >= "20" && pair < "7f" ? String.fromCharCode(parseInt(pair, 16)) : "."));
    return `${(i * 16).toString(16).padStart(4, "0")}  ${pairs(line).padEnd(47)}  ${letters}`;
  }).join("\n");
}
