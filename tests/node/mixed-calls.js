'use strict'
// usage: mixed-calls.js CALLS. Prints the process's memory at the start and after each tenth.

const { Cache, bypass, loading } = require('tierce')

const calls = Number(process.argv[2])
const quiet = { info() {}, warn() {}, error() {} }
const cache = new Cache(process.env.REDIS_URL, { memory: '16MiB', logger: quiet })
const refusal = new Error('refused')

function load(id) {
  if (id % 97 === 0) throw refusal
  loading().tag(`group:${id % 1000}`)
  if (id % 5 === 0) return null
  return { id, text: 'x'.repeat(id % 400), items: [id], at: id % 3 ? 0 : new Date(id) }
}

const row = cache.cached('row', async (id) => load(id))
const rows = row.batch((ids) => new Map(ids.map((id) => [id, { id }])))
const pages = cache.space('page', { parts: 2 })

let seed = 1
const draw = (below) => (seed = (seed * 48271) % 2147483647) % below

function aborted(id) {
  const controller = new AbortController()
  const call = row.withSignal(controller.signal)(id)
  controller.abort(refusal)
  return call
}

const RARE = [
  (id) => row(id),
  (id) => row(id).then(() => row(id)),
  (id) => row.invalidate(id % 3000),
  (id) => row.set({ id }, id),
  (id) => row.peek(id),
  (id) => row.answer(id),
  (id) => rows([id, id + 1, 3]),
  (id) => pages.getOrLoad(['en', id], () => `page ${id}`),
  (id) => bypass(() => row(id)),
  (id) => row({ id }).catch(() => {}),
  (id) => pages.set(['de', id], () => {}).catch(() => {}),
  (id) => (id % 200 ? aborted(id) : cache.invalidateTag(`group:${id % 1000}`)),
]

async function work(count) {
  for (let i = 0; i < count; i++) {
    try {
      await (draw(20) ? row(1 + 97 * draw(2000)) : RARE[draw(RARE.length)](draw(200_000)))
    } catch (error) {
      if (error !== refusal) throw error
    }
  }
}

async function main() {
  for (let tenth = 0; tenth <= 10; tenth++) {
    if (tenth) await Promise.all(Array.from({ length: 20 }, () => work(calls / 200)))
    await (tenth < 10 ? cache.sync({ timeout: '30s' }) : cache.flush())
    globalThis.gc()
    const { rss, heapUsed } = process.memoryUsage()
    console.log(JSON.stringify({ rss, heapUsed, ...cache.stats() }))
  }
}

main()
