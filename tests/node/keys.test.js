'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { counting, local } = require('./support')

test('no two values share a key, except a number and its text', async (t) => {
  const values = [null, 'null', true, 'true', false, 0, 1, '', 1.5, '1.5', NaN, Infinity, 2 ** 53]
  values.push(':', '%3A', 'a:b', '\0', 'é', '\ud800', '\udc00', '\ufffd', '\xffnull', 1e30)
  values.push(Buffer.from('a'), 'a', Buffer.alloc(0), new Date(0), new Date(0).toISOString())
  const pairs = local(t).space('pair', { parts: 2 })
  const keys = values.flatMap((first) => values.map((second) => [first, second]))
  for (let pass = 0; pass < 3; pass++) {
    for (const [index, key] of keys.entries()) {
      assert.equal(await pairs.getOrLoad(key, () => (pass ? 'again' : index)), index)
    }
  }
  for (const same of [
    [7, '7', 7n],
    [0, -0],
    [2 ** 64, 2n ** 64n, '18446744073709551616'],
  ]) {
    await pairs.set([same[0], 'x'], 'same')
    for (const part of same) assert.equal(await pairs.peek([part, 'x']), 'same')
  }
})

test('keys are written as the sidecar writes them', async (t) => {
  const cache = local(t)
  const page = cache.cached('päge', (site, path) => site + path)
  const menu = cache.cached('menu', () => 'menu')
  await Promise.all([page('a:b%', 'ü:d'), page('é', 1), menu()])
  await Promise.all([cache.invalidate('päge:a%3Ab%25:ü:d'), cache.invalidate('menu')])
  await page.invalidatePrefix('é')
  const left = [await page.peek('a:b%', 'ü:d'), await page.peek('é', 1), await menu.peek()]
  assert.deepEqual(left, [undefined, undefined, undefined])
})

test('what cannot be a key is refused, and never loaded', async (t) => {
  const load = counting((shop, id) => [shop, id])
  const order = local(t).cached('order', load)
  for (const part of [undefined, {}, [1], Symbol('s'), () => 1, new Date(NaN)]) {
    await assert.rejects(order(1, part), /order: part 2 of the key is .* no obvious form/)
  }
  await assert.rejects(order(1), /has 2 parts, and this one has 1/)
  await assert.rejects(order(1, 2, 3), /has 2 parts, and this one has 3/)
  for (const long of ['x'.repeat(1023), '€'.repeat(400), 'x'.repeat(1e7)]) {
    await assert.rejects(order(1, long), /part 2 .* more than 1024 bytes/)
  }
  assert.equal(load.calls, 0)
  await order(1, 'x'.repeat(1022))
})

test('an argument with a default is never left out of the key unseen', async (t) => {
  const cache = local(t)
  const load = (id, language = 'en') => `${id} ${language}`
  await assert.rejects(cache.cached('plain', load)(1, 'de'), /parts and key/)
  const text = cache.cached('text', load, {
    parts: 2,
    key: (id, language = 'en') => [id, language],
  })
  assert.deepEqual([await text(1), await text(1, 'de')], ['1 en', '1 de'])
  await text.invalidate(1, 'en')
  assert.equal(await text.peek(1), undefined)
})

test('types give parts and their tags a normal form', async (t) => {
  const cache = local(t)
  const load = counting((shop, sku) => sku)
  const product = cache.cached('product', load, { id: ['int', 'text_ci'], tags: (_, sku) => sku })
  assert.deepEqual([await product(7, 'AB'), await product('7', 'ab')], ['AB', 'AB'])
  await cache.invalidateTag('ab')
  assert.equal(await product.peek(7, 'AB'), undefined)
  await assert.rejects(product('seven', 'ab'), /part 1 .* not a valid int/)
})
