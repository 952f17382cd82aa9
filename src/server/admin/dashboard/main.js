// Asks the sidecar once a second, and hands the answer to each part of the page.

import { Refusal, ask, clearErrors } from "./api.js";
import { updateCharts } from "./charts.js";
import { find, setText } from "./dom.js";
import { showFlow, stopFlow } from "./flow.js";
import { time } from "./format.js";
import { askForToken, showSpaces, updateHotKeys } from "./keys.js";
import { showMembers } from "./members.js";
import { showMode } from "./mode.js";
import { showDiagnosis, showSummary } from "./verdicts.js";

const EVERY_MS = 1000;

let heardAt;

function show(status) {
  heardAt = Date.now();
  if (document.body.classList.contains("out-of-touch")) clearErrors("silence");
  document.body.classList.remove("out-of-touch");
  setText(find("#node"), `${status.host} · ${status.listen}`);
  setText(find("#about"), `${status.version} · up ${time(status.uptime_ms)}`);
  showDiagnosis(status.diagnosis);
  showFlow(status);
  showMembers(status);
  showSpaces(status.spaces);
  showMode(status);
}

function showSilence(error) {
  document.body.classList.add("out-of-touch");
  stopFlow();
  if (error instanceof Refusal) {
    const title = error.needsToken ? "This page needs the token" : "The sidecar refuses this page";
    showSummary({ health: "warning", title, detail: error.message });
    if (error.needsToken) askForToken();
    return;
  }
  const age = heardAt ? ` The figures below are ${time(Date.now() - heardAt)} old.` : "";
  showSummary({
    health: "failing",
    title: "The sidecar does not answer",
    detail: `It has stopped, or this browser cannot reach it.${age}`,
  });
}

async function update() {
  const began = performance.now();
  try {
    const status = await ask("status");
    show(status);
    await Promise.all([updateCharts(status), updateHotKeys()]);
  } catch (error) {
    showSilence(error);
  }
  setTimeout(update, Math.max(EVERY_MS / 4, began + EVERY_MS - performance.now()));
}

// The system's choice of light or dark, until the operator makes another.
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

find("#theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  localStorage.setItem("theme", root.dataset.theme);
});

update();
