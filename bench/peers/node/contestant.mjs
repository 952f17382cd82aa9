// One cache in a process of its own, so that no other shapes its compiled code or its heap.
// measure.mjs gives it a job, and then asks for one round at a time.
import assert from 'node:assert'
import { AsyncLocalStorage } from 'node:async_hooks'
import { createHash } from 'node:crypto'
import { on } from 'node:events'
import { setTimeout } from 'node:timers/promises'
import { CACHES } from './caches.mjs'

const ROUND_NS = 60e6
const FIRST_KEY = 100_000

/** @param {unknown} id */
const order = (id) => ({
  id: `${id}`.slice(0, 7),
  status: 'paid',
  customer: `customer-${`${id}`.slice(-4)}@example.com`,
  total: 1250.5,
  currency: 'EUR',
  created: '2026-03-01T12:00:00Z',
  gift: false,
  note: null,
  items: [1041, 2077, 3310, 4512, 5208, 6634],
})

/** @type {Record<string, (id: unknown) => unknown>} */
const VALUES = {
  order,
  dated: (id) => ({ ...order(id), created: new Date(1772366400000) }),
  orders: (id) => Array.from({ length: 50 }, (_, n) => order(`${n}${id}`)),
}

/** @param {number} number */
function uuidOf(number) {
  const digits = createHash('md5').update(`${number}`).digest('hex')
  return Buffer.from(digits.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')).toString()
}

const job = JSON.parse(process.argv[2])
const takesNumbers = job.cache === 'tierce' || job.cache === 'lru-cache'
let loads = 0
const load = async (/** @type {unknown} */ id) => (loads++, VALUES[job.value ?? 'order'](id))
const { read, fill = read, settle } = await CACHES[job.cache]({ ...job, load })

/**
 * In an order that jumps about, and made before the clock starts.
 * @param {number} first
 * @param {number} count
 */
function keysFrom(first, count) {
  const numbers = Array.from({ length: count }, (_, i) => FIRST_KEY + first + ((i * 7919) % count))
  return job.uuids ? numbers.map(uuidOf) : takesNumbers ? numbers : numbers.map(String)
}

/**
 * The nanoseconds of one call.
 * @param {(key: any) => Promise<unknown>} call
 * @param {unknown[]} keys
 * @param {number} inFlight
 */
async function time(call, keys, inFlight) {
  let next = 0
  async function work() {
    while (next < keys.length) if (!(await call(keys[next++]))) throw new Error('it has no value')
  }
  const began = process.hrtime.bigint()
  await Promise.all(Array.from({ length: inFlight }, work))
  return Number(process.hrtime.bigint() - began) / keys.length
}

async function hits() {
  const all = keysFrom(0, job.size)
  await time(fill, all, 64)
  await time(read, all, 1)
  await setTimeout(100)
  const keys = job.size > 250_000 ? all.filter((_, i) => (i * i) % 7 === 1).reverse() : all
  return async () => {
    const before = loads
    let total = 0
    let passes = 0
    for (; total * keys.length < ROUND_NS; passes++) total += await time(read, keys, 1)
    assert.equal(loads, before)
    return total / passes
  }
}

/** Each round has the next keys. */
function newKeys() {
  let round = 0
  return async () => {
    const before = loads
    const ns = await time(read, keysFrom(round++ * job.size, job.size), job.inFlight)
    assert.equal(loads - before, job.kind === 'misses' ? job.size : 0)
    await settle?.()
    return ns
  }
}

const round = job.kind === 'hits' ? await hits() : newKeys()
const storage = new AsyncLocalStorage()
const orders = on(process, 'message')
process.send?.(0)
for (;;) {
  await orders.next()
  process.send?.(await (job.inContext ? storage.run({}, round) : round()))
}
