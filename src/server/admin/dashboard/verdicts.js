// The top of the page: what is wrong, in the sidecar's own words.

import { element, find, setChildren, setText } from "./dom.js";

const PARTS = ["redis", "answers", "database", "feed"];
const MOST_FINDINGS = 3;

function show(box, verdict) {
  box.dataset.health = verdict.health;
  setText(find("h1, h2", box), verdict.title);
  setText(find("p", box), verdict.detail);
}

const item = ({ health, title, detail }) =>
  element("li", { "data-health": health }, element("b", {}, `${title}.`), detail);

export function showSummary(verdict, findings = [], notes = []) {
  show(find("#summary"), verdict);
  document.body.dataset.state = verdict.health;
  document.title = `${verdict.title} · Tierce`;
  const items = findings.slice(0, MOST_FINDINGS).map(item);
  const more = findings.length - items.length;
  if (more) items.push(element("li", {}, `And ${more} more: tierce status lists them all.`));
  setChildren(find("#findings"), items);
  setChildren(find("#notes"), notes.map(item));
}

export function showDiagnosis(diagnosis) {
  const { summary, findings, notes } = diagnosis;
  const same = (a, b) => a.title === b.title && a.detail === b.detail;
  const verdicts = PARTS.map((part) => diagnosis[part]).filter(Boolean);
  const others = findings.slice(1).filter((one) => !verdicts.some((v) => same(v, one)));
  showSummary(summary, others, notes);
  for (const part of PARTS) {
    const box = find(`#${part}`);
    box.hidden = !diagnosis[part] || same(diagnosis[part], summary);
    if (diagnosis[part]) show(box, diagnosis[part]);
  }
}
