// Numbers as people read them.

export const NOTHING = "–";

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const round = (number, places) => Number(number.toFixed(places));

export const count = (number) => (number < 10 ? String(round(number, 1)) : whole.format(number));
export const compact = (number) =>
  number < 1000 ? count(number) : short.format(number).replace("K", "k");
export const rate = (number) => `${compact(number)}/s`;

// Never rounds to none or to all.
export function percent(share) {
  if (!Number.isFinite(share)) return NOTHING;
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${round(100 * Math.min(share, 1), 1)}%`;
}

export function time(ms) {
  if (!Number.isFinite(ms)) return NOTHING;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const pair = (first, rest, unit) => (rest ? `${first} ${rest} ${unit}` : first);
  if (ms < 10) return `${Number(ms.toPrecision(2))} ms`;
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (seconds < 60) return `${count(ms / 1000)} s`;
  if (hours < 1) return pair(`${minutes} min`, seconds % 60, "s");
  if (hours < 24) return pair(`${hours} h`, minutes % 60, "min");
  return pair(`${Math.floor(hours / 24)} d`, hours % 24, "h");
}

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${count(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

// Shows the characters of a key that would hide, or reorder, the rest of it.
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
