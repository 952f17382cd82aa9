'use strict'
// Reading many keys with one loader.

const { types } = require('node:util')
const { constants } = require('./addon')
const { Frame, Load, isLoading, within } = require('./context')
const { show } = require('./errors')
const { abortable, checkSignal } = require('./signals')

/** @import { Id } from './native' */
/** @import { Request } from './link' */
/** @import { Reader, Terms } from './reading' */
/** @import { Watch } from './signals' */

/**
 * @typedef {object} Plan
 * @property {(keys: any[]) => unknown} loader
 * @property {(key: any) => unknown[]} partsOf
 * @property {(key: any, id: Id) => Terms} termsOf
 */

const NO_WAIT = -1

/** It never waits for a load while it holds one, since the holder of that may be waiting for it. */
class Batch {
  /** @type {Map<Id, unknown>} */
  values = new Map()

  /**
   * @param {Reader} reader
   * @param {Plan} plan
   * @param {Map<Id, unknown>} keys that L1 has missed
   * @param {Watch | undefined} watch
   */
  constructor(reader, plan, keys, watch) {
    this.reader = reader
    this.plan = plan
    this.keys = keys
    this.watch = watch
    // Its waits for other callers share one loadTimeout.
    this.patienceMs = reader.space.loadTimeoutMs
  }

  /**
   * Rows are matched by their ids, so a driver may give '7' for 7.
   * @param {Id[]} ids
   * @param {Frame} frame
   */
  async call(ids, frame) {
    const { reader, plan } = this
    const { loader } = plan
    const rows = await within(frame, () => loader(ids.map((id) => this.keys.get(id))))
    if (!types.isMap(rows)) {
      throw new TypeError(`${reader.name}: a batch loader must return a Map: ${show(rows)}`)
    }
    const byId = new Map(Array.from(rows, ([key, row]) => [reader.idOf(plan.partsOf(key)), row]))
    return ids.map((id) => byId.get(id) ?? null)
  }

  /** @param {[Id, Request][]} fetches */
  async load(fetches) {
    const { reader } = this
    const ids = fetches.map(([id]) => id)
    const load = new Load()
    let rows
    try {
      rows = await this.call(ids, new Frame(load, reader, ids, reader.origin))
    } catch (error) {
      if (!reader.isOutage(error, this.watch)) throw error
      for (const [id, fetch] of fetches) this.values.set(id, reader.fallBack(fetch, error))
      if (ids.some((id) => this.values.get(id) === undefined)) throw error
      return
    }
    // The first holds the permit, so it ends last.
    for (let i = ids.length - 1; i >= 0; i--) {
      const [id, fetch] = fetches[i]
      const terms = this.plan.termsOf(this.keys.get(id), id)
      this.values.set(id, reader.complete(fetch, rows[i], load, terms))
    }
  }

  /**
   * Waits for one key. If that is to be loaded, so are the others that nobody is loading.
   * @param {Id} first
   * @param {() => Id[]} others
   */
  async takeTurn(first, others) {
    const { reader, watch } = this
    const beganAt = performance.now()
    const waitMs = Math.max(Math.ceil(this.patienceMs), 1)
    /** @type {[Id, Request][]} */
    const fetches = [[first, await reader.fetch(first, watch, waitMs).replied]]
    try {
      const [[, fetch]] = fetches
      const value = reader.fetched(fetch, first, false)
      if (!fetch.hasLoad) {
        this.patienceMs -= performance.now() - beganAt
        this.values.set(first, value)
        if (value === undefined) await reader.dropUndecodable(fetch, first)
        return
      }
      for (const id of others()) {
        const { link, space } = reader
        fetches.push([id, link.start(space, constants.OP_FETCH_NESTED, id, watch, NO_WAIT)])
      }
      await Promise.all(fetches.map(([, other]) => other.replied))
      checkSignal(watch?.signal)
      await this.load(fetches.filter(([, other]) => other.hasLoad))
    } finally {
      for (const [, fetch] of fetches) fetch.giveUp()
    }
  }

  async read() {
    const { reader, values } = this
    const ids = [...this.keys.keys()]
    const peeked = await Promise.all(ids.map((id) => reader.peek(id, this.watch)))
    ids.forEach((id, i) => values.set(id, peeked[i]))
    const isLeft = (/** @type {Id} */ id) => values.get(id) === undefined
    const left = reader.isOff() ? [] : ids.filter((id) => isLeft(id) && !isLoading(reader, id))
    for (const [i, first] of left.entries()) {
      const others = () => left.slice(i + 1, i + reader.space.maxBatch).filter(isLeft)
      if (isLeft(first)) await this.takeTurn(first, others)
    }
    const uncached = ids.filter(isLeft)
    if (uncached.length) {
      const rows = await this.call(uncached, new Frame(new Load()))
      uncached.forEach((id, i) => values.set(id, rows[i]))
    }
    return values
  }
}

/**
 * The values, in the order of their keys.
 * @param {Reader} reader
 * @param {Plan} plan
 * @param {any} keys
 * @param {AbortSignal} [signal]
 */
async function readMany(reader, plan, keys, signal) {
  checkSignal(signal)
  if (typeof keys !== 'object' || typeof keys?.[Symbol.iterator] !== 'function') {
    throw new TypeError(`keys must be an array or another iterable: ${show(keys)}`)
  }
  const values = []
  /** @type {Map<Id, unknown>} */
  const missed = new Map()
  /** @type {[number, Id][]} */
  const gaps = []
  for (const key of keys) {
    const parts = plan.partsOf(key)
    const value = reader.hit(parts)
    if (value === undefined) {
      const id = reader.idOf(parts)
      missed.set(id, key)
      gaps.push([values.length, id])
    }
    values.push(value)
  }
  if (gaps.length) {
    const found = await abortable(signal, (watch) => new Batch(reader, plan, missed, watch).read())
    for (const [index, id] of gaps) values[index] = found.get(id)
  }
  return values
}

module.exports = { readMany }
