import { Failure, asFailure, call, trouble } from "./api.js";
import { html } from "./dom.js";
import { capital, count, counted, size, sum } from "./format.js";
import { address, badge, code, confirmed, empty, notify, pending, step } from "./parts.js";
import { isFollowed } from "./readers.js";

/** The tab of messages, or of dead letters. A page of them stays still while it is read.
 * @param {import("./api.js").Life} life @param {URLSearchParams} query @param {import("./meter.js").Meter} meter */
export function openMessages({ signal, redraw }, query, meter) {
  const queue = meter.name, dead = query.get("tab") === "dead", chosen = Object.fromEntries(query);
  /** @type {Record<string, string>} */
  const which = dead ? { queue, dead: "" } : { queue };
  /** @type {Answers["messages"] | Failure | undefined} */
  let page;
  let app = chosen.app ?? "", started = false;

  const load = async () => {
    page = await call("GET", "messages", { ...which, app, from: chosen.from ?? "", topic: chosen.topic ?? "", filter: chosen.filter ?? "" }, signal).catch(asFailure);
    if (!signal.aborted) redraw();
  };
  /** @param {Record<string, string>} changes */
  const at = (changes) => address("queue", { ...chosen, app, ...changes });

  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const form = new FormData(/** @type {HTMLFormElement} */ (event.target));
    const to = at(Object.fromEntries([...form].map(([name, value]) => [name, String(value).trim()])));
    if (to === location.hash) load();
    else location.hash = to;
  };

  /** @param {"redrive" | "purge"} change @param {number} n */
  const act = async (change, n) => {
    const followed = isFollowed(meter.queue);
    const what = dead ? "dead letters" : followed ? "messages" : "unsettled messages", whose = followed ? queue : `${app ? `app ${app}` : "every app"} in ${queue}`;
    const scope = `This takes all the ${what} of ${whose} (${count(n)} at present), whatever the list shows.${followed ? " Every subscriber gets a gap." : ""}`;
    const sure = change === "redrive"
      ? await confirmed("Redrive the dead letters?", `${scope} They are delivered again, with all their attempts.`, "Redrive", "main")
      : await confirmed(`Purge the ${what}?`, `${scope} They are dropped, and this cannot be undone.`, "Purge", "danger");
    if (!sure || signal.aborted) return;
    const outcome = await call("POST", change, { ...which, app }).catch(asFailure);
    if (outcome instanceof Failure) notify(`${capital(outcome.message)}.${outcome.passing ? " The change may yet be made." : ""}`, "warning");
    else notify(`The ${what} of ${whose} were ${change === "redrive" ? "redriven" : "purged"}.`, "good");
    await load();
  };

  /** @param {string} name @param {string} label @param {string} placeholder */
  const field = (name, label, placeholder) =>
    html(`label.field.${name}`, {}, label, html("input", { name, placeholder, value: chosen[name] ?? "", autocomplete: "off", spellcheck: "false" }));

  return () => {
    const info = meter.queue;
    if (!info) return html("section.card", {}, pending(trouble()));
    if (dead && info.apps.length === 0) return html("section.card", {}, empty("good", "No dead letters", "They belong to an app, and this queue has none."));
    if (!started) {
      if (dead) app ||= (info.apps.find((known) => known.dead > 0) ?? info.apps[0]).name;
      started = true;
      load();
    }
    const apps = info.apps.filter((known) => !app || known.name === app);
    const n = info.apps.length ? sum(apps, (known) => (dead ? known.dead : known.lag)) : (info.entries ?? info.messages);
    /** @param {string} name @param {import("./dom.js").Child[]} label */
    const choice = (name, ...label) => html("a", { href: at({ app: name, from: "" }), "data-key": name, "aria-current": name === app && "true" }, ...label);
    return html("section.card", {},
      html("header", {},
        html("nav.choices", { "aria-label": "App" }, !dead && choice("", "All that is kept"),
          info.apps.map((known) => choice(known.name, info.mode === "priority" && !dead ? "Unsettled" : known.name, html("small", {}, count(dead ? known.dead : known.lag))))),
        html("div.aside", {},
          dead && html("button.button.main", { id: "redrive", disabled: n === 0, onclick: () => act("redrive", n) }, "Redrive…"),
          html("button.button.risky", { id: "purge", disabled: n === 0, onclick: () => act("purge", n) }, "Purge…"))),
      html("form.fields", { onsubmit },
        field("from", "From", "oldest, an offset, or 1h"), field("topic", "Topic", "eu.#"), field("filter", "Filter", "total > 100"), html("button.button", {}, "Show")),
      !page || page instanceof Failure ? pending(page) : page.messages.length ? page.messages.map((m) => message(m, info.mode === "state")) : nothing(dead, Boolean(chosen.from || chosen.topic || chosen.filter)),
      html("footer.pager", {}, html("span", {}, "Looking changes nothing."),
        step("Oldest", Boolean(chosen.from) && at({ from: "" })), step("Next", page && "next" in page && page.next > 0 ? at({ from: String(page.next) }) : false)));
  };
}

/** @param {boolean} dead @param {boolean} narrowed */
function nothing(dead, narrowed) {
  if (narrowed) return empty("search", "Nothing matches", "Try an earlier position, or a wider topic or filter.");
  return dead ? empty("good", "No dead letters", "A message comes here when it is rejected, or runs out of attempts.") : empty("tray", "No messages", "Nothing is kept here at present.");
}

/** @param {Message} m @param {boolean} isEntry says that its key is a part of its name. */
function message(m, isEntry) {
  /** @param {string} label @param {import("./dom.js").Child} value */
  const fact = (label, value) => value && html("div", {}, html("dt", {}, label), html("dd", {}, value));
  const time = new Date(m.time), today = time.toDateString() === new Date().toDateString();
  return html("details.message", { "data-key": m.offset },
    html("summary", {},
      html("span.offset", {}, String(m.offset)),
      html("time", {}, today ? time.toLocaleTimeString() : time.toLocaleString()),
      m.urgent && badge("urgent", "warning"), m.delete && badge("delete", "bad"), m.topic && badge(m.topic), isEntry && m.key && badge(m.key, "state"),
      m.body.binary && badge("binary", "fanout"),
      html("span.start", {}, m.body.binary ? pairs(m.body.text.slice(0, 48)) : m.body.text.slice(0, 200)),
      m.reason && badge(m.reason, "bad"),
      html("span.size", {}, size(m.body.size))),
    html("div.opened", {},
      html("dl.facts", {}, fact("Stored", time.toISOString()), fact("Topic", m.topic), fact("Key", m.key), fact("ID", m.id),
        fact("Attempts", m.attempts > 0 && count(m.attempts)), fact("Reason", m.reason),
        fact("Properties", m.props.length > 0 && m.props.map(({ name, type, value }) =>
          html("div", {}, code(name), ` ${value.binary ? "0x" : ""}${value.text}${value.cut ? "…" : ""} `, html("small", {}, type))))),
      html("div", {}, html("pre", { tabindex: 0 }, m.body.binary ? dump(m.body.text) : m.body.text),
        m.body.size === 0 && html("small", {}, "The body is empty."),
        m.body.cut && html("small", {}, `This is the start of ${counted(m.body.size, "byte")}. For all of them, use `, code("ramify peek"), "."))));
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
