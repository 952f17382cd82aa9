// Hot keys, the look-up of one key, and the token that both may need.

import { ask, clearErrors, explain, hasToken, setToken, showError } from "./api.js";
import { element, find, setChildren, setText } from "./dom.js";
import { NOTHING, rate, size, time, visible } from "./format.js";

const SHOWN = 8;

const list = find("#hot-keys");
const spaceChoice = find("#hot-space");
const unlock = find("#unlock");
const lookup = find("#lookup");
const keyField = lookup.elements.key;

// ---- The look-up ----

function describeCopy(copy) {
  if (!copy.held) return [copy.state];
  const content = copy.absent ? "no such row" : size(copy.size);
  const left = copy.ttl_ms > 365 * 86400000 ? "does not expire" : `${time(copy.ttl_ms)} left`;
  const life = `${time(copy.age_ms)} old, ${left}`;
  return [`${copy.state}: ${content}, ${life}`, copy.fresh ? "ok" : "warning"];
}

function describeKey(info) {
  return [
    ["Space", info.space],
    ["Id", visible(info.id)],
    ["L1", ...describeCopy(info.l1)],
    ["L2", ...describeCopy(info.l2)],
    ["Shard", info.shard_problem ? `${info.shard}: ${info.shard_problem}` : info.shard],
    ["Tags", visible(info.tags.join(", "))],
    ["Lease", info.lease_left_ms > 0 && `held for a load, ${time(info.lease_left_ms)} left`],
    ["Flight", info.loading && "this node is loading it now"],
    ["Outbox", info.in_outbox && "its invalidation has not reached Redis", "warning"],
    ["As of", new Date().toLocaleTimeString()],
  ].filter(([, text]) => text);
}

let lookups = 0;
let picked; // the hot key in the field, whose text may not be its bytes

// A key that is not UTF-8 comes with its bytes, and is asked for by them.
const identify = ({ key, key_hex }) => (key_hex ? { key_hex } : { key });
const isSame = (a, b) => a.key === b.key && a.key_hex === b.key_hex;

function spell({ key, key_hex: hex }) {
  const asText = (byte) => (byte < "80" ? String.fromCharCode(parseInt(byte, 16)) : `\\x${byte}`);
  return visible(hex ? hex.toLowerCase().replace(/../g, asText) : key);
}

async function lookUp() {
  const number = ++lookups;
  const [facts, error] = await ask("inspect", identify(picked ?? { key: keyField.value })).then(
    (info) => [describeKey(info)],
    (refusal) => [[], refusal],
  );
  if (number !== lookups) return;
  setChildren(find("#lookup-result"), facts.flatMap(([name, text, health]) => [
    element("dt", {}, name),
    element("dd", { "data-health": health }, text),
  ]));
  showError(find("#lookup-error"), error);
  lookup.scrollIntoView({ block: "nearest" });
}

lookup.addEventListener("submit", (event) => {
  event.preventDefault();
  lookUp();
});

keyField.addEventListener("input", () => {
  picked = undefined;
  clearErrors("input", lookup);
});

// ---- Hot keys ----

let listed = [];

// Rows are kept and refilled, since a button that is replaced under the pointer loses its click.
function addRow(index) {
  const button = element("button", { type: "button" }, element("code"), element("span"));
  button.addEventListener("click", () => {
    picked = listed[index];
    keyField.value = spell(picked);
    lookUp();
  });
  return list.appendChild(element("li", {}, button));
}

function fillRows(keys, note) {
  listed = keys;
  const most = Math.max(...keys.map((entry) => entry.reads_per_second ?? 0));
  keys.forEach((entry, index) => {
    const button = (list.children[index] ?? addRow(index)).firstChild;
    const reads = entry.reads_per_second;
    button.title = spell(entry);
    button.style.setProperty("--share", `${(100 * reads) / most || 0}%`);
    setText(button.firstChild, spell(entry));
    setText(button.lastChild, reads === undefined ? NOTHING : rate(reads));
  });
  while (list.children.length > keys.length) list.lastChild.remove();
  setText(find("#hot-note"), keys.length ? "" : note);
}

// While the pointer or the focus is in the list, only the rates change.
function showHotKeys(keys) {
  const isHeld = listed.length && list.matches(":hover, :focus-within");
  const renew = (old) => keys.find((key) => isSame(key, old)) ?? { ...old, reads_per_second: undefined };
  const hottest = keys.toSorted((a, b) => b.reads_per_second - a.reads_per_second).slice(0, SHOWN);
  fillRows(isHeld ? listed.map(renew) : hottest, "No key has been read lately.");
}

export function showSpaces(spaces) {
  const names = spaces.map(({ name }) => name).sort();
  const options = names.map((name) => element("option", { value: name }, name));
  setChildren(spaceChoice, [element("option", { value: "" }, "All spaces"), ...options]);
  keyField.placeholder = `${names.find((name) => name !== "*") ?? "key"}:123`;
}

async function askForHotKeys() {
  const space = spaceChoice.value && `&space=${encodeURIComponent(spaceChoice.value)}`;
  try {
    showHotKeys((await ask(`hot?top=${SHOWN}${space}`)).keys);
    if (unlock.contains(document.activeElement)) spaceChoice.focus();
    unlock.hidden = true;
    clearErrors("token");
  } catch (error) {
    if (error.needsToken) askForToken();
    else fillRows([], explain(error));
  }
}

export async function updateHotKeys() {
  if (unlock.hidden) await askForHotKeys();
}

export function askForToken() {
  unlock.hidden = false;
  fillRows([], hasToken() && !unlock.elements.token.value ? "That token is wrong." : "");
}

spaceChoice.addEventListener("change", updateHotKeys);

unlock.addEventListener("input", () => setText(find("#hot-note"), ""));

// The form stays until the token has proved right, so that its field keeps the focus.
unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(unlock.elements.token.value);
  unlock.reset();
  unlock.elements.token.focus();
  askForHotKeys();
});
