import { watch } from "./api.js";
import { html } from "./dom.js";
import { capital, count, counted, duration } from "./format.js";
import { badge, card, empty, finding, icon, pending, prose } from "./parts.js";

/** @param {Cause} cause */
const explain = ({ cause, messages, detail, remedy }) =>
  finding(capital(cause.replace(/[-_]/g, " ")) + (messages ? `: ${counted(messages, "message")}` : ""), prose(detail), remedy);

/** @param {import("./api.js").Life} life @param {string} queue */
export function openWhy(life, queue) {
  const why = watch(life, "why", { queue }, 2000);
  return () => {
    if (!why.answer) return html("section.card", {}, pending(why.refusal));
    const causes = why.answer.causes ?? [], apps = [...(why.answer.apps ?? [])].sort((a, b) => Number(!a.causes?.length) - Number(!b.causes?.length));
    if (causes.length + apps.length === 0) return html("section.card", {}, empty("good", "Nothing is stuck", "No message waits in this queue."));
    return [
      causes.length > 0 && card("The whole queue", "", causes.map(explain)),
      ...apps.map((app) => card(`App ${app.app}`, [oldest(app), badge(`lag ${count(app.lag)}`, app.lag > 0 ? "warning" : "")],
        app.causes?.length ? app.causes.map(explain) : html("div.finding", { "data-tone": "good" }, icon("good"), html("p", {}, "Nothing holds its messages up.")))),
    ];
  };
}

/** @param {AppWhy} app */
function oldest({ oldest: message }) {
  if (!message) return undefined;
  const holder = message.holder;
  const where = holder ? `held by ${holder.client || "a consumer"} on ${holder.via}, in attempt ${message.attempt}` : "waiting";
  return `The oldest, at offset ${message.offset}, is ${duration(message.age_ns / 1e9)} old and ${where}`;
}
