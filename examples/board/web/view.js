// Draws the board. It knows nothing of Ramify, and writes all that it is given as text, never as HTML.

/** @typedef {import("./entries.js").Match} Match */
/** @typedef {import("./entries.js").Pick} Pick */
/** @typedef {(match: number, team: string) => Promise<unknown>} Choose */

const keptReceipts = 7;

/** @param {string} selector @param {ParentNode} within */
function find(selector, within = document) {
  return /** @type {HTMLElement} */ (within.querySelector(selector));
}

/** Reports whether it replaced an earlier text. @param {HTMLElement} element @param {string | number} text */
function write(element, text) {
  const old = element.textContent;
  if (old === String(text)) return false;
  element.textContent = String(text);
  return old !== "";
}

/** @param {HTMLElement} element @param {Record<string, number>} variables for the style sheet */
function style(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, String(value));
}

/** Starts the element's animation again. @param {HTMLElement} element */
function flash(element) {
  element.classList.remove("flash");
  element.getBoundingClientRect();
  element.classList.add("flash");
}

/**
 * Keeps one element for each entry, so that a change is animated and a button keeps its focus.
 * @template T
 * @param {string} id @param {Map<string, T>} entries @param {(element: HTMLElement, value: T, key: string) => void} draw
 */
function list(id, entries, draw) {
  const parent = find(`#${id}`);
  const template = /** @type {HTMLTemplateElement} */ (find(`#${id}-item`));
  const old = new Map([...parent.children].map((element) => [element.getAttribute("data-key"), element]));
  for (const [key, element] of old) {
    if (!entries.has(key ?? "")) element.remove();
  }
  [...entries].forEach(([key, value], place) => {
    const element = /** @type {HTMLElement} */ (old.get(key) ?? find("*", template.content).cloneNode(true));
    element.dataset.key = key;
    if (parent.children[place] !== element) parent.insertBefore(element, parent.children[place] ?? null);
    draw(element, value, key);
  });
}

/** @template T @param {Map<string, T>} entries @param {(a: [string, T], b: [string, T]) => number} order */
const sorted = (entries, order) => new Map([...entries].sort(order));

/** @param {HTMLElement} element @param {string} name @param {number} hue */
function drawTeam(element, name, hue) {
  style(element, { hue });
  find(".crest", element).dataset.letter = name.slice(0, 1);
  write(find(".name", element), name);
}

/** @param {HTMLElement} card @param {Match} match @param {Pick | undefined} pick @param {Choose} choose */
function drawMatch(card, match, pick, choose) {
  const over = match.worth === 0;
  card.classList.toggle("over", over);
  style(card, { home: match.sides[0].hue, away: match.sides[1].hue, x: match.ball[0], y: match.ball[1], minute: match.minute });
  write(find("time", card), over ? "Full time" : `${match.minute}′`);

  const marks = match.sides.flatMap((side, i) => {
    const end = i === 0 ? "home" : "away";
    drawTeam(find(`.side.${end}`, card), side.name, side.hue);
    const scored = write(find(`.goals.${end}`, card), side.goals.length) && side.goals.length > 0;
    if (scored) {
      style(card, { scorer: side.hue });
      flash(card);
    }

    const button = find(`button.${end}`, card);
    const picked = pick?.team === side.name;
    const open = !over && !pick;
    button.toggleAttribute("disabled", !open);
    button.classList.toggle("picked", picked);
    button.onclick = async () => {
      button.classList.add("sending");
      await choose(match.number, side.name).catch(showError);
      button.classList.remove("sending");
    };
    const club = side.name.replace(/ .*/, "");
    write(find(".label", button), picked ? "Your pick" : open ? `Pick ${club}` : club);
    write(find("small", button), open ? `+${match.worth}` : `${side.fans} ${side.fans === 1 ? "fan" : "fans"}`);

    return side.goals.map((minute) => {
      const mark = document.createElement("i");
      style(mark, { minute, hue: side.hue });
      return mark;
    });
  });
  find(".timeline", card).replaceChildren(...marks);
}

/** @param {import("./entries.js").Board} board @param {Choose} choose */
export function draw({ matches, teams, picks, points }, choose) {
  list("matches", sorted(matches, ([a], [b]) => a.localeCompare(b)), (card, match) => {
    drawMatch(card, match, picks.get(String(match.number)), choose);
  });
  const best = Math.max(1, ...[...teams.values()].map((team) => team.points));
  list("teams", sorted(teams, ([a, one], [b, other]) => other.points - one.points || a.localeCompare(b)), (row, team) => {
    drawTeam(row, team.name, team.hue);
    style(row, { share: team.points / best });
    write(find("small", row), team.played);
    if (write(find("b", row), team.points)) flash(row);
  });
  list("picks", sorted(picks, ([, a], [, b]) => b.match - a.match), (row, pick) => {
    drawTeam(row, pick.team, pick.hue);
    row.dataset.result = pick.result;
    write(find("b", row), pick.result === "lost" ? "0" : `+${pick.worth}`);
    if (write(find("small", row), pick.result)) flash(row);
  });
  write(find("#points"), points);
}

/** @param {number} user @param {number} other */
export function showUser(user, other) {
  write(find("#user"), `User ${user}`);
  write(find("#other"), `Open as user ${other}`);
  find("#other").setAttribute("href", `?user=${other}`);
}

/** @param {boolean} live @param {string} text */
export function showStatus(live, text) {
  document.body.dataset.live = String(live);
  write(find("#status"), text);
}

/** The strip at the foot of the page has the entries that changed last. @param {string} name @param {number | undefined} offset */
export function showReceived(name, offset) {
  const strip = find("#received");
  const item = document.createElement("li");
  item.dataset.name = name;
  item.textContent = `${name} ${offset === undefined ? "deleted" : `@${offset}`}`;
  const old = [...strip.children].find((other) => other.getAttribute("data-name") === name);
  if (old) old.replaceWith(item);
  else strip.prepend(item);
  strip.children[keptReceipts]?.remove();
}

/** @param {unknown} error */
export function showError(error) {
  write(find("#notice"), error instanceof Error ? error.message : String(error));
  flash(find("#notice"));
}
