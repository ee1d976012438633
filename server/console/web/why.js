import { watch } from "./api.js";
import { html } from "./dom.js";
import { capital, count, counted, duration } from "./format.js";
import { badge, card, empty, finding, icon, pending, prose } from "./parts.js";

/** A queue at work has these causes all the time. They are a worry only once its oldest message is old. */
const ordinary = ["held", "reading", "reconnecting", "behind"], oldAge = 60e9;

/** @param {Cause} cause @param {number} age in nanoseconds */
const explain = ({ cause, messages, detail, remedy }, age) =>
  finding(capital(cause.replace(/[-_]/g, " ")) + (messages ? `: ${counted(messages, "message")}` : ""), prose(detail), remedy, cause === "scheduled" || (ordinary.includes(cause) && age < oldAge));

/** @param {import("./api.js").Life} life @param {string} queue */
export function openWhy(life, queue) {
  const why = watch(life, "why", { queue }, 2000);
  return () => {
    if (!why.answer) return html("section.card", {}, pending(why.failure));
    const causes = why.answer.causes ?? [], apps = why.answer.apps ?? [];
    if (causes.length + apps.length === 0) return html("section.card", {}, empty("good", "Nothing is stuck", "No message waits in this queue."));
    return [
      causes.length > 0 && card("The whole queue", "", causes.map((cause) => explain(cause, 0))),
      ...apps.map((app) => card(`App ${app.name}`, [oldest(app), badge(`lag ${count(app.lag)}`)],
        app.causes?.length
          ? app.causes.map((cause) => explain(cause, app.oldest?.age_ns ?? 0))
          : html("div.finding", { "data-tone": "good" }, icon("good"), html("p", {}, "Nothing holds its messages up.")))),
    ];
  };
}

/** @param {AppWhy} app */
function oldest({ oldest: message }) {
  if (!message) return undefined;
  const holder = message.holder;
  const where = holder ? `, and held by ${holder.client || "a consumer"} on ${holder.via} in attempt ${message.attempt}` : "";
  return `The oldest, at offset ${message.offset}, is ${duration(message.age_ns / 1e9)} old${where}`;
}
