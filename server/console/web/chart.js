import { html, svg } from "./dom.js";
import { compact, duration } from "./format.js";
import { longestStep, memory } from "./meter.js";
import { card } from "./parts.js";

/** @typedef {import("./meter.js").Series} Series */

// The drawing is this many units each way, and is stretched to its card.
const extent = 1000;

/** The least round number, with a whole half, that is no less than a value.
 * @param {number} value */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Splits a series at its holes. Its latest value holds up to the end, since each series is sampled at its own moments.
 * @param {Series} series @param {number} end */
function unbroken(series, end) {
  /** @type {Series[]} */
  const runs = [];
  series.forEach((sample, i) => {
    if (i === 0 || sample.time - series[i - 1].time > longestStep) runs.push([]);
    runs[runs.length - 1].push(sample);
  });
  const last = series.at(-1);
  if (last && end - last.time < longestStep) runs[runs.length - 1].push({ time: end, value: last.value });
  return runs;
}

/** A chart whose legend has the latest values, or those under the pointer.
 * @param {string} title @param {string} unit @param {[label: string, tone: string, series: Series][]} lines @param {() => void} redraw */
export function openChart(title, unit, lines, redraw) {
  /** @type {number | undefined} */
  let pointer;
  /** @param {Event} event */
  const point = (event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    pointer = event.type === "pointermove" ? (/** @type {PointerEvent} */ (event).clientX - left) / width : undefined;
    redraw();
  };
  return () => {
    const samples = lines.flatMap(([, , series]) => series);
    const end = Math.max(0, ...samples.map(({ time }) => time)), age = end - Math.min(end, ...samples.map(({ time }) => time));
    const span = [30_000, 60_000, 120_000].find((length) => length >= age) ?? memory;
    const top = ceiling(Math.max(0, ...samples.map(({ value }) => value)));
    const x = (/** @type {number} */ time) => (extent * (1 - (end - time) / span)).toFixed(1);
    const y = (/** @type {number} */ value) => (extent * (1 - value / top)).toFixed(1);
    const asked = end - span * (1 - (pointer ?? 1));

    const legend = lines.map(([label, tone, series]) => {
      const sample = series.filter(({ time }) => time <= asked + 500 && time > asked - longestStep).pop();
      return html("span.entry", {}, html("i.swatch", { "data-tone": tone }), label, html("strong", {}, sample ? compact(sample.value) + unit : "–"));
    });
    const paths = lines.map(([, tone, series]) => svg("g", { "data-tone": tone }, unbroken(series, end).flatMap((run) => {
      const d = `M${run.map(({ time, value }) => `${x(time)} ${y(value)}`).join("L")}`;
      return [svg("path.area", { d: `${d}V${extent}H${x(run[0].time)}Z` }), svg("path.line", { d })];
    }))).reverse();
    const ago = (/** @type {number} */ length) => `${duration(length / 1000).replace(" 0s", "")} ago`;
    return card(title, legend, html("div.chart", {},
      html("div.values", {}, [top, top / 2, 0].map((value) => html("span", {}, compact(value)))),
      svg("svg", { viewBox: `0 0 ${extent} ${extent}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time`, onpointermove: point, onpointerleave: point },
        svg("path.grid", { d: [0, extent / 2, extent].map((level) => `M0 ${level}H${extent}`).join("") }),
        paths,
        pointer !== undefined && svg("path.pointer", { d: `M${x(asked)} 0V${extent}` })),
      html("div.times", {}, [ago(span), ago(span / 2), "now"].map((text) => html("span", {}, text)))));
  };
}
