// Times are shown and read in the browser's zone, and whatever is shown can be typed back.

/** @param {number} n */
const two = (n) => String(n).padStart(2, "0");

/** @param {Date} time */
const dayOf = (time) => `${time.getFullYear()}-${two(time.getMonth() + 1)}-${two(time.getDate())}`;

/** @param {Date} time */
const clockOf = (time) => [time.getHours(), time.getMinutes(), time.getSeconds()].map(two).join(":");

/** The zone at a moment, as in UTC+05:30.
 * @param {Date} time */
export function zoneOf(time) {
  const ahead = -time.getTimezoneOffset(), minutes = Math.abs(ahead);
  return ahead === 0 ? "UTC" : `UTC${ahead < 0 ? "-" : "+"}${two(Math.floor(minutes / 60))}:${two(minutes % 60)}`;
}

/** Leaves out the date of today.
 * @param {Date} time */
export const shortTime = (time) => (dayOf(time) === dayOf(new Date()) ? clockOf(time) : `${dayOf(time)} ${clockOf(time)}`);

/** @param {Date} time */
export const fullTime = (time) => `${dayOf(time)} ${clockOf(time)}.${String(time.getMilliseconds()).padStart(3, "0")} ${zoneOf(time)}`;

const typedTime = /^(?:(?<day>\d{4}-\d\d-\d\d)(?:[T ]+(?=\d)|$))?(?:(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?)?$/;

/** Gives a typed time the browser's zone, since the server would read it in its own. A time without a date is of today.
 * Any other position is left for the server to read or refuse.
 * @param {string} position */
export function withZone(position) {
  const parts = position && typedTime.exec(position)?.groups;
  if (!parts) return position.replace(/ UTC$/, "Z").replace(/ UTC(?=[+-])/, "");
  const { day = dayOf(new Date()), hour = "0", minute = "00", second = "00" } = parts;
  const time = new Date(`${day}T${hour.padStart(2, "0")}:${minute}:${second.replace(",", ".")}`);
  // Date makes 31 February a day in March.
  return dayOf(time) === day ? time.toISOString() : position;
}
