'use strict'
// A cached function. index.d.ts documents it.

const { readMany } = require('./batches')
const { partsIn } = require('./keys')
const { checkFunction, checkOptions, checkTags } = require('./options')
const { abortable, checkSignal } = require('./signals')
const { Space } = require('./space')

/** @import { Hit, Id } from './native' */
/** @import { Reader, Terms } from './reading' */
/** @typedef {(...args: any[]) => unknown} Loader */

/**
 * @param {Reader} reader
 * @param {Loader} load
 * @param {{ key?: Loader, tags?: unknown, isTyped: boolean }} plan
 */
function cachedFunction(reader, load, { key, tags, isTyped }) {
  const space = new Space(reader)
  const { hit, hitByNumbers } = reader.space
  const numbers = new Int32Array(reader.space.numbers)
  const { kept } = reader.link
  const { partCount } = reader
  /** @type {Terms} */
  const fixedTerms = { ttl: 0, tags: checkTags(typeof tags === 'function' ? undefined : tags) }

  /** @param {unknown[]} args */
  const partsOf = (args) => (key ? partsIn(key(...args)) : args)

  /**
   * Two spellings of one id are one key, so they must have the same tags.
   * @param {unknown[]} args
   * @param {Id} id
   * @returns {Terms}
   */
  function termsOf(args, id) {
    if (typeof tags !== 'function') return fixedTerms
    const normal = isTyped && !key ? reader.space.parts(id) : args
    const given = args.map((arg, i) => (typeof arg === 'string' && arg ? normal[i] : arg))
    return { ttl: 0, tags: checkTags(tags(...given)) }
  }

  /**
   * @param {unknown[]} args
   * @param {unknown[]} parts
   * @param {AbortSignal} [signal]
   */
  function read(args, parts, signal) {
    const id = reader.idOf(parts)
    const terms = termsOf(args, id)
    return abortable(signal, (watch) => reader.read(id, () => load(...args), terms, watch))
  }

  /**
   * @param {unknown[]} args
   * @param {AbortSignal} [signal]
   */
  async function call(args, signal) {
    checkSignal(signal)
    const parts = partsOf(args)
    const value = reader.hit(parts)
    return value !== undefined ? value : (await read(args, parts, signal)).value
  }

  /** @param {unknown[]} args */
  const callWith = (...args) => call(args)

  /**
   * @param {Hit} found
   * @param {unknown[]} args
   */
  async function finish(found, ...args) {
    const value = reader.valueOf(found, args)
    return value !== undefined ? value : (await read(args, args)).value
  }

  /**
   * For a function whose arguments are its key. The usual hit makes no object, not even `args`,
   * as long as that is only indexed and spread.
   * @param {any[]} args
   */
  function callDirectly(...args) {
    if (args.length !== partCount || reader.isOff()) return callWith(...args)
    let count = 0
    for (; count < partCount; count++) {
      const arg = args[count]
      if (typeof arg !== 'number' || (arg | 0) !== arg) break
      numbers[1 + count] = arg
    }
    try {
      if (count === partCount) {
        const found = hitByNumbers()
        return numbers[0] ? kept.promise(numbers[0]) : finish(found, ...args)
      }
      const found = hit(...args)
      return typeof found === 'number' ? kept.promise(found) : finish(found, ...args)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** @param {Loader} loader */
  function batch(loader) {
    const plan = {
      loader: checkFunction('the batch loader', loader),
      partsOf: (/** @type {unknown} */ each) => partsOf(partsIn(each)),
      termsOf: (/** @type {unknown} */ each, /** @type {Id} */ id) => termsOf(partsIn(each), id),
    }
    return async (/** @type {unknown} */ keys, /** @type {unknown} */ given) =>
      await readMany(reader, plan, keys, checkOptions(given, ['signal']).signal)
  }

  /** @type {Loader} */
  const cached = key ? callWith : callDirectly
  /** @type {Record<string, Loader>} */
  const methods = {
    withSignal:
      (signal) =>
      (/** @type {unknown[]} */ ...args) =>
        call(args, signal),
    answer: async (...args) => await read(args, partsOf(args)),
    peek: async (...args) => await space.peek(partsOf(args)),
    async set(value, ...args) {
      const parts = partsOf(args)
      return await space.set(parts, value, { tags: termsOf(args, reader.idOf(parts)).tags })
    },
    invalidate: async (...args) => await space.invalidate(partsOf(args)),
    invalidatePrefix: (...parts) => space.invalidatePrefix(...parts),
    clear: () => space.clear(),
    stats: () => space.stats(),
    batch,
  }
  Object.defineProperty(cached, 'name', { value: load.name || reader.name })
  Object.defineProperty(cached, 'length', { value: load.length })
  return Object.assign(cached, methods)
}

module.exports = { cachedFunction }
