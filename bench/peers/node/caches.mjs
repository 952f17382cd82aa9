// Each cache at its fastest settings that keep a lifetime, as a function from a key to its value.
import { createRequire } from 'node:module'

const TTL = 600_000

/**
 * @typedef {{ url: string, name: string, size: number, load: (key: any) => Promise<unknown>,
 *             write?: string, tagged?: boolean }} Plan
 * @typedef {{ read: (key: any) => Promise<any>, fill?: (key: any) => Promise<unknown>,
 *             settle?: () => Promise<unknown> }} Contestant
 */

/**
 * @param {Plan} plan
 * @returns {Promise<Contestant>}
 */
async function tierce({ url, name, size, load, tagged }) {
  const { Cache } = createRequire(import.meta.url)('tierce')
  const isLarge = size > 100_000
  const cache = new Cache(url, isLarge ? { memory: '2GiB' } : {})
  await cache.sync({ timeout: '5s' })
  if (tagged) {
    const loadInShop = (/** @type {number} */ _, /** @type {unknown} */ id) => load(id)
    const inShop = cache.cached(name, loadInShop, { tags: 'shop:1' })
    return { read: (key) => inShop(1, key) }
  }
  const read = cache.cached(name, load, isLarge ? { l1Ttl: TTL } : {})
  return { read, settle: () => cache.sync({ timeout: '5s' }) }
}

/**
 * @param {Plan} plan
 * @param {{ call: 'get' | 'getOrSet', enableAutoPipelining?: boolean }} way
 * @returns {Promise<Contestant>}
 */
async function bentocache({ url, name, size, load }, { call, enableAutoPipelining }) {
  const { BentoCache, bentostore } = await import('bentocache')
  const { memoryDriver } = await import('bentocache/drivers/memory')
  const { redisDriver } = await import('bentocache/drivers/redis')
  const { Redis } = await import('ioredis')
  const store = bentostore({ prefix: name })
    .useL1Layer(memoryDriver({ maxItems: 2 * size, serialize: false }))
    .useL2Layer(redisDriver({ connection: new Redis(url, { enableAutoPipelining }) }))
  const cache = new BentoCache({ default: 'one', ttl: TTL, stores: { one: store } }).use('one')
  const getOrSet = (/** @type {string} */ key) => cache.getOrSet({ key, factory: () => load(key) })
  return {
    read: call === 'get' ? (key) => cache.get({ key }) : getOrSet,
    fill: async (key) => cache.set({ key, value: await load(key), skipL2Write: true }),
  }
}

/**
 * @param {Plan} plan
 * @returns {Promise<Contestant>}
 */
async function cacheable({ url, name, load }) {
  const { Cacheable, createKeyv } = await import('cacheable')
  const redis = await import('@keyv/redis')
  const cache = new Cacheable({
    primary: createKeyv({ useClone: false }),
    secondary: redis.createKeyv(url, { namespace: name }),
    ttl: TTL,
  })
  return { read: (key) => cache.get(key), fill: async (key) => cache.set(key, await load(key)) }
}

/**
 * @param {Plan} plan
 * @returns {Promise<Contestant>}
 */
async function lruCache({ size, load }) {
  const { LRUCache } = await import('lru-cache')
  const cache = new LRUCache({ max: 2 * size, ttl: TTL, ttlResolution: 1000, fetchMethod: load })
  return { read: (key) => cache.fetch(key), fill: async (key) => cache.set(key, await load(key)) }
}

/** @typedef {(key: any) => Promise<unknown>} Call */

/**
 * @param {Plan} plan
 * @returns {Promise<Record<string, Call>>}
 */
async function tierceWrites({ url, name }) {
  const { Cache } = createRequire(import.meta.url)('tierce')
  const cache = new Cache(url)
  await cache.sync({ timeout: '5s' })
  const load = async (/** @type {number} */ shop, /** @type {number} */ id) => [shop, id]
  const orders = cache.cached(name, load, { secondDelete: '1ms' })
  return {
    invalidate: (key) => orders.invalidate(1, key),
    invalidatePrefix: (key) => orders.invalidatePrefix(key),
    invalidateTag: (key) => cache.invalidateTag(`t:${key}`),
    sync: () => cache.sync(),
  }
}

/**
 * @param {Plan} plan
 * @returns {Promise<Record<string, Call>>}
 */
async function ioredisWrites({ url }) {
  const { Redis } = await import('ioredis')
  const redis = new Redis(url)
  /** @type {Call} */
  const bump = (key) => redis.pipeline().incr('version').publish('news', key).exec()
  return {
    invalidate: (key) => redis.pipeline().del(`plain:${key}`).publish('news', key).exec(),
    invalidatePrefix: bump,
    invalidateTag: bump,
    sync: () => redis.ping(),
  }
}

/**
 * @param {(plan: Plan) => Promise<Record<string, Call>>} open
 * @returns {(plan: Plan) => Promise<Contestant>}
 */
const writer = (open) => async (plan) => {
  const call = (await open(plan))[plan.write ?? '']
  return { read: async (key) => (await call(key), true) }
}

/**
 * What comes before a comma is the peer. Each row has the fastest of its ways.
 * @type {Record<string, (plan: Plan) => Promise<Contestant>>}
 */
export const CACHES = {
  tierce: (plan) => (plan.write ? writer(tierceWrites) : tierce)(plan),
  ioredis: writer(ioredisWrites),
  'bentocache, get': (plan) => bentocache(plan, { call: 'get' }),
  'bentocache, get, pipelined': (plan) =>
    bentocache(plan, { call: 'get', enableAutoPipelining: true }),
  'bentocache, getOrSet': (plan) => bentocache(plan, { call: 'getOrSet' }),
  'bentocache, getOrSet, pipelined': (plan) =>
    bentocache(plan, { call: 'getOrSet', enableAutoPipelining: true }),
  cacheable,
  'lru-cache': lruCache,
}
