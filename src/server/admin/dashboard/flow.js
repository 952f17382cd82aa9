// Live traffic. A lane arches from the reads to each level, passing over the levels that missed,
// and is as wide as the share of reads that end there.

import { find, setText } from "./dom.js";
import { compact, count, percent, rate, size, time } from "./format.js";

const FRAME_MS = 20; // and then the next refresh of the screen
const STILL_FRAME_MS = 500;
const SPEED = 9; // rem a second

const canvas = find("#flow canvas");
const source = find("#station-reads");
const stillness = matchMedia("(prefers-reduced-motion: reduce)");
const lanes = ["l1", "l2", "origin"].map((name) => ({
  station: find(`#station-${name}`),
  rate: 0,
  share: 0,
  weight: 0, // follows the share, smoothly
  dots: [],
}));

function showStation(station, { figure, caption, detail, badge = "", health = "ok" }) {
  station.dataset.health = health;
  setText(find("strong", station), figure);
  setText(find("span", station), caption);
  setText(find("p", station), detail);
  setText(find(".badge", station), badge);
}

const afterLatency = (latency, text) => (latency ? `p99 ${time(latency.p99_ms)} · ${text}` : text);

function redisState({ totals, recent, diagnosis }) {
  const { shards, redis_up: up } = totals;
  if (!shards) return { health: "none", badge: "none", detail: "No Redis is configured" };
  const { health } = diagnosis.redis;
  const outbox = `${count(totals.outbox_items)} in the outbox`;
  if (!up) return { health, badge: "down", detail: `Skipped · ${outbox}` };
  const badge = { warning: "unsteady", failing: "partly down" }[health];
  return { health, badge, detail: afterLatency(recent.redis_latency, outbox) };
}

// A space that clients fill has permits of its own, which are not the database's.
function originState({ origins, recent, diagnosis, mode }) {
  const { health } = diagnosis.database;
  const databases = origins.filter((origin) => !origin.filled_by_clients);
  const sum = (name) => (databases.length ? databases : origins).reduce((all, one) => all + one[name], 0);
  const permits = `${sum("loads_running")} of ${sum("max_loads")} permits in use`;
  const detail = afterLatency(recent.origin_latency, permits);
  if (mode === "cache-only") return { health: "warning", badge: "paused", detail };
  return { health, badge: { warning: "strained", failing: "failing" }[health], detail };
}

export function showFlow(status) {
  const { recent, totals, diagnosis } = status;
  showStation(source, {
    figure: compact(recent.reads),
    caption: "a second",
    detail: `Clients: ${count(status.connections)} · ${compact(totals.reads)} reads since the start`,
    health: recent.failed ? diagnosis.answers.health : "ok",
    badge: recent.failed ? `${percent(recent.failed / recent.reads)} fail` : "",
  });
  const memory = `${size(totals.memory_bytes)} of ${size(totals.memory_limit_bytes)}`;
  const copies = `${count(totals.entries)} ${totals.entries === 1 ? "copy" : "copies"}`;
  const states = [
    { reads: recent.at_l1, detail: `${copies} · ${memory}` },
    { reads: recent.at_l2, ...redisState(status) },
    { reads: recent.at_origin, ...originState(status) },
  ];
  lanes.forEach((lane, index) => {
    const { reads, ...state } = states[index];
    const share = reads / recent.reads;
    showStation(lane.station, { figure: percent(share), caption: rate(reads), ...state });
    Object.assign(lane, { rate: reads, share: share || 0 });
  });
}

export function stopFlow() {
  for (const lane of lanes) Object.assign(lane, { rate: 0, share: 0 });
}

// ---- Drawing ----

// Up from `left`, along `top` and down to `right`. The corners are parts of circles.
class Arch {
  constructor(geometry) {
    Object.assign(this, geometry);
    const { left, right, top, bottom, rising, falling } = this;
    this.parts = [
      bottom - top - rising,
      (rising * Math.PI) / 2,
      right - left - rising - falling,
      (falling * Math.PI) / 2,
      bottom - top - falling,
    ];
    this.length = this.parts.reduce((sum, part) => sum + part);
  }

  trace(context) {
    context.beginPath();
    context.moveTo(this.left, this.bottom);
    context.arcTo(this.left, this.top, this.right, this.top, this.rising);
    context.arcTo(this.right, this.top, this.right, this.bottom, this.falling);
    context.lineTo(this.right, this.bottom);
  }

  // `aside` is the distance from the lane's middle, outwards.
  pointAt(distance, aside) {
    const { left, right, top, bottom, rising, falling, parts } = this;
    let part = 0;
    for (; part < 4 && distance > parts[part]; part++) distance -= parts[part];
    const onCircle = (x, radius, angle) => [
      x + (radius + aside) * Math.cos(angle),
      top + radius + (radius + aside) * Math.sin(angle),
    ];
    if (part === 0) return [left - aside, bottom - distance];
    if (part === 1) return onCircle(left + rising, rising, Math.PI + distance / rising);
    if (part === 2) return [left + rising + distance, top - aside];
    if (part === 3) return onCircle(right - falling, falling, distance / falling - Math.PI / 2);
    return [right + aside, top + falling + distance];
  }
}

// The lanes leave the source side by side, and turn about one centre.
function layOut(box) {
  const unit = box.height / 100;
  const middleOf = (station) => {
    const { left, width } = station.getBoundingClientRect();
    return left + width / 2 - box.left;
  };
  const gap = 4 * unit;
  const inner = 14 * unit;
  const widths = lanes.map((lane) => (2.5 + 34 * lane.weight) * unit);
  const centre = middleOf(source) + (widths[0] + widths[1] + widths[2]) / 2 + gap + inner;
  let edge = inner;
  return lanes.map((lane, index) => {
    const width = widths[index];
    const rising = edge + width / 2;
    const right = middleOf(lane.station);
    edge += width + gap;
    return new Arch({
      left: centre - rising,
      right,
      top: box.height - 6 * unit - rising,
      bottom: box.height,
      rising,
      falling: Math.max(1, Math.min(rising, right - centre)),
      width,
    });
  });
}

// `along` runs from 0 to 1, and `aside` from one edge of the lane to the other.
const newDot = (along) => ({ along, aside: Math.random() - 0.5, pace: 0.8 + 0.4 * Math.random() });

// Below a few reads a second, a dot is a read.
function moveDots(lane, arch, seconds, rem) {
  const perSecond = Math.min(lane.rate, 2 * Math.log10(1 + lane.rate) * (1 + 8 * lane.share));
  const journey = arch.length / (SPEED * rem);
  if (!perSecond) lane.dots = [];
  if (!lane.dots.length && perSecond > 1) {
    lane.dots = Array.from({ length: perSecond * journey }, () => newDot(Math.random()));
  }
  if (stillness.matches) return;
  for (let due = perSecond * seconds; Math.random() < due; due--) lane.dots.push(newDot(0));
  for (const dot of lane.dots) dot.along += (dot.pace * seconds) / journey;
  lane.dots = lane.dots.filter((dot) => dot.along < 1);
}

function drawLane(context, lane, arch, rem) {
  const idle = !lane.rate;
  context.strokeStyle = context.fillStyle = getComputedStyle(find("h2", lane.station)).color;
  context.setLineDash(idle ? [0.35 * rem, 0.45 * rem] : []);
  context.lineWidth = idle ? 0.12 * rem : arch.width;
  context.globalAlpha = idle ? 0.7 : 0.22;
  arch.trace(context);
  context.stroke();

  const radius = Math.min(0.15 * rem, arch.width / 2);
  const room = Math.max(0, arch.width - 3.5 * radius);
  context.globalAlpha = 1;
  context.beginPath();
  for (const dot of lane.dots) {
    const [x, y] = arch.pointAt(dot.along * arch.length, dot.aside * room);
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  }
  context.fill();
}

let drawnAt = 0;

function draw(now) {
  const moving = !stillness.matches && lanes.some((lane) => lane.rate);
  setTimeout(() => requestAnimationFrame(draw), moving ? FRAME_MS : STILL_FRAME_MS);
  const seconds = Math.min(0.5, (now - drawnAt) / 1000);
  drawnAt = now;
  const box = canvas.getBoundingClientRect();
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  canvas.width = box.width * devicePixelRatio;
  canvas.height = box.height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  // The root keeps a small share in sight.
  for (const lane of lanes) lane.weight += (Math.sqrt(lane.share) - lane.weight) * Math.min(1, 4 * seconds);
  layOut(box).forEach((arch, index) => {
    moveDots(lanes[index], arch, seconds, rem);
    drawLane(context, lanes[index], arch, rem);
  });
}

requestAnimationFrame(draw);
