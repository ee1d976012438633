const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

/** @param {number | undefined} n */
export const rate = (n) => (n === undefined ? "–" : `${compact(n)}/s`);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const s = Math.floor(seconds);
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

/** Leaves a text alone that starts with a name such as node-1.
 * @param {string} text */
export const capital = (text) => text.replace(/^[a-z](?=[a-z']*([ ,;]|$))/, (letter) => letter.toUpperCase());

/** @template T @param {T[]} list @param {(item: T) => number} of */
export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
