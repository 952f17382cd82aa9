// Charts of the sidecar's last quarter of an hour.

import { ask } from "./api.js";
import { element, find, setChildren, shape } from "./dom.js";
import { NOTHING, compact, percent, time } from "./format.js";

const KEPT_MS = 900_000;

// A scale has the values of its grid lines, and places a value between 0 and 1.
function linearScale(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  const top = power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= Math.max(most, 2));
  return { ticks: [0, top / 2, top], place: (value) => value / top };
}

function latencyScale(most) {
  const ticks = most > 1000 ? [0.1, 10, 1000, 10000] : most > 10 ? [0.1, 10, 1000] : [0.1, 1, 10];
  const decades = Math.log10(ticks.at(-1) / 0.1);
  return { ticks, place: (value) => Math.max(0, Math.log10(value / 0.1) / decades) };
}

const shareScale = () => ({ ticks: [0, 0.5, 1], place: (value) => value });

// A series is its label, its colour's class, and its value in one second: NaN if it has none.
const CHARTS = [
  {
    title: "Reads a second, by level",
    scale: linearScale,
    format: compact,
    filled: true,
    series: [
      ["L1", "l1", (s) => s.at_l1],
      ["L2", "l2", (s) => s.at_l2],
      ["Origin", "origin", (s) => s.at_origin],
    ],
  },
  {
    title: "Hit ratio",
    scale: shareScale,
    format: percent,
    series: [
      ["L1", "l1", (s) => s.at_l1 / s.reads],
      ["L2, of L1's misses", "l2", (s) => s.at_l2 / (s.reads - s.at_l1)],
    ],
  },
  {
    title: "Latency, 99th percentile",
    scale: latencyScale,
    format: time,
    series: [
      ["Redis", "l2", (s) => s.redis_latency?.p99_ms],
      ["Origin", "origin", (s) => s.origin_latency?.p99_ms],
    ],
  },
  {
    title: "Stale and failed, a second",
    scale: linearScale,
    format: compact,
    filled: true,
    series: [
      ["Stale", "warning", (s) => s.stale],
      ["Errors", "failing", (s) => s.failed],
      ["Shed loads", "origin", (s) => s.shed],
    ],
  },
];

let seconds = [];
let instance;
let chosenRange; // until the operator picks one, it grows with the history
let pointedAgo; // milliseconds before the newest second

const newest = () => seconds.at(-1)?.uptime_ms ?? 0;

function rangeMs() {
  const inputs = [...find("#range").elements];
  const shown = chosenRange ?? inputs.find((input) => input.value >= seconds.length) ?? inputs.at(-1);
  shown.checked = true;
  return 1000 * shown.value;
}

// Splits the seconds into runs of those that pass.
function runsOf(list, passes) {
  const runs = [[]];
  for (const second of list) {
    if (passes(second)) runs.at(-1).push(second);
    else runs.push([]);
  }
  return runs.filter((run) => run.length);
}

function drawSeries(chart, [, hue, valueOf], shown, x, y) {
  // A line of zeros would hide the others.
  if (chart.filled && !shown.some(valueOf)) return [];
  return runsOf(shown, (second) => Number.isFinite(valueOf(second))).flatMap((run) => {
    const line = `M${run.map((s) => `${x(s.uptime_ms)},${y(valueOf(s))}`).join("L")}h0`;
    const area = `${line}V${y(0)}H${x(run[0].uptime_ms)}Z`;
    const paths = [shape("path", { class: `line ${hue}`, d: line })];
    return chart.filled ? [shape("path", { class: `area ${hue}`, d: area }), ...paths] : paths;
  });
}

function drawChart(chart, shown, range, pointed) {
  const { width, height } = chart.svg.getBoundingClientRect();
  const rem = height / 8;
  const [left, top, bottom] = [3.3 * rem, 0.5 * rem, height - 1.4 * rem];
  const values = chart.series.flatMap(([, , valueOf]) => shown.map(valueOf)).filter(Number.isFinite);
  const scale = chart.scale(Math.max(0, ...values));
  const x = (at) => Math.max(left, width - ((newest() - at) / range) * (width - left)).toFixed(1);
  const y = (value) => (bottom - Math.min(1, scale.place(value)) * (bottom - top)).toFixed(1);
  const label = (text, at, anchor) => shape("text", { ...at, "text-anchor": anchor }, text);
  const foot = height - 0.2 * rem;
  chart.agoAt = (offset) => ((width - offset) / (width - left)) * range;

  const now = pointed ? new Date(Date.now() - newest() + pointed.uptime_ms).toLocaleTimeString() : "now";
  chart.svg.replaceChildren(
    ...runsOf(shown, (second) => second.redis_down).map((run) =>
      shape("path", {
        class: "outage",
        d: `M${x(run[0].uptime_ms - 1000)},${top}H${x(run.at(-1).uptime_ms)}V${bottom}H${x(run[0].uptime_ms - 1000)}Z`,
      })),
    ...scale.ticks.flatMap((tick) => [
      shape("path", { class: "grid", d: `M${left},${y(tick)}H${width}` }),
      label(chart.format(tick), { x: left - 0.4 * rem, y: y(tick), dy: "0.35em" }, "end"),
    ]),
    label(`${time(range)} ago`, { x: left, y: foot }, "start"),
    label(now, { x: width, y: foot }, "end"),
    ...chart.series.toReversed().flatMap((series) => drawSeries(chart, series, shown, x, y)),
    shape("path", { class: "cursor", d: pointed && `M${x(pointed.uptime_ms)},${top}V${bottom}` }),
  );

  const current = pointed ?? shown.at(-1);
  setChildren(chart.legend, chart.series.map(([name, hue, valueOf]) => {
    const value = current && valueOf(current);
    const figure = element("b", {}, Number.isFinite(value) ? chart.format(value) : NOTHING);
    return element("li", { class: hue }, name, figure);
  }));
}

function draw() {
  const range = rangeMs();
  const shown = seconds.filter((second) => second.uptime_ms >= newest() - range);
  const pointed = shown.findLast((second) => second.uptime_ms <= newest() - pointedAgo + 500);
  for (const chart of CHARTS) drawChart(chart, shown, range, pointed);
  find("#outage-key").hidden = !shown.some((second) => second.redis_down);
}

export async function updateCharts(status) {
  if (status.instance !== instance) seconds = []; // the sidecar has restarted
  instance = status.instance;
  const reply = await ask(`history?after=${newest()}`);
  if (reply.instance === instance) seconds.push(...reply.seconds);
  const oldest = newest() - KEPT_MS;
  seconds = seconds.filter((second) => second.uptime_ms >= oldest);
  draw();
}

function point(ago) {
  pointedAgo = ago;
  draw();
}

for (const chart of CHARTS) {
  chart.svg = shape("svg", { role: "img", "aria-label": chart.title });
  chart.legend = element("ul", { class: "legend" });
  const heading = element("h2", {}, chart.title);
  find("#charts").append(element("div", { class: "chart" }, heading, chart.legend, chart.svg));
  chart.svg.addEventListener("pointermove", (event) =>
    point(chart.agoAt?.(event.clientX - chart.svg.getBoundingClientRect().left)));
  chart.svg.addEventListener("pointerleave", () => point(undefined));
}

find("#range").addEventListener("change", (event) => {
  chosenRange = event.target;
  draw();
});
addEventListener("resize", draw);
