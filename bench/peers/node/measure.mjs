// One section of bench/node.py. It prints a row of JSON for each comparison.
import { fork } from 'node:child_process'

const [section, url] = process.argv.slice(2)
const ROUNDS = 7
let names = 0

/**
 * @param {import('node:child_process').ChildProcess} child
 * @returns {Promise<number>}
 */
function answerOf(child) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`${child.spawnargs.at(-1)} has ended`))
    child.once('exit', fail).once('message', (ns) => {
      child.off('exit', fail)
      resolve(Number(ns))
    })
  })
}

/** @param {string} cache */
const peerOf = (cache) => cache.split(',')[0]

/** @param {number[]} times */
const median = (times) => [...times].sort((a, b) => a - b)[times.length >> 1]

/**
 * The caches take turns, each in its own process.
 * @param {string[]} caches
 * @param {{ warmUps: number, [option: string]: unknown }} job
 */
async function race(caches, job) {
  const children = []
  try {
    for (const cache of caches) {
      // Each way fills keys of its own. Hits in Redis are on those that the peer's first way filled.
      const owner =
        job.kind === 'l2' ? caches.find((name) => peerOf(name) === peerOf(cache)) : cache
      const plan = { ...job, cache, url, name: `${job.name}-${owner?.replace(/\W+/g, '-')}` }
      const script = new URL('contestant.mjs', import.meta.url)
      const child = fork(script, [JSON.stringify(plan)], {
        execArgv: ['--max-old-space-size=4096'],
      })
      children.push(child)
      await answerOf(child)
    }
    /** @type {number[][]} */
    const times = caches.map(() => [])
    for (let round = -job.warmUps; round < ROUNDS; round++) {
      for (const [i, child] of children.entries()) {
        child.send('round')
        const ns = await answerOf(child)
        if (round >= 0) times[i].push(ns)
      }
    }
    return times
  } finally {
    for (const child of children) child.kill()
  }
}

/**
 * @param {string} work
 * @param {string[]} peers
 * @param {{ warmUps: number, [option: string]: unknown }} job
 * @param {Record<string, number>} [leads] the targets
 */
async function compare(work, peers, job, leads = {}) {
  const [ours, ...others] = await race(['tierce', ...peers], { name: `s${names++}`, ...job })
  for (const peer of new Set(peers.map(peerOf))) {
    const ways = others.filter((_, i) => peerOf(peers[i]) === peer)
    const [theirs] = ways.sort((a, b) => median(a) - median(b))
    console.log(JSON.stringify([work, 'ns', ours, peer, theirs, leads[peer] ?? null]))
  }
}

const PEERS = ['bentocache, get', 'cacheable', 'lru-cache']
const LOADING = ['bentocache, getOrSet', 'bentocache, getOrSet, pipelined']

/** @type {Record<string, () => Promise<void>>} */
const SECTIONS = {
  async hits() {
    const job = { kind: 'hits', size: 1000, warmUps: 4 }
    const leads = { bentocache: 20, cacheable: 20, 'lru-cache': 1 }
    await compare('An object', [...PEERS, LOADING[0]], job, leads)
    await compare('An object, by UUID', PEERS, { ...job, uuids: true })
    await compare('An object with a tag, by two arguments (peers: one)', PEERS, {
      ...job,
      tagged: true,
    })
    await compare('An array of 10 KB', PEERS, { ...job, size: 200, value: 'orders' })
    await compare('An object with a `Date`, copied', PEERS, { ...job, value: 'dated' })
    await compare('An object, in an `AsyncLocalStorage`', PEERS, { ...job, inContext: true })
  },

  async redis() {
    for (const inFlight of [1, 64]) {
      const job = { name: `in-flight-${inFlight}`, inFlight, size: 2000, warmUps: 4 }
      const how = inFlight > 1 ? `, ${inFlight} at once` : ''
      const readers = [...LOADING, 'bentocache, get', 'bentocache, get, pipelined']
      await compare(`A cold miss${how}`, LOADING, { ...job, kind: 'misses' }, { bentocache: 2 })
      await compare(`A hit in Redis${how}`, readers, { ...job, kind: 'l2' }, { bentocache: 2 })
    }
  },

  async large() {
    const job = { name: 'large', inFlight: 1, size: 300, warmUps: 3, value: 'orders' }
    await compare('A cold miss', LOADING, { ...job, kind: 'misses' })
    await compare('A hit in Redis', [...LOADING, 'bentocache, get'], { ...job, kind: 'l2' })
  },

  async writes() {
    for (const write of ['invalidate', 'invalidatePrefix', 'invalidateTag', 'sync'])
      await compare(`\`${write}\``, ['ioredis'], {
        kind: 'writes',
        write,
        size: 300,
        inFlight: 1,
        warmUps: 4,
      })
  },

  async million() {
    const peers = ['bentocache, get', 'lru-cache']
    await compare('An object', peers, { kind: 'hits', size: 1_000_000, warmUps: 0 })
  },
}

await SECTIONS[section]()
