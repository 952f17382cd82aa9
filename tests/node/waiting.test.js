'use strict'

const assert = require('node:assert/strict')
const { AsyncLocalStorage } = require('node:async_hooks')
const { once } = require('node:events')
const { test } = require('node:test')
const { Worker } = require('node:worker_threads')
const { Cache, ClosedError, LoadTimeoutError } = require('tierce')
const { counting, fleet, held, local, until, url } = require('./support')

const many = (count, call) => Promise.all(Array.from({ length: count }, (_, i) => call(i)))

test('a stampede on two caches makes one load', async (t) => {
  const load = held()
  const orders = (await fleet(t, 2)).map((cache) => cache.cached('order', load))
  const all = many(1000, (i) => orders[i % 2](7))
  ;(await load.call(0)).resolve('row')
  assert.deepEqual(new Set(await all), new Set(['row']))
  assert.equal(load.calls.length, 1)
})

test("one caller's error is its own, and the next one loads", async (t) => {
  const load = held()
  const order = (await fleet(t, 1))[0].cached('order', load)
  const [first, second] = [order(7), order(7)]
  ;(await load.call(0)).reject(new Error('forbidden'))
  await assert.rejects(first, /forbidden/)
  ;(await load.call(1)).resolve('row')
  assert.equal(await second, 'row')
})

test('a load that an invalidation overtakes is not stored', async (t) => {
  const load = held()
  const [here, there] = (await fleet(t, 2)).map((c) => c.cached('o', load, { secondDelete: false }))
  const old = here(7)
  const call = await load.call(0)
  await there.invalidate(7)
  call.resolve('old')
  await old
  assert.equal(await there.peek(7), undefined)
})

test('an abort ends a wait at once, and strands nobody', async (t) => {
  process.on('warning', assert.fail)
  const load = held()
  const order = (await fleet(t, 1))[0].cached('order', load)
  const [loader, waiters] = [new AbortController(), new AbortController()]
  const first = order.withSignal(loader.signal)(7)
  const call = await load.call(0)
  const aborted = Array.from({ length: 50 }, () => order.withSignal(waiters.signal)(7))
  aborted.push(order.batch(assert.fail)([7], { signal: waiters.signal }))
  const patient = order(7)
  await new Promise(setImmediate)
  waiters.abort('tired')
  loader.abort('gone')
  const reasons = (await Promise.allSettled([first, ...aborted])).map(({ reason }) => reason)
  assert.deepEqual(reasons, ['gone', ...aborted.map(() => 'tired')])
  call.resolve('row')
  assert.equal(await patient, 'row')
  await assert.rejects(order.withSignal(loader.signal)(7), (reason) => reason === 'gone')

  const early = new AbortController()
  const unsent = order.withSignal(early.signal)(8)
  early.abort()
  await assert.rejects(unsent, { name: 'AbortError' })
  const next = order(8)
  ;(await load.call(1)).resolve('next')
  assert.equal(await next, 'next')
  assert.equal(load.calls.length, 2)
})

test("loaders and callers keep their caller's context", async (t) => {
  const storage = new AsyncLocalStorage()
  const load = async (id) => (await new Promise(setImmediate), [id, storage.getStore()])
  const order = (await fleet(t, 1))[0].cached('order', load, { maxLoads: 2 })
  await many(40, (i) =>
    storage.run(i, async () => {
      const [id, loadedBy] = await order(i % 20)
      assert.deepEqual([loadedBy % 20, storage.getStore()], [id, i])
    }),
  )
})

test('maxLoads holds, and nested loads do not wait for it', async (t) => {
  const cache = local(t)
  const origin = cache.origin('db', { maxLoads: 2, loadTimeout: '20s' })
  let [running, most] = [0, 0]
  const depth = cache.cached('depth', async (tree, n) => (n ? 1 + (await depth(tree, n - 1)) : 0), {
    origin,
  })
  async function load(tree) {
    most = Math.max(most, ++running)
    await new Promise(setImmediate)
    return depth(tree, 5).finally(() => running--)
  }
  assert.deepEqual(await many(10, cache.cached('top', load, { origin })), Array(10).fill(5))
  assert.equal(most, 2)
  let calls = 0
  const own = cache.cached('own', async (id) => (calls++ ? 'inner' : await own(id)))
  assert.equal(await own(1), 'inner')
})

test('a wait ends at loadTimeout', async (t) => {
  const load = held()
  const cache = local(t, { logger: { info() {}, warn() {}, error() {} } })
  const origin = cache.origin('db', { maxLoads: 1 })
  const order = cache.cached('order', load, { origin })
  const hasty = cache.cached('hasty', load, { origin, loadTimeout: 20 })
  const slow = order(7)
  const call = await load.call(0)
  await assert.rejects(hasty(8), LoadTimeoutError)
  call.resolve('late')
  assert.equal(await slow, 'late')
})

test('a refresh in the background leaves its caller the cached value', async (t) => {
  const load = held()
  const options = { ttl: 10, staleWhileRefresh: '1m', background: true }
  const order = local(t).cached('order', load, options)
  const first = order(7)
  ;(await load.call(0)).resolve('old')
  await first
  await until(async () => (assert.equal(await order(7), 'old'), load.calls[1]))
  load.calls[1].resolve('new')
  await until(async () => (await order(7)) === 'new')
})

test('closing ends the waits, and another cache takes the load over', async (t) => {
  const [here, there] = await fleet(t, 2)
  const load = held()
  const order = here.cached('order', load)
  const [loading, waiting] = [order(7), assert.rejects(order(7), ClosedError)]
  const call = await load.call(0)
  assert.equal(await here.close(), true)
  await waiting
  assert.equal(await there.cached('order', (_id) => 'theirs')(7), 'theirs')
  call.resolve('mine')
  assert.equal(await loading, 'mine')
})

test('a reply may close its cache while others are due', async (t) => {
  const [cache] = await fleet(t, 1)
  const space = cache.space('space')
  const peeks = Array.from({ length: 100 }, (_, i) => space.peek(i).then(() => cache.close()))
  const outcomes = await Promise.allSettled(peeks)
  assert.equal(outcomes[0].value, true)
  assert.ok(outcomes.slice(1).every(({ reason }) => reason instanceof ClosedError))
})

const WORKER = `
  const { parentPort, workerData } = require('node:worker_threads')
  const { Cache } = require(${JSON.stringify(require.resolve('tierce'))})
  const { url, key, pose } = workerData
  const cache = new Cache(url, { namespace: 'threads', redisTimeout: '5s' })
  const busy = cache.cached('busy', (id) => ({ id }))
  cache.space('scanned', { allKeys: () => new Promise(() => {}) })
  const order = cache.cached('order', (id) => {
    if (pose === 'closing') cache.close()
    parentPort.postMessage('loading')
    if (pose === 'exiting') process.exit()
    while (pose === 'spinning');
    return new Promise(() => setInterval(() => {}, 1000))
  })
  for (let i = 0; i < 8; i++) (async () => { for (;;) await busy(Math.random()) })().catch(() => {})
  for (let i = 0; i < 5; i++) order(key).catch(() => {})
`

test('a worker thread that ends in the middle of a load gives the load up', async (t) => {
  const cache = new Cache(url, { namespace: 'threads', redisTimeout: '5s' })
  t.after(() => cache.close())
  const load = counting()
  const order = cache.cached('order', load)
  const poses = ['waiting', 'spinning', 'closing', 'exiting']
  await many(2 * poses.length, async (key) => {
    const workerData = { url, key, pose: poses[key % poses.length] }
    const worker = new Worker(WORKER, { eval: true, workerData })
    await once(worker, 'message')
    const taken = order.withSignal(AbortSignal.timeout(20_000))(key) // the lease lasts 30 s
    await worker.terminate()
    assert.deepEqual(await taken, { id: key })
  })
  assert.equal(load.calls, 2 * poses.length)
})
