'use strict'
// Keys that are read with a loader at each call. index.d.ts documents it.

const { readMany } = require('./batches')
const { partsIn } = require('./keys')
const options = require('./options')
const { abortable, checkSignal } = require('./signals')
const writing = require('./writing')

/** @import { Reader, Terms } from './reading' */

const { FOREVER, checkFunction, checkOptions, checkTags, checkVersion, durationOf } = options
const READ_OPTIONS = ['ttl', 'tags', 'signal']

/**
 * @param {Record<string, unknown>} given
 * @returns {Terms}
 */
const termsIn = (given) => ({ ttl: durationOf('ttl', given.ttl), tags: checkTags(given.tags) })

class Space {
  #reader

  /** @param {Reader} reader */
  constructor(reader) {
    this.#reader = reader
    this.name = reader.name
  }

  /**
   * @param {unknown} key
   * @param {() => unknown} loader
   * @param {{ signal?: AbortSignal }} [given]
   */
  async getOrLoad(key, loader, given) {
    checkSignal(given?.signal)
    const value = this.#reader.hit(partsIn(key))
    return value !== undefined ? value : (await this.answer(key, loader, given)).value
  }

  /**
   * @param {unknown} key
   * @param {() => unknown} loader
   * @param {unknown} [given]
   */
  async answer(key, loader, given) {
    const checked = checkOptions(given, READ_OPTIONS)
    const id = this.#reader.idOf(partsIn(key))
    const terms = termsIn(checked)
    checkFunction('the loader', loader)
    return await abortable(checked.signal, (watch) => this.#reader.read(id, loader, terms, watch))
  }

  /**
   * @param {unknown} keys
   * @param {(keys: unknown[]) => unknown} loader
   * @param {unknown} [given]
   */
  async getMany(keys, loader, given) {
    const checked = checkOptions(given, READ_OPTIONS)
    const terms = termsIn(checked)
    checkFunction('the loader', loader)
    const plan = { loader, partsOf: partsIn, termsOf: () => terms }
    return await readMany(this.#reader, plan, keys, checked.signal)
  }

  /**
   * @param {unknown} key
   * @param {unknown} [given]
   */
  async peek(key, given) {
    const signal = given === undefined ? undefined : checkOptions(given, ['signal']).signal
    checkSignal(signal)
    const reader = this.#reader
    const value = reader.look(partsIn(key))
    if (value !== undefined) return value
    const id = reader.idOf(partsIn(key))
    return await abortable(signal, (watch) => reader.peek(id, watch))
  }

  /**
   * @param {unknown} key
   * @param {unknown} value
   * @param {unknown} [given]
   */
  async set(key, value, given) {
    const { ttl, tags, version } = checkOptions(given, ['ttl', 'tags', 'version'])
    const id = this.#reader.idOf(partsIn(key))
    const life = ttl === 'forever' ? FOREVER : durationOf('ttl', ttl)
    return await writing.set(this.#reader, id, value, life, checkTags(tags), checkVersion(version))
  }

  /** @param {unknown} key */
  async invalidate(key) {
    return await writing.invalidate(this.#reader, this.#reader.idOf(partsIn(key)))
  }

  /** @param {unknown[]} parts */
  invalidatePrefix(...parts) {
    return writing.invalidatePrefix(this.#reader, parts)
  }

  clear() {
    return writing.clear(this.#reader)
  }

  stats() {
    this.#reader.link.checkOpen()
    return options.statsOf(this.#reader.space.stats())
  }
}

module.exports = { Space }
