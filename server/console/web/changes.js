// Redrive, retry and purge: the question before each, the call, and the news after it.
import { Failure, asFailure, call } from "./api.js";
import { capital, count, counted } from "./format.js";
import { confirmed, notify } from "./parts.js";
import { isFollowed } from "./readers.js";

/** @typedef {"redrive" | "retry" | "purge"} Change */

/** What a change is about, as the page showed it when the button was pressed.
 * @typedef {object} Target
 * @property {Queue} queue
 * @property {string} app is empty for all apps.
 * @property {boolean} dead
 * @property {boolean} notDue says that they were ticked as scheduled, so that a purge must leave one that has come due since.
 * @property {number} total counts all that the change would take if no message were ticked.
 * @property {number} scheduled counts those of them that are not yet due.
 * @property {number[]} offsets are those of the ticked messages. */

const wording = {
  redrive: { verb: "Redrive", done: "redriven", consequence: "What is redriven is delivered again, with all its attempts.", others: "no longer dead" },
  retry: { verb: "Retry", done: "made due now", consequence: "What is delayed or scheduled becomes due now.", others: "neither delayed nor scheduled" },
  purge: { verb: "Purge", done: "purged", consequence: "What is purged is dropped, and this cannot be undone.", others: "already settled, dead or gone" },
};

/** @param {Target} target */
const ownerOf = ({ queue, app }) =>
  queue.mode !== "fanout" || queue.apps.length === 0 ? queue.name : `${app ? `app ${app}` : "every app"} in ${queue.name}`;

/** @param {Target} target */
function nounOf({ queue, dead, offsets }) {
  if (dead) return "dead letter";
  return offsets.length > 0 || queue.apps.length === 0 ? "message" : "unsettled message";
}

/** @param {Change} change @param {Target} target @returns {[question: string, scope: string]} */
function questionOf(change, target) {
  const { queue, app, dead, total, scheduled, offsets } = target, verb = wording[change].verb, noun = nounOf(target);
  if (offsets.length > 0) {
    return [`${verb} ${counted(offsets.length, noun)}?`, `This takes only offset${offsets.length > 1 ? "s" : ""} ${offsets.join(", ")} of ${ownerOf(target)}.`];
  }
  const what = queue.mode === "state" ? "entries" : `${noun}s`;
  const present = `${count(total)} at present${scheduled > 0 ? `, of which ${count(scheduled)} scheduled` : ""}`;
  const scope = `This takes all the ${what} of ${ownerOf(target)} (${present}), whatever the list shows.`;
  const history = queue.mode === "fanout" && !app && !dead ? " Messages that are kept only for replay go too." : "";
  return [`${verb} the ${what}?`, scope + (isFollowed(queue) ? " Every subscriber gets a gap." : history)];
}

/** @param {Change} change @param {Target} target @param {number | undefined} affected */
function newsOf(change, target, affected) {
  const { done, others } = wording[change], noun = nounOf(target), ticked = target.offsets.length;
  if (affected === undefined) return `The ${target.queue.mode === "state" ? "entries" : `${noun}s`} of ${ownerOf(target)} were ${done}.`;
  const were = (/** @type {number} */ n) => (n === 1 ? "was" : "were"), rest = ticked - affected;
  if (rest <= 0) return `${counted(affected, noun)} ${were(affected)} ${done}.`;
  return `${count(affected)} of ${counted(ticked, noun)} ${were(affected)} ${done}; ${count(rest)} ${were(rest)} ${target.notDue ? "no longer scheduled" : others}.`;
}

/** Asks, and then makes a change. It resolves to whether the change was sent.
 * @param {Change} change @param {Target} target @param {AbortSignal} signal withdraws the question. */
export async function askAndChange(change, target, signal) {
  const [question, scope] = questionOf(change, target), { verb, consequence } = wording[change];
  if (!(await confirmed(question, `${scope} ${consequence}`, verb, change === "purge" ? "danger" : "main", signal))) return false;
  /** @type {Record<string, string>} */
  const query = { queue: target.queue.name, id: String(target.queue.id), app: target.app };
  if (target.dead) query.dead = "";
  if (target.notDue) query.scheduled = "";
  if (target.offsets.length > 0) query.offsets = target.offsets.join(",");
  const outcome = await call("POST", change, query).catch(asFailure);
  if (outcome instanceof Failure) notify(`${capital(outcome.message)}.${outcome.passing ? " The change may yet be made." : ""}`, "warning");
  else notify(newsOf(change, target, outcome.affected), outcome.affected === 0 ? "warning" : "good");
  return true;
}
