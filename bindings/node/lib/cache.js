'use strict'
// The cache. index.d.ts documents it.

const { constants } = require('./addon')
const { cachedFunction } = require('./function')
const { idOfText } = require('./keys')
const { Link } = require('./link')
const { checkSwitch, openOrigin, openSpace } = require('./opening')
const { checkFunction, checkOptions, checkText, durationOf } = require('./options')
const { settingsOf, statsOf } = require('./options')
const { abortable } = require('./signals')
const { Space } = require('./space')

const WITHOUT_REDIS = Symbol('without Redis')
const WAIT_OPTIONS = ['timeout', 'signal']

/** @type {(cache: Cache) => Link} */
let linkOf

class Cache {
  #link

  static {
    linkOf = (cache) => cache.#link
  }

  /**
   * @param {string | symbol} redis
   * @param {unknown} [options]
   */
  constructor(redis, options) {
    const { enabled = true, logger, ...settings } = checkOptions(options)
    if (redis !== WITHOUT_REDIS) {
      if (typeof redis !== 'string' || !redis.trim()) {
        throw new TypeError('Cache needs the URL of Redis. For memory alone, use Cache.local()')
      }
      settings.redis = redis
    }
    checkSwitch('enabled', enabled)
    this.#link = new Link(settingsOf(settings, 'cache'), logger)
    this.enabled = enabled
  }

  /** @param {unknown} [options] */
  static local(options) {
    return new this(WITHOUT_REDIS, options)
  }

  get enabled() {
    return this.#link.isEnabled
  }

  set enabled(enabled) {
    this.#link.isEnabled = checkSwitch('enabled', enabled)
  }

  close() {
    return this.#link.close()
  }

  async [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]() {
    await this.close()
  }

  // ---- Spaces ----

  /**
   * @param {string} name
   * @param {unknown} [options]
   */
  origin(name, options) {
    return openOrigin(this.#link, name, options)
  }

  /**
   * @param {string} name
   * @param {unknown} [options]
   */
  space(name, options) {
    return new Space(openSpace(this.#link, name, 1, checkOptions(options)))
  }

  /**
   * @param {string} name
   * @param {(...args: any[]) => unknown} load
   * @param {unknown} [options]
   */
  cached(name, load, options) {
    checkText("the name, as in cache.cached('order', load),", name)
    checkFunction(`${name}: the loader`, load)
    const { key, tags, ...others } = checkOptions(options)
    if (key !== undefined) checkFunction('key', key)
    const reader = openSpace(this.#link, name, key ? 1 : load.length, others)
    return cachedFunction(reader, load, { key, tags, isTyped: others.id !== undefined })
  }

  // ---- Writes that need no space here ----

  /**
   * @param {number} operation
   * @param {string} what
   * @param {string} name
   */
  async #writeName(operation, what, name) {
    return await this.#link.write(this.#link.native, operation, idOfText(checkText(what, name)))
  }

  /** @param {string} key */
  invalidate(key) {
    return this.#writeName(constants.OP_INVALIDATE_KEY, 'the key', key)
  }

  /** @param {string} prefix */
  invalidatePrefix(prefix) {
    return this.#writeName(constants.OP_INVALIDATE_PREFIX, 'the prefix', prefix)
  }

  /** @param {string} tag */
  invalidateTag(tag) {
    return this.#writeName(constants.OP_INVALIDATE_TAG, 'the tag', tag)
  }

  /** @param {string} name */
  clear(name) {
    return this.#writeName(constants.OP_CLEAR_MODULE, 'the name', name)
  }

  /** @param {unknown} [options] */
  async sync(options) {
    const { timeout, signal } = checkOptions(options, WAIT_OPTIONS)
    const ms = durationOf('timeout', timeout)
    await abortable(signal, (watch) => this.#link.sync(watch, ms))
  }

  /** @param {unknown} [options] */
  async flush(options) {
    const { timeout, signal } = checkOptions(options, WAIT_OPTIONS)
    const [link, ms] = [this.#link, durationOf('timeout', timeout)]
    return await abortable(signal, (watch) =>
      link.write(link.native, constants.OP_FLUSH, '', watch, ms),
    )
  }

  // ---- Steering and watching ----

  /**
   * @param {string} mode
   * @param {unknown} [duration]
   */
  setMode(mode, duration) {
    const name = idOfText(checkText('the mode', mode))
    this.#link.checkOpen().setMode(name, durationOf('duration', duration))
  }

  stats() {
    return statsOf(this.#link.checkOpen().stats())
  }

  prometheus() {
    return this.#link.checkOpen().prometheus()
  }
}

module.exports = { Cache, linkOf }
