// The tables of spaces, shards, origins and feeds.

import { element, find, setChildren } from "./dom.js";
import { NOTHING, compact, count, percent, size, time } from "./format.js";

const WINDOW_MS = 3000;
const MOST_ERRORS = 5;

const byName = (a, b) => a.name.localeCompare(b.name);

// A cell is text, or [text, health].
// Each gets the member now, and a function that gives a counter's recent rate.
const flagged = (text, bad, health) => (bad ? [text, health] : text);
const ofReads = (name, health) => (_, rate) =>
  flagged(percent(rate(name) / rate("reads")), health && rate(name), health);
const meanOf = (name) => (_, rate) =>
  time(rate(name, "sum_us") / rate(name, "count") / 1000);

function shardState(shard) {
  if (!shard.redis_up) return ["down", "failing"];
  return shard.redis_breaker_open ? ["partly down", "failing"] : ["up", "ok"];
}

const stateOf = (member) => [member.state, member.health];

function feedState(feed) {
  if (feed.lapsed.length) return ["lapsed", "failing"];
  if (feed.is_behind) return ["behind", "warning"];
  return feed.leads ? ["leading", "ok"] : ["standby", feed.problem ? "warning" : "ok"];
}

// Only the leader has these figures.
const onLeader = (cell) => (feed, rate) => (feed.leads ? cell(feed, rate) : NOTHING);

function feedNotes(feed) {
  const clears = Object.entries(feed.clears).filter(([, times]) => times);
  const causes = clears.map(([cause, times]) => `${cause} ${count(times)}`).join(", ");
  const notes = [feed.leader ? `${feed.leader} leads.` : "No node leads."];
  if (feed.leads && feed.slot) {
    notes.push(`Its slot is ${feed.slot_is_temporary ? "temporary" : "persistent"}.`);
  }
  if (causes) notes.push(`Clears: ${causes}. The last: ${feed.last_clear}.`);
  return element("li", {}, element("b", {}, feed.name), notes.join(" "));
}

function lastErrors(spaces) {
  const failed = spaces.filter((space) => space.last_error);
  const latest = failed.sort((a, b) => a.last_error.age_ms - b.last_error.age_ms).slice(0, MOST_ERRORS);
  return latest.sort(byName).map(({ name, last_error: { message, age_ms: age } }) => {
    const when = age < 60_000 ? "within a minute" : `${time(age - (age % 60_000))} ago`;
    return element("li", {}, element("b", {}, name), `Last error, ${when}: ${message}`);
  });
}

const TABLES = {
  spaces: [
    { title: "Spaces", cell: (space) => space.name },
    { title: "Reads/s", cell: (_, rate) => compact(rate("reads")) },
    { title: "L1", cell: ofReads("at_l1") },
    { title: "L2", cell: ofReads("at_l2") },
    { title: "Stale", cell: ofReads("stale", "warning") },
    { title: "Errors", cell: ofReads("failed", "failing") },
    { title: "Load time", cell: (space) => flagged(time(space.load_ms), space.loads_slow, "warning") },
    { title: "State", cell: stateOf },
  ],
  shards: [
    { title: "Redis shards", cell: (shard) => shard.name },
    { title: "Reads/s", cell: (_, rate) => compact(rate("redis_reads")) },
    { title: "Mean time", cell: meanOf("redis_latency") },
    { title: "Last heard", cell: (shard) => time(shard.unconfirmed_ms) },
    {
      title: "Outbox",
      cell: (shard) => flagged(count(shard.outbox_items), shard.outbox_age_ms >= 1000, "warning"),
    },
    { title: "State", cell: shardState },
  ],
  origins: [
    { title: "Origins", cell: ({ name, filled_by_clients }) => (filled_by_clients ? `${name} (clients)` : name) },
    { title: "Loads/s", cell: (_, rate) => compact(rate("origin_loads")) },
    { title: "Mean time", cell: meanOf("origin_latency") },
    { title: "Queued", cell: (origin) => count(origin.loads_queued) },
    { title: "Permits", cell: (origin) => `${origin.loads_running} of ${origin.max_loads}` },
    { title: "State", cell: stateOf },
  ],
  feeds: [
    { title: "Feeds", cell: (feed) => feed.name },
    { title: "Rows/s", cell: onLeader((_, rate) => compact(rate("rows"))) },
    { title: "Look-ups/s", cell: onLeader((_, rate) => compact(rate("lookups"))) },
    { title: "WAL held", cell: onLeader((feed) => size(feed.wal_held_bytes)) },
    { title: "Lag", cell: (feed) => time(feed.lag_ms) },
    { title: "State", cell: feedState },
  ],
};

let earlier = [];

function row(tag, columns, contentOf) {
  return element("tr", {}, ...columns.map((column) => {
    const [text, health] = [contentOf(column) ?? NOTHING].flat();
    return element(tag, { "data-title": column.title, "data-health": health }, text);
  }));
}

export function showMembers(status) {
  earlier = earlier.filter(({ instance }) => instance === status.instance);
  while (earlier.length > 1 && status.uptime_ms - earlier[1].uptime_ms >= WINDOW_MS) earlier.shift();
  // With nothing earlier to compare with, rates are the means since the start.
  const before = earlier[0];
  const seconds = (status.uptime_ms - (before?.uptime_ms ?? 0)) / 1000 || 1;
  earlier.push(status);

  for (const [group, columns] of Object.entries(TABLES)) {
    const old = new Map(before?.[group].map((member) => [member.name, member]));
    // The sidecar puts troubled spaces first.
    const members = group === "spaces" ? status.spaces : status[group].toSorted(byName);
    const rows = members.map((member) => {
      const rate = (name, part) => {
        const read = (counts) => (part ? counts?.[name][part] : counts?.[name]) ?? 0;
        return Math.max(0, read(member) - read(old.get(member.name))) / seconds;
      };
      return row("td", columns, (column) => column.cell(member, rate));
    });
    const table = find(`#${group}`);
    table.hidden = !rows.length;
    setChildren(table, [row("th", columns, (column) => column.title), ...rows]);
  }
  setChildren(find("#last-errors"), lastErrors(status.spaces));
  setChildren(find("#feed-notes"), status.feeds.map(feedNotes));
}
