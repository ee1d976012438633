import { asFailure, events, signIn, signOut, signedIn, trouble, watch } from "./api.js";
import { byId, html, patch, resetFields } from "./dom.js";
import { capital } from "./format.js";
import { health, openOverview } from "./overview.js";
import { address, code, empty, icon, notify } from "./parts.js";
import { openQueue } from "./queue.js";
import { openQueues } from "./queues.js";

const themeKey = "ramify.theme";

/** Both end at signing out, and visit also at each change of address. */
let session = new AbortController(), visit = new AbortController();
/** @type {{answer?: Status}} */
let status = {};
/** @type {() => import("./dom.js").Child} */
let view = () => undefined;
let page = "", place = "";

function redraw() {
  const failure = trouble();
  patch(byId("bar"), bar());
  patch(byId("trouble"), failure && html("p", {}, icon("warning"),
    html("strong", {}, failure.status === 0 ? "Disconnected." : "The cluster does not answer."),
    `${capital(failure.message)}. What you see may be out of date. Trying again…`));
  byId("page").classList.toggle("stale", failure?.status === 0);
  patch(byId("page"), html("div.content", { "data-key": place }, view()));
}

function bar() {
  let [state, tone] = status.answer ? health(status.answer) : ["Connecting", "faint"];
  if (trouble()?.status === 0) [state, tone] = ["Disconnected", "bad"];
  else if (trouble() && tone !== "bad") [state, tone] = ["No answer", "bad"];
  /** @param {string} text @param {string} to @param {boolean} current */
  const link = (text, to, current) => html("a", { href: address(to), "aria-current": current && "page" }, text);
  return html("div.content", {},
    html("a.brand", { href: address("") }, html("img", { src: "logo.svg", alt: "" }), "Ramify"),
    html("nav", { "aria-label": "Pages" }, signedIn() && [link("Cluster", "", !page.startsWith("queue")), link("Queues", "queues", page.startsWith("queue"))]),
    signedIn() && html("a.health", { href: address(""), "data-tone": tone }, state),
    html("button.plain", { id: "theme", "aria-label": "Switch between light and dark", title: "Light or dark", onclick: switchTheme }, icon("theme")),
    signedIn() && html("button.plain", { id: "sign-out", title: "Sign out", onclick: leave }, icon("leave"), "Sign out"));
}

function switchTheme() {
  const now = document.documentElement.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.setItem(themeKey, (document.documentElement.dataset.theme = now === "dark" ? "light" : "dark"));
}

async function leave() {
  const ending = signOut();
  showSignedOut("You have signed out");
  const failure = await ending;
  if (failure) notify(`This browser has forgotten the session, but ${failure.message}. Unused, the session ends there within an hour.`, "warning");
}

/** @param {string} title */
function showSignedOut(title) {
  place = "signed out";
  view = () => html("section.card.door", {}, empty("lock", title, "Run this with an admin's token, and open the address that it prints:", code("ramify console")));
  status = {};
  session.abort();
  visit.abort();
  document.title = "Sign in · Ramify";
  redraw();
}

/** @param {string} ticket */
async function enter(ticket) {
  history.replaceState(null, "", address(""));
  const failure = await signIn(ticket).catch(asFailure);
  if (failure && !signedIn()) showSignedOut(capital(failure.message));
  else route();
}

function route() {
  if (location.hash.startsWith("#code=")) return void enter(location.hash.slice("#code=".length));
  if (!signedIn()) return showSignedOut("Sign in to the console");
  if (session.signal.aborted) {
    session = new AbortController();
    status = watch({ signal: session.signal, redraw }, "status", {}, 2000);
  }
  visit.abort();
  visit = new AbortController();
  const [path, search] = location.hash.slice("#/".length).split("?");
  const query = new URLSearchParams(search), life = { signal: visit.signal, redraw }, former = place;
  page = path;
  place = page === "queue" ? query.get("name") ?? "" : page === "queues" ? "Queues" : "Cluster";
  view = page === "queue" ? openQueue(life, query) : page === "queues" ? openQueues(life, query) : openOverview(life, status);
  document.title = `${place} · Ramify`;
  redraw();
  resetFields();
  if (place !== former) {
    scrollTo(0, 0);
    byId("page").focus({ preventScroll: true });
  }
}

/** @param {KeyboardEvent} event */
function goToSearch(event) {
  const busy = event.target instanceof HTMLInputElement || document.querySelector("dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || busy || !signedIn()) return;
  event.preventDefault();
  if (page !== "queues") {
    history.pushState(null, "", address("queues"));
    route();
  }
  byId("search").focus();
}

const theme = localStorage.getItem(themeKey);
if (theme) document.documentElement.dataset.theme = theme;
events.addEventListener("signedout", () => showSignedOut("Your session has ended"));
events.addEventListener("signedin", () => session.signal.aborted && route());
events.addEventListener("trouble", redraw);
addEventListener("hashchange", route);
addEventListener("resize", redraw);
addEventListener("keydown", goToSearch);
session.abort();
route();
