'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const vm = require('node:vm')
const { EncodeError } = require('tierce')
const { counting, fleet, local, until } = require('./support')

function cycle(extra) {
  const value = { extra }
  value.self = value
  return value
}

const FAITHFUL = [
  () => ({ a: [1, 2.5, 'three', null, true, { '': [] }], text: '\ud800 é 💡 \0' }),
  () => [NaN, -0, Infinity, 10n ** 30n, undefined],
  () => JSON.parse('{"__proto__": {"polluted": true}}'),
  () => ({ ...JSON.parse('{"__proto__": {"polluted": true}}'), at: new Date(5) }),
  () => ({ at: new Date(5), raw: Buffer.from('raw'), rows: [{ at: new Date(6) }] }),
  () => new Map([[{ key: 1 }, new Set([[1]])]]),
  () => [new Float64Array([1.5]), new ArrayBuffer(3), /a/giu],
  () => Object.assign([1, 2], { count: 2 }),
  () => new Array(3),
  () => Object.assign(new Array(2), { 0: 1, count: 2 }),
  () => ({ zero: -0 }),
  () => cycle(1),
  () => cycle(new Date(7)),
  () => '\xff',
]

function vandalize(value, seen = new Set()) {
  if (typeof value !== 'object' || value === null || seen.has(value)) return
  seen.add(value)
  const isCollection = value instanceof Map || value instanceof Set
  for (const member of isCollection ? value : Object.values(value)) vandalize(member, seen)
  if (isCollection) value.clear()
  if (value instanceof Date) value.setTime(0)
  if (ArrayBuffer.isView(value)) value.fill(0)
  Reflect.set(value, 'vandal', true)
}

test('every answer is equal, whatever callers do to theirs', async (t) => {
  const load = counting((index) => FAITHFUL[index]())
  const [here, there] = (await fleet(t, 2)).map((cache) => cache.cached('value', load))
  for (const [index, make] of FAITHFUL.entries()) {
    for (const read of [here, here, here, there, there, there, there]) {
      const value = await read(index)
      assert.deepEqual(value, make())
      vandalize(value)
    }
  }
  assert.equal(load.calls, FAITHFUL.length)
  assert.equal({}.polluted, undefined)
})

test("plain data is frozen and shared, and the loader's own object is left alone", async (t) => {
  const own = { items: [{ id: 1 }] }
  const cache = local(t)
  const order = cache.cached('order', () => own)
  assert.ok(Object.isFrozen((await order()).items[0]) && !Object.isFrozen(own))
  assert.equal(await order(), await order())
  const shared = cache.cached('shared', () => ({ at: new Date() }), { share: true })
  assert.ok(!Object.isFrozen(await shared()))
  assert.equal(await shared(), await shared())
})

test('objects without a prototype, or of another realm, are plain', async (t) => {
  const space = local(t).space('space')
  await space.set(1, Object.assign(Object.create(null), { a: 1 }))
  await space.set(2, vm.runInNewContext('({ list: [new Date(1), new Map()] })'))
  assert.deepEqual(await space.peek(1), { a: 1 })
  assert.deepEqual(await space.peek(2), { list: [new Date(1), new Map()] })
})

test('a value that would come back changed is an error that says where', async (t) => {
  class User {}
  class Rows extends Array {}
  let deep = []
  for (let i = 0; i < 1e5; i++) deep = [deep]
  const space = local(t).space('space')
  const cases = [
    [{ rows: [{ owner: new User() }] }, /value\.rows\[0\]\.owner is a User/],
    [{ save() {} }, /value\.save is a function/],
    [new Rows(), /value is a Rows/],
    [[Symbol('s')], /value\[0\] is a symbol/],
    [{ error: new Error('x') }, /value\.error is an Error/],
    [Object.create({ inherited: 1 }), /object with a prototype/],
    [deep, /stack/],
  ]
  for (const [value, message] of cases) {
    const refused = (error) => error instanceof EncodeError && message.test(error.message)
    await assert.rejects(
      space.getOrLoad(1, () => value),
      refused,
    )
    await assert.rejects(space.set(1, value), refused)
  }
  assert.equal(await space.getOrLoad(1, () => 'good'), 'good')
})

test('a codec can carry classes, and what it cannot decode is a miss', async (t) => {
  class Money {
    constructor(cents) {
      this.cents = cents
    }
  }
  const [here, there, plain] = await fleet(t, 3)
  const codec = { name: 'money', encode: (m) => `${m.cents}`, decode: (d) => new Money(+`${d}`) }
  const price = here.cached('price', (cents) => new Money(cents), { codec })
  for (let pass = 0; pass < 3; pass++) assert.equal((await price(5)).cents++, 5)
  assert.ok((await price(5)) instanceof Money)
  await assert.rejects(price('5.0'), /would come back changed/)

  const decode = (data) =>
    `${data}` === '5' ? assert.fail('the old shape') : new Money(+`${data}`)
  const newer = there.cached('price', (_id) => new Money(6), { codec: { ...codec, decode } })
  assert.equal((await newer(5)).cents, 6)
  assert.equal(await plain.space('price').peek(5), undefined)
})

test('a decoder may close its cache', async (t) => {
  const cache = local(t)
  let closes = false
  const decode = (data) => (closes && cache.close(), `${data}`)
  const text = cache.cached('text', (id) => id, { codec: { name: 'c', encode: String, decode } })
  await text('a')
  closes = true
  assert.equal(await text('a'), 'a')
})

test('kept values count toward memory, and go with their entries', async (t) => {
  const cache = local(t, { memory: '2MiB' })
  const row = cache.cached('row', (id) => Array.from({ length: 200 }, () => ({ id })))
  await row(0)
  const bytes = cache.stats().memoryBytes
  const kept = new WeakRef(await row(0))
  assert.ok(cache.stats().memoryBytes > bytes + 200 * 32)
  await row.clear()
  for (let id = 1; id < 1000; id++) for (let pass = 0; pass < 3; pass++) await row(id)
  assert.ok(cache.stats().entries < 200)
  await cache.close()
  await until(() => (globalThis.gc(), !kept.deref()))
})
