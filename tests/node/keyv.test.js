'use strict'
// What Keyv's own suite, in packages/, does not ask.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { KeyvTierce } = require('tierce/keyv')
const { fleet, until, url } = require('./support')

const storeOf = (cache, namespace) => Object.assign(new KeyvTierce(cache), { namespace })

test('a clear empties one namespace, in every process', async (t) => {
  const [here, there] = await fleet(t, 2)
  const namespaces = ['a', 'a:b', 'with blank {}', '', undefined, 'n'.repeat(300)]
  for (const namespace of namespaces) await storeOf(here, namespace).set('key', `${namespace}`)
  for (const [cleared, namespace] of namespaces.entries()) {
    await storeOf(here, namespace).clear()
    await there.sync()
    const values = await Promise.all(namespaces.map((each) => storeOf(there, each).get('key')))
    assert.deepEqual(
      values,
      namespaces.map((each, i) => (i > cleared ? `${each}` : undefined)),
    )
  }
})

test('any string is a key, and the iterator gives it back', async (t) => {
  const store = storeOf((await fleet(t, 1))[0], 'keys')
  const keys = ['', 'é:%', '\ud800', '\ufffd', 'x'.repeat(5000), 'x'.repeat(5001)]
  keys.push(...Array.from({ length: 400 }, (_, i) => `key${i}`))
  await Promise.all(keys.map((key, i) => store.set(key, i)))
  assert.deepEqual(await store.getMany(keys), [...keys.keys()])
  const found = new Map()
  for await (const [key, value] of store.iterator('keys')) found.set(key, value)
  assert.deepEqual(found, new Map(keys.map((key, i) => [key, i])))
  assert.deepEqual([await store.delete(keys[4]), await store.delete(keys[4])], [true, false])
})

test('a value lasts as long as Keyv says', async () => {
  const store = new KeyvTierce(url)
  await store.cache.sync({ timeout: '10s' })
  await Promise.all([
    store.set('brief', 1, 20.5),
    store.set('long', 2, 1e13),
    store.set('past', 3, -1),
  ])
  await until(async () => (await store.get('brief')) === undefined)
  assert.deepEqual(await store.getMany(['long', 'past']), [2, undefined])
  await store.disconnect()
  await assert.rejects(store.get('long'), /closed/)
  assert.throws(() => new KeyvTierce(store.cache, { l1Tll: 1 }), /unknown option l1Tll/)
})
