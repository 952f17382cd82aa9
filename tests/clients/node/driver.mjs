import { createInterface } from "node:readline";
import Redis from "ioredis";
import { createClient } from "redis";

const clients = {
  async "node-redis"(url) {
    const cache = await createClient({ url }).connect();
    return {
      get: (key) => cache.get(key),
      mget: (...keys) => cache.mGet(keys),
      del: (...keys) => cache.del(keys),
      set: (key, value) => cache.set(key, value, { expiration: { type: "EX", value: 60 } }),
      pipeline: (...keys) => Promise.all([cache.del(keys[0]), ...keys.map((k) => cache.get(k))]),
      call: (...words) => cache.sendCommand(words),
      close: () => cache.close(),
    };
  },
  async ioredis(url) {
    const cache = new Redis(url);
    return {
      get: (key) => cache.get(key),
      mget: (...keys) => cache.mget(keys),
      del: (...keys) => cache.del(keys),
      set: (key, value) => cache.set(key, value, "EX", 60),
      async pipeline(...keys) {
        const batch = cache.pipeline([["del", keys[0]], ...keys.map((key) => ["get", key])]);
        return (await batch.exec()).map(([error, reply]) => error ?? reply);
      },
      call: (...words) => cache.call(...words),
      close: () => cache.quit(),
    };
  },
};

const operations = await clients[process.argv[2]](process.argv[3]);
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...words] = line.split(" ");
  const reply = await operations[name](...words).catch((error) => ["error", error.message]);
  console.log([reply].flat().map((field) => field ?? "nil").join("\t"));
}
await operations.close();
