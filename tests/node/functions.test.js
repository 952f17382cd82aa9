'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { setTimeout } = require('node:timers/promises')
const { Cache, ClosedError, LoadError, ShedError, bypass, isOutage, loading } = require('tierce')
const { counting, fleet, held, local, outage, until, url } = require('./support')

test('a value comes from the loader, then Redis, then memory', async (t) => {
  const load = counting((shop, id) => ({ shop, id }))
  const [here, there] = (await fleet(t, 2)).map((cache) => cache.cached('order', load))
  assert.equal((await here.answer(1, 7)).source, 'origin')
  assert.equal((await there.answer(1, 7)).source, 'l2')
  assert.equal((await there.answer(1, 7)).source, 'l1')
  assert.deepEqual(await there(1, 7), { shop: 1, id: 7 })
  assert.equal(load.calls, 1)
  assert.equal(there.stats().l1Hits, 2)
})

test('each kind of invalidation reaches the other cache, and only its keys', async (t) => {
  const [here, there] = await fleet(t, 2)
  const options = { tags: (shop) => `shop:${shop}`, secondDelete: false }
  const [mine, theirs] = [here, there].map((c) => c.cached('a:order', (s, id) => [s, id], options))
  const ways = [
    [() => mine.invalidate(1, 7), true],
    [() => mine.invalidatePrefix(1), true],
    [() => here.invalidate('a:order:1:7'), true],
    [() => here.invalidatePrefix('a:order:1'), true],
    [() => here.invalidateTag('shop:1'), true],
    [() => mine.clear(), false],
    [() => here.clear('a'), false],
  ]
  for (const [invalidate, sparesOthers] of ways) {
    await until(async () => {
      await Promise.all([theirs(1, 7), theirs(2, 7)])
      return (await theirs.peek(1, 7)) && (await theirs.peek(2, 7))
    })
    assert.equal(await invalidate(), 'done')
    await there.sync()
    assert.equal(await theirs.peek(1, 7), undefined, `${invalidate}`)
    assert.equal((await theirs.peek(2, 7)) !== undefined, sparesOthers, `${invalidate}`)
  }
})

test('null and undefined are "no such row", and are cached', async (t) => {
  const load = counting((id) => [null, undefined, 0, '', false][id])
  const row = local(t).cached('row', load)
  for (let pass = 0; pass < 3; pass++) {
    const rows = await Promise.all([0, 1, 2, 3, 4].map((id) => row(id)))
    assert.deepEqual(rows, [null, null, 0, '', false])
  }
  assert.equal(load.calls, 5)
  assert.deepEqual([await row.peek(0), await row.peek(9)], [null, undefined])
})

test('a set replaces the value, unless that has a higher version or it is too large', async (t) => {
  const [cache] = await fleet(t, 1, { maxValue: '1KiB' })
  const pages = cache.space('page', { secondDelete: 'off' })
  assert.equal(await pages.set('home', 'new', { version: 3n, ttl: 'forever' }), 'done')
  assert.equal(await pages.set('home', 'old', { version: 2 }), 'dropped')
  assert.equal(await pages.peek('home'), 'new')
  assert.equal(await pages.set('home', 'x'.repeat(2000), { version: 4 }), 'dropped')
  assert.equal(await pages.peek('home'), undefined)
  assert.equal((await pages.getOrLoad('big', () => 'x'.repeat(2000))).length, 2000)
  await until(() => cache.lines.filter((line) => line.includes('max_value')).length >= 2)
})

test('a loader chooses tags and a lifetime, also after an await', async (t) => {
  const cache = local(t)
  const load = counting(async (id) => {
    await new Promise(setImmediate)
    loading().tag(`customer:${id}`)
    if (id === 2) loading().ttl = 5
    return id
  })
  const order = cache.cached('order', load)
  await Promise.all([order(1), order(2), order(3)])
  await cache.invalidateTag('customer:1')
  assert.equal(await order.peek(1), undefined)
  await until(async () => (await order.peek(2)) === undefined)
  assert.equal(await order.peek(3), 3)
  assert.throws(loading, /outside a loader/)
})

test('only an outage brings a stale copy back, or opens the breaker', async (t) => {
  let failure
  const load = async (id) => (failure ? Promise.reject(failure) : id)
  const order = local(t, { logger: { info() {}, warn() {}, error() {} } }).cached('order', load, {
    ttl: 20,
    refreshAhead: false,
    breakerPause: '1m',
  })
  await order(1)
  failure = new Error('forbidden')
  await until(() => order(1).then(() => false, Boolean))
  for (let id = 1; id < 30; id++) await assert.rejects(order(id), (error) => error === failure)
  failure = outage()
  const { value, stale } = await order.answer(1)
  assert.deepEqual([value, stale], [1, true])
  await assert.rejects(order(2), (error) => error === failure)
  let id = 100
  await until(() => order(id++).catch((error) => error instanceof ShedError))
  assert.ok(new ShedError() instanceof LoadError)
})

test('outages are told by code, name and cause, or by staleOn', async (t) => {
  assert.ok(isOutage(new TypeError('fetch failed', { cause: outage() })))
  assert.ok(isOutage({ code: '57P01' }) && isOutage({ name: 'TimeoutError' }))
  for (const other of [{ code: '23505' }, { code: 'EACCES' }, null, 'text'])
    assert.ok(!isOutage(other))
  const options = { fallback: { rate: 1 }, staleOn: (error) => error === 'busy' }
  const rate = local(t).cached('rate', (why) => Promise.reject(why), options)
  assert.deepEqual(await rate.answer('busy').then((a) => [a.value, a.source]), [
    { rate: 1 },
    'fallback',
  ])
  await assert.rejects(rate('other'), (error) => error === 'other')
})

test('a bypass stores nothing, and leaves other callers alone', async (t) => {
  let rows = 0
  const order = local(t).cached('order', (_id) => ++rows)
  await order(1)
  let leave
  const inside = bypass(async () => {
    await new Promise((resolve) => (leave = resolve))
    return [await order(1), await order(2)]
  })
  assert.equal(await order(1), 1)
  leave()
  assert.deepEqual(await inside, [2, 3])
  assert.deepEqual([await order(1), await order.peek(2)], [1, undefined])
})

test('a cache that is off runs every loader, and needs no Redis', async () => {
  const cache = new Cache('unix:///no/such/socket', { enabled: false })
  const load = counting()
  const order = cache.cached('order', load)
  assert.deepEqual([await order(1), await order(1)], [{ id: 1 }, { id: 1 }])
  assert.deepEqual([await order.invalidate(1), await order.set(1, 1)], ['done', 'dropped'])
  await cache.sync()
  assert.equal(load.calls, 2)
  assert.equal(await cache.close(), true)
})

test('a batch loads only what is missing, in pieces of maxBatch', async (t) => {
  const [here, there] = await fleet(t, 2)
  const [order, other] = [here, there].map((c) =>
    c.cached('o', (id) => `one ${id}`, { maxBatch: 4 }),
  )
  await order(0)
  await other(1)
  await until(async () => (await order.peek(1)) !== undefined)
  const asked = []
  const orders = order.batch(async (ids) => {
    asked.push(ids)
    return new Map(ids.filter((id) => id !== 5).map((id) => [`${id}`, `many ${id}`]))
  })
  const expected = ['one 0', 'one 1', 'many 2', 'many 3', 'many 4', null, 'many 6', 'many 2']
  for (let pass = 0; pass < 2; pass++)
    assert.deepEqual(await orders([0, 1, 2, 3, 4, 5, 6, 2]), expected)
  assert.deepEqual(asked, [[2, 3, 4, 5], [6]])
  await assert.rejects(order.batch((ids) => ids)([8]), /must return a Map/)
  assert.equal(await order(8), 'one 8')
})

test('batches that overlap load each key once', async (t) => {
  const seen = []
  const load = async (keys) => (seen.push(...keys), new Map(keys.map((key) => [key, key[1]])))
  const spaces = (await fleet(t, 2)).map((cache) => cache.space('pair', { parts: 2, maxLoads: 1 }))
  const keys = Array.from({ length: 50 }, (_, i) => ['a:b', i])
  const [forward, backward] = await Promise.all([
    spaces[0].getMany(keys, load),
    spaces[1].getMany([...keys].reverse(), load),
  ])
  assert.deepEqual(
    forward,
    keys.map(([, i]) => i),
  )
  assert.deepEqual(backward.reverse(), forward)
  assert.equal(seen.length, 50)
})

test("a batch's waits for other callers share one loadTimeout", async (t) => {
  const load = held()
  const order = local(t).cached('o', load, { loadTimeout: '1s' })
  let isOver = false
  // Each key's load is short, and begins just before that of the key before it ends.
  async function relay() {
    for (let id = 0; !isOver; id++) {
      order(id).catch(() => {})
      await load.call(id)
      load.calls[id - 1]?.resolve('row')
      await setTimeout(100)
    }
  }
  const others = relay()
  await load.call(0)
  const batch = order.batch(assert.fail)(Array(50).keys())
  await assert.rejects(
    batch.finally(() => (isOver = true)),
    /loadTimeout passed in the wait for another/,
  )
  await others
})

test('a key filter answers for keys that have no row', async (t) => {
  const [cache] = await fleet(t, 1)
  async function* allKeys() {
    for (let id = 0; id < 5000; id++) yield id
  }
  const load = counting((id) => (id < 5000 ? id : null))
  const order = cache.cached('order', load, { allKeys })
  await until(() => order.stats().filterReady)
  for (let id = 5000; id < 5200; id++) assert.equal(await order(id), null)
  assert.ok(load.calls < 30)
  assert.equal(await order(4999), 4999)

  cache.space('broken', { allKeys: () => Promise.reject(new Error('no such table')) })
  await until(() => cache.lines.some((line) => line.includes('no such table')))
  let isScanning = false
  cache.space('endless', { allKeys: () => new Promise(() => (isScanning = true)) })
  await until(() => isScanning)
  assert.equal(await cache.close(), true)
})

test('modes, statistics and the Prometheus text', async (t) => {
  const cache = local(t, { logger: { info() {}, warn() {}, error() {} } })
  const order = cache.cached('order', (id) => id)
  await order(1)
  cache.setMode('cache-only', '1m')
  assert.equal(await order(1), 1)
  await assert.rejects(order(2), ShedError)
  assert.equal(cache.stats().originLoads, 1)
  assert.match(cache.prometheus(), /l1_hits\S*space="order"\S* 1/)
})

test('bad input is an error that names it', async (t) => {
  const cache = local(t)
  const load = (id) => id
  const space = cache.space('space')
  const other = local(t).origin('db')
  const refusals = [
    [() => new Cache(), /Cache.local/],
    [() => new Cache('http://x'), /must start with redis/],
    [() => new Cache(url, { memry: 1 }), /unknown option memry/],
    [() => new Cache(url, { memory: 'much' }), /memory.*much/],
    [() => new Cache(url, { ttl: '1m' }), /ttl is an option of a space/],
    [() => new Cache(url, { logger: console.log }), /logger/],
    [() => new Cache(url, { namespace: 'a\0b' }), /namespace holds a NUL/],
    [() => cache.cached(load), /the name/],
    [() => cache.cached('a', { ttl: '1m' }, load), /loader must be a function/],
    [() => cache.cached('a b', load), /blank/],
    [() => cache.cached('space', load), /space/],
    [() => cache.cached('a', load, { ttl: NaN }), /ttl is out of range/],
    [() => cache.cached('a', load, { ttl: null }), /ttl must be/],
    [() => cache.cached('a', load, { memory: 1 }), /option of the cache/],
    [() => cache.cached('a', load, { id: 'float' }), /float/],
    [() => cache.cached('a', load, { parts: 9 }), /0 to 8/],
    [() => cache.cached('a', load, { origin: other }), /same cache/],
    [() => cache.cached('a', load, { codec: JSON }), /encode and decode/],
    [() => cache.setMode('fast'), /fast/],
  ]
  for (const [call, message] of refusals) assert.throws(call, message)
  const rejections = [
    [space.getOrLoad(1), /loader must be a function/],
    [space.getOrLoad(1, () => 1, { tll: 1 }), /unknown option tll/],
    [space.getOrLoad(1, () => 1, { ttl: 'soon' }), /ttl.*soon/],
    [space.getOrLoad(2, () => 1, { tags: Array(200).fill('t') }), /at most 32 tags/],
    [space.getOrLoad(3, () => 1, { tags: 't'.repeat(300) }), /tag/],
    [space.getOrLoad(1, () => 1, { signal: {} }), /AbortSignal/],
    [space.getMany('abc', load), /keys must be/],
    [space.set(1, 1, { ttl: 0 }), /cannot be zero/],
    [space.set(1, 1, { version: -1 }), /version/],
    [space.set(1, 1, { tags: [7] }), /a tag must be a string/],
    [space.invalidatePrefix(), /at least one part/],
    [cache.invalidate('x'.repeat(5000)), /limit/],
    [cache.invalidateTag(''), /empty/],
  ]
  await Promise.all(rejections.map(([promise, message]) => assert.rejects(promise, message)))
  assert.equal(await space.getOrLoad(2, () => 'free'), 'free')
})

test('a closed cache refuses every call', async () => {
  const cache = Cache.local()
  const order = cache.cached('order', (id) => id)
  await order(1)
  await order(1)
  const closings = [cache.close(), cache.close()]
  for (let pass = 0; pass < 2; pass++) {
    for (const call of [order, order.peek, order.invalidate])
      await assert.rejects(call(1), ClosedError)
    for (const call of [order.stats, () => cache.space('x')]) assert.throws(call, ClosedError)
    assert.deepEqual(await Promise.all(closings), [true, true])
    globalThis.gc()
  }
})
