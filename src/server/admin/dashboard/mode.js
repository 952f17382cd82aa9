// The mode switch. Picking a mode only explains it; a second press sets it.

import { ask, clearErrors, showError } from "./api.js";
import { find, setText } from "./dom.js";
import { time } from "./format.js";

const EFFECTS = {
  normal: "Misses are loaded from the database, within its limits.",
  degraded: "Optional spaces stop loading, and stale copies are served at once.",
  "cache-only": "The database gets no loads. Stale copies are served, and other misses fail.",
  bypass: "Every read goes to the database, within its limits. Reads past those fail.",
};

const form = find("#mode");
const { mode: choice, duration } = form.elements;

let current = { mode: "normal", mode_left_ms: 0 };
let picking = false;

// A new duration counts from now, so it may shorten the current mode as well as extend it.
function action() {
  const isCurrent = choice.value === current.mode && current.mode_left_ms;
  return isCurrent ? `End ${duration.value.trim()} from now` : "Switch";
}

function show() {
  const { mode, mode_left_ms: left } = current;
  if (!picking) choice.value = mode;
  find("#mode-confirm").hidden = !picking;
  find("#mode-duration").hidden = choice.value === "normal";
  setText(find("#mode-apply"), action());
  const ending = left ? `It ends in ${time(left)}.` : "Failing or slow loads began it. It ends by itself.";
  const plain = picking || mode === "normal";
  setText(find("#mode-effect"), plain ? EFFECTS[choice.value] : `${EFFECTS[mode]} ${ending}`);

  const badge = find("#mode-badge");
  badge.dataset.health = mode === "normal" ? "none" : "warning";
  setText(badge, left ? `${mode} · ${time(left)}` : `${mode} mode`);
}

function settle(isPicking, error) {
  picking = isPicking;
  showError(find("#mode-error"), error);
  show();
}

export function showMode(status) {
  current = status;
  show();
}

// A click, and not a change, so that the current mode can be picked again to change its end.
for (const input of choice) {
  input.addEventListener("click", () => settle(input.value !== "normal" || current.mode !== "normal"));
}

duration.addEventListener("input", () => {
  clearErrors("input", form);
  show();
});

find("#mode-cancel").addEventListener("click", () => settle(false));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!picking) return;
  try {
    const length = choice.value === "normal" ? undefined : duration.value.trim();
    current = await ask("mode", { mode: choice.value, for: length });
    settle(false);
  } catch (error) {
    settle(true, error);
  }
});
