// usage: node orders.mjs [changed] ID...
import { createClient } from "redis";

const words = process.argv.slice(2);
const changed = words[0] === "changed";
const keys = words.slice(changed ? 1 : 0).map((id) => `order:detail:${id}`);
const cache = createClient({ url: process.env.TIERCE_URL ?? "redis://127.0.0.1:6380" });

try {
  await cache.connect();
  if (changed) {
    // After the commit, for inserts too.
    console.log(`invalidated ${await cache.del(keys)}`);
  } else {
    // The sidecar queries the database for what it lacks.
    for (const order of await cache.mGet(keys)) console.log(order ?? "no such order");
  }
  await cache.close();
} catch (error) {
  // A failure is never null.
  console.error(`error: ${error.message}`);
  process.exit(1);
}
