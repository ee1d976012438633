// Refuses options that a call does not know. Otherwise a misspelt filter would subscribe to everything.

import { invalid } from "./errors.js";

const MESSAGE = ["topic", "key", "id", "props", "urgent", "delete", "notBefore", "delay", "trail"];

const KNOWN = {
  connect: ["token", "servers", "url", "timeout", "bufferBytes", "signal"],
  put: [...MESSAGE, "waitApplied", "compress", "replyTo", "signal"],
  request: [...MESSAGE, "signal"],
  reply: ["topic", "key", "props", "signal"],
  consume: ["app", "appFilter", "topic", "filter", "priority", "window", "windowBytes", "limit", "dead", "signal"],
  listen: ["topic", "filter", "from", "coherent", "whole", "snapshot", "onLive", "bufferBytes", "signal"],
  table: ["topic", "filter", "coherent", "onLive", "signal"],
  cache: ["maxEntries", "maxAge", "signal"],
  invalidate: ["signal"],
  setFilter: ["topic", "filter"],
  "a change of a consumer": ["signal"],
  ack: ["wait", "signal"],
  release: ["delay", "reason"],
};

/** These calls may be given a received message, or a copy of one, as their options. */
const PASS_ON = ["put", "request", "reply"];
const RECEIVED = [...MESSAGE, "body", "offset", "replyTo", "attempt", "epoch", "reason", "cursor", "gap"];

/** Throws `invalid` unless the options are an object with only names that the call knows. */
export function checkOptions(call: keyof typeof KNOWN, options: unknown): void {
  const known = KNOWN[call];
  if (typeof options !== "object" || options === null) throw invalid(`the options of ${call} must be an object, with any of ${known.join(", ")}`);
  const received = "body" in options && "offset" in options && PASS_ON.includes(call);
  for (const name of Object.keys(options)) {
    if (known.includes(name) || (received && RECEIVED.includes(name))) continue;
    throw invalid(`${call} has no option "${name}": it takes ${known.join(", ")}`);
  }
}
