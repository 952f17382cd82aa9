// Hot keys, the look-up of one key, and the token that both may need.

import { ask, explain, hasToken, setToken } from "./api.js";
import { element, find, setChildren, setText } from "./dom.js";
import { rate, size, time, visible } from "./format.js";

const SHOWN = 8;

const list = find("#hot-keys");
const spaceChoice = find("#hot-space");
const unlock = find("#unlock");
const lookup = find("#lookup");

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

async function lookUp(key) {
  const number = ++lookups;
  const [facts, problem] = await ask("inspect", { key }).then(
    (info) => [describeKey(info), ""],
    (error) => [[], explain(error)],
  );
  if (number !== lookups) return;
  setChildren(find("#lookup-result"), facts.flatMap(([name, text, health]) => [
    element("dt", {}, name),
    element("dd", { "data-health": health }, text),
  ]));
  setText(find("#lookup-error"), problem);
}

lookup.addEventListener("submit", (event) => {
  event.preventDefault();
  lookUp(lookup.elements.key.value);
});

// ---- Hot keys ----

// Rows are kept and refilled, since a button that is replaced under the pointer loses its click.
function addRow() {
  const button = element("button", { type: "button" }, element("code"), element("span"));
  button.addEventListener("click", () => {
    lookup.elements.key.value = button.value;
    lookup.scrollIntoView({ block: "nearest" });
    lookUp(button.value);
  });
  return list.appendChild(element("li", {}, button));
}

function showHotKeys(keys, note) {
  const hottest = keys.sort((a, b) => b.reads_per_second - a.reads_per_second).slice(0, SHOWN);
  hottest.forEach(({ key, reads_per_second: reads }, index) => {
    const button = (list.children[index] ?? addRow()).firstChild;
    button.value = key;
    button.title = visible(key);
    button.style.setProperty("--share", `${(100 * reads) / hottest[0].reads_per_second}%`);
    setText(button.firstChild, visible(key));
    setText(button.lastChild, rate(reads));
  });
  while (list.children.length > hottest.length) list.lastChild.remove();
  setText(find("#hot-note"), hottest.length ? "" : note);
}

export function showSpaces(spaces) {
  const options = spaces.map(({ name }) => element("option", { value: name }, name));
  setChildren(spaceChoice, [element("option", { value: "" }, "All spaces"), ...options]);
  lookup.elements.key.placeholder = `${spaces.find(({ name }) => name !== "*")?.name ?? "key"}:123`;
}

export async function updateHotKeys() {
  if (!unlock.hidden) return;
  const space = spaceChoice.value && `&space=${encodeURIComponent(spaceChoice.value)}`;
  try {
    showHotKeys((await ask(`hot?top=${SHOWN}${space}`)).keys, "No key has been read lately.");
  } catch (error) {
    if (error.needsToken) askForToken();
    else showHotKeys([], explain(error));
  }
}

export function askForToken() {
  unlock.hidden = false;
  showHotKeys([], hasToken() ? "That token is wrong." : "");
}

spaceChoice.addEventListener("change", updateHotKeys);

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(unlock.elements.token.value);
  unlock.reset();
  unlock.hidden = true;
  updateHotKeys();
});
