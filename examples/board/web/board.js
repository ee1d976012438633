// All that the page does with Ramify. The library reconnects, resumes, resends and renews the token by itself.

import { connect } from "./ramify.js";
import { draw, showError, showReceived, showStatus, showUser } from "./view.js";

const user = Number(new URLSearchParams(location.search).get("user") ?? 7);

/** Asks our own backend. @param {string} path */
async function ask(path, method = "GET") {
  const response = await fetch(path, { method });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

/** Gathers the bodies of one topic's entries, by key. @template T @param {import("./ramify.js").Table} table @param {string} topic */
function bodies(table, topic) {
  const messages = table.entries().filter((message) => message.topic === topic);
  return new Map(messages.map((message) => [message.key, /** @type {T} */ (message.json())]));
}

async function main() {
  showUser(user, (user % 999) + 1);
  const client = await connect({
    url: (await ask("servers")).split(" "),
    token: () => ask(`token?user=${user}`, "POST"),
  });

  // This asks for every entry. The token decides which of them the server sends.
  const table = await client.table("state/board", {
    onLive: (live) => showStatus(live, live ? "Live" : "Not live: reconnecting"),
  });

  /** A pick that is made offline is sent when the connection is back. @type {import("./view.js").Choose} */
  const choose = (match, team) => client.put("priority/board-picks", JSON.stringify({ match, team }), { topic: `user.${user}` });
  const redraw = () => draw({
    matches: bodies(table, "public.match"),
    teams: bodies(table, "public.team"),
    picks: bodies(table, `user.${user}.pick`),
    points: Number(table.get(`user.${user}.points`)?.text() ?? 0),
  }, choose);

  redraw();
  table.onChange(({ topic, key, message }) => {
    showReceived(`${topic} ${key}`, message?.offset);
    redraw();
  });
  // No outage ends a table. A refusal does, as when the issuer has been removed.
  throw await table.closed;
}

main().catch((/** @type {unknown} */ error) => {
  showStatus(false, "Stopped: reload to try again");
  showError(error);
});
