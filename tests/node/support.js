'use strict'
// What the *.test.js files share. test_node.py gives each of them a Redis of its own.

const { setTimeout } = require('node:timers/promises')
const { Cache } = require('tierce')

const PATIENCE_MS = 30_000
const url = process.env.REDIS_URL
let namespaces = 0

async function until(condition) {
  const deadline = Date.now() + PATIENCE_MS
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`still false: ${condition}`)
    await setTimeout(2)
  }
}

/** Caches that share a namespace, with Redis in use. Each has its log in `lines`. */
async function fleet(t, count, options) {
  const namespace = `test-${process.pid}-${namespaces++}`
  const caches = Array.from({ length: count }, () => {
    const lines = []
    const note = (line) => lines.push(line)
    const logger = { info: note, warn: note, error: note }
    const cache = new Cache(url, { namespace, redisTimeout: '5s', logger, ...options })
    t.after(() => void cache.close())
    return Object.assign(cache, { lines })
  })
  await until(() => caches.every((cache) => cache.stats().redisUp))
  return caches
}

function local(t, options) {
  const cache = Cache.local(options)
  t.after(() => cache.close())
  return cache
}

/** A loader that counts its calls. */
function counting(load = (id) => ({ id })) {
  const loader = (...args) => (loader.calls++, load(...args))
  loader.calls = 0
  return Object.defineProperty(loader, 'length', { value: load.length })
}

/** A loader of one argument whose calls end when the test says so. */
function held() {
  const loader = (id) =>
    new Promise((resolve, reject) => loader.calls.push({ id, resolve, reject }))
  loader.calls = []
  loader.call = (index) => until(() => loader.calls[index]).then(() => loader.calls[index])
  return loader
}

const outage = () => Object.assign(new Error('the database is away'), { code: 'ECONNREFUSED' })

module.exports = { counting, fleet, held, local, outage, until, url }
