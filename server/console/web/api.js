// The session's secret is in localStorage, which unlike a cookie belongs to one port, and is never sent unasked.
// A reverse proxy may have the consoles of several servers under one origin, each with its own prefix.
const sessionKey = `ramify.session${location.pathname.replace(/\/console\/$/, "")}`;
// The server gives up after 8 s.
const patience = 12_000;

/** Fires "signedin" when another tab does, "signedout", and "trouble" when the answer of trouble() may have changed. */
export const events = new EventTarget();

export class Failure extends Error {
  /** @param {number} status is 0 if the console did not answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

/** @template {keyof Answers} Name
 * @param {"GET" | "POST"} method @param {Name} name @param {Record<string, string>} query
 * @param {AbortSignal} [signal] @param {string} [secret] @returns {Promise<Answers[Name]>} */
export async function call(method, name, query, signal, secret = localStorage.getItem(sessionKey) ?? "") {
  const stop = new AbortController();
  const abort = () => stop.abort();
  const timer = setTimeout(abort, patience);
  signal?.addEventListener("abort", abort);
  const headers = { Authorization: `Bearer ${secret}`, "Ramify-Page-Origin": location.origin };
  let response, body;
  try {
    response = await fetch(`api/${name}?${new URLSearchParams(query)}`, { method, signal: stop.signal, headers });
    body = await response.json();
  } catch {
    throw new Failure(0, "the console's server does not answer");
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
  if (response.ok) return body;
  if (response.status === 401 && secret === localStorage.getItem(sessionKey)) {
    localStorage.removeItem(sessionKey);
    events.dispatchEvent(new Event("signedout"));
  }
  throw new Failure(response.status, body.error ?? `the answer was ${response.status}`);
}

/** @param {unknown} thrown */
export function asFailure(thrown) {
  if (thrown instanceof Failure) return thrown;
  throw thrown;
}

export const signedIn = () => localStorage.getItem(sessionKey) !== null;

// Another tab has signed in or out.
addEventListener("storage", ({ key }) => {
  if (key === sessionKey || key === null) events.dispatchEvent(new Event(signedIn() ? "signedin" : "signedout"));
});

/** @param {string} code */
export async function signIn(code) {
  const { session } = await call("POST", "sign-in", {}, undefined, encodeURIComponent(code));
  const former = localStorage.getItem(sessionKey);
  localStorage.setItem(sessionKey, session);
  if (former) await call("POST", "sign-out", {}, undefined, former);
}

/** Forgets the session at once. It resolves to why the server may still have it, if so. */
export async function signOut() {
  const secret = localStorage.getItem(sessionKey) ?? "";
  localStorage.removeItem(sessionKey);
  return call("POST", "sign-out", {}, undefined, secret).then(() => undefined, asFailure);
}

/** @type {Map<object, Failure>} */
const failing = new Map();

/** Why what is shown is out of date, if it is.
 * @returns {Failure | undefined} */
export const trouble = () => [...failing.values()].sort((a, b) => a.status - b.status)[0];

/** @param {object} watcher @param {Failure} [failure] */
function report(watcher, failure) {
  if (failure) failing.set(watcher, failure);
  if (failure || failing.delete(watcher)) events.dispatchEvent(new Event("trouble"));
}

/** What a page lives by: it ends with signal, and redraw shows its state.
 * @typedef {{signal: AbortSignal, redraw: () => void}} Life */

/** Keeps the latest answer to a call, asking again after each pause while the tab can be seen.
 * refresh cuts a pause short. A passing failure leaves the last answer in place; a refusal takes it away.
 * @template {keyof Answers} Name
 * @param {Life} life @param {Name} name @param {Record<string, string>} query @param {number} pause
 * @param {(answer: Answers[Name]) => void | Promise<void>} [each] is waited for before the answer is shown. */
export function watch({ signal, redraw }, name, query, pause, each) {
  let endPause = () => {};
  /** @type {{answer?: Answers[Name], failure?: Failure, refresh: () => void}} */
  const latest = { refresh: () => endPause() };
  const ask = async () => {
    const got = await call("GET", name, query, signal).catch(asFailure);
    if (signal.aborted) return;
    if (got instanceof Failure) {
      if (!got.passing || !latest.answer) [latest.answer, latest.failure] = [undefined, got];
      report(latest, got.passing ? got : undefined);
    } else {
      await each?.(got);
      if (signal.aborted) return;
      [latest.answer, latest.failure] = [got, undefined];
      report(latest);
    }
    redraw();
  };
  signal.addEventListener("abort", () => report(latest));
  (async () => {
    for (let first = true; !signal.aborted; first = false) {
      const refreshed = new Promise((wake) => (endPause = () => wake(undefined)));
      if (first || !document.hidden) await ask();
      await Promise.race([refreshed, new Promise((wake) => setTimeout(wake, pause))]);
    }
  })();
  return latest;
}
