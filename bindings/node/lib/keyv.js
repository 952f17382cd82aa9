'use strict'
// A store for Keyv 5. Each namespace is a space, so clearing one takes constant time.

const { createHash } = require('node:crypto')
const { EventEmitter } = require('node:events')
const { constants } = require('./addon')
const { Cache, linkOf } = require('./cache')
const { textOfId } = require('./keys')
const { openSpace } = require('./opening')
const { FOREVER, NO_TAGS, checkOptions, durationOf, isWellFormed } = require('./options')
const { show } = require('./errors')
const writing = require('./writing')

/** @import { Id } from './native' */
/** @import { Reader } from './reading' */

const { ABSENT, MAX_ID, MAX_NAME, MAX_TTL_MS, OP_DELETE, OP_LIST } = constants
const PREFIX = 'keyv:'
const MOST_BYTES_OF_A_UNIT = 3

// A value lasts exactly as long as Keyv says, and a delete never comes back for a newer one.
const DEFAULTS = { staleIfError: 'off', refreshAhead: 'off', secondDelete: 'off' }

/**
 * A cache opens a name once, so stores share its spaces.
 * @type {WeakMap<Cache, Map<string | undefined, Reader>>}
 */
const readers = new WeakMap()

/** @param {string} text */
const digestOf = (text) => createHash('sha256').update(text, 'utf16le').digest()

/** @param {string | undefined} namespace */
function spaceName(namespace) {
  if (namespace === undefined) return `${PREFIX}~`
  const isPlain = /^[\w.-]+$/.test(namespace) && PREFIX.length + namespace.length <= MAX_NAME
  return PREFIX + (isPlain ? namespace : `~${digestOf(namespace).toString('hex')}`)
}

/**
 * Any other key is stored under its digest, and beside its value for the iterator.
 * @param {unknown} key
 */
function isId(key) {
  if (typeof key !== 'string') throw new TypeError(`a key must be a string: ${show(key)}`)
  const fits = key.length * MOST_BYTES_OF_A_UNIT <= MAX_ID || Buffer.byteLength(key) <= MAX_ID
  return key !== '' && fits && isWellFormed(key)
}

/** @param {Id} id */
const isDigest = (id) => id.startsWith('\xff')

class KeyvTierce extends EventEmitter {
  /** Keyv offers its iterator only for the stores that it knows. */
  opts = { dialect: 'redis', url: '' }
  /** @type {string | undefined} */
  namespace
  #ownsCache
  #options
  #readers

  /**
   * @param {Cache | string} cache
   * @param {unknown} [options] of its spaces
   */
  constructor(cache, options) {
    super()
    this.#options = { ...DEFAULTS, ...checkOptions(options) }
    this.#ownsCache = !(cache instanceof Cache)
    this.cache = cache instanceof Cache ? cache : new Cache(cache)
    this.#readers = readers.get(this.cache) ?? new Map()
    readers.set(this.cache, this.#readers)
    // Keyv would swallow the error of a wrong option, so an idle cache looks at them now.
    const trial = Cache.local()
    try {
      trial.space('keyv', this.#options)
    } finally {
      linkOf(trial).closeNow()
    }
  }

  #reader(namespace = this.namespace) {
    let reader = this.#readers.get(namespace)
    if (!reader) {
      reader = openSpace(linkOf(this.cache), spaceName(namespace), 1, this.#options)
      this.#readers.set(namespace, reader)
    }
    return reader
  }

  /** @param {string} key */
  #idOf(key) {
    return this.#reader().idOf([isId(key) ? key : digestOf(key)])
  }

  /**
   * @param {string} key
   * @returns {Promise<any>}
   */
  async get(key) {
    const reader = this.#reader()
    if (isId(key)) return reader.look([key]) ?? (await reader.peek(this.#idOf(key))) ?? undefined
    return /** @type {[string, unknown] | undefined} */ (await reader.peek(this.#idOf(key)))?.[1]
  }

  /** @param {string[]} keys */
  getMany(keys) {
    return Promise.all(keys.map((key) => this.get(key)))
  }

  /**
   * @param {string} key
   * @param {unknown} value
   * @param {number} [ttl]
   */
  async set(key, value, ttl) {
    if (typeof ttl === 'number' && ttl < 0) return this.delete(key).then(() => true)
    const life = ttl && ttl <= MAX_TTL_MS ? durationOf('ttl', ttl) : FOREVER
    const stored = isId(key) ? value : [key, value]
    return (await writing.set(this.#reader(), this.#idOf(key), stored, life, NO_TAGS, 0)) === 'done'
  }

  /** @param {string} key */
  async delete(key) {
    const { link, space } = this.#reader()
    if (link.isUnused) return false
    return (await link.start(space, OP_DELETE, this.#idOf(key)).replied).check() !== ABSENT
  }

  async clear() {
    await writing.clear(this.#reader())
  }

  /**
   * @param {string} [namespace]
   * @returns {AsyncGenerator<[string, any], void>}
   */
  async *iterator(namespace) {
    const reader = this.#reader(namespace)
    if (reader.isOff()) return
    const { link, space } = reader
    let cursor = 0n
    do {
      const request = link.start(space, OP_LIST, '', undefined, 0, undefined, undefined, cursor)
      ;(await request.replied).check()
      const [next, ...ids] = /** @type {[bigint, ...Id[]]} */ (request.content)
      const values = await Promise.all(ids.map((id) => reader.peek(id)))
      for (const [i, id] of ids.entries()) {
        if (values[i] === undefined || values[i] === null) continue
        yield isDigest(id) ? /** @type {[string, any]} */ (values[i]) : [textOfId(id), values[i]]
      }
      cursor = next
    } while (cursor)
  }

  async disconnect() {
    if (this.#ownsCache) await this.cache.close()
  }
}

module.exports = { KeyvTierce }
