'use strict'
// Hits, and the reads that L1 cannot answer. The library decides who loads, and this runs the loader.

const { constants } = require('./addon')
const {
  Frame,
  Load,
  enter,
  holdsPermit,
  isBypassed,
  isLoading,
  leave,
  within,
} = require('./context')
const { LoadTimeoutError, show } = require('./errors')
const { textOfId } = require('./keys')
const { checkTags, checkVersion, durationOf } = require('./options')

/** @import { Data, Hit, Id, NativeSpace } from './native' */
/** @import { Answer } from './index' */
/** @import { Coder } from './codecs' */
/** @import { Link, Request } from './link' */
/** @import { Watch } from './signals' */

/**
 * What a caller adds to a load.
 * @typedef {{ ttl: number, tags: readonly string[] }} Terms
 */

const { OK, ABSENT, BUSY, FULL, OVERTAKEN, ESHED, ETIMEDOUT, ETOOBIG } = constants
const { OP_FETCH, OP_FETCH_NESTED, OP_INVALIDATE, OP_PEEK } = constants
const SOURCES = /** @type {const} */ (['l1', 'l2', 'origin', 'fallback'])

/** Wherever this class gives a value, null is "no such row" and undefined is "none at hand". */
class Reader {
  /**
   * @param {Link} link
   * @param {string} name
   * @param {NativeSpace} space
   * @param {number} partCount
   * @param {Coder} coder
   * @param {{ origin: object, staleOn: (error: unknown) => unknown, background: boolean }} policy
   */
  constructor(link, name, space, partCount, coder, policy) {
    this.link = link
    this.name = name
    this.space = space
    this.partCount = partCount
    this.coder = coder
    this.origin = policy.origin
    this.staleOn = policy.staleOn
    this.background = policy.background
  }

  isOff() {
    return !this.link.isEnabled || isBypassed()
  }

  /** @param {unknown[]} parts */
  checkCount(parts) {
    if (parts.length === this.partCount) return parts
    const count = `${this.partCount} ${this.partCount === 1 ? 'part' : 'parts'}`
    throw new TypeError(
      `${this.name}: a key has ${count}, and this one has ${parts.length}. ` +
        'The options parts and key change that',
    )
  }

  /** @param {unknown[]} parts */
  idOf(parts) {
    return this.space.id(...this.checkCount(parts))
  }

  // ---- Without a load ----

  /**
   * @param {Hit} hit
   * @param {unknown[]} parts
   */
  valueOf(hit, parts) {
    if (typeof hit === 'number') return this.link.kept.get(hit)
    if (hit === undefined || hit === null) return hit
    let value
    try {
      value = this.coder.decode(hit)
    } catch {
      return undefined // the long way deals with it
    }
    return this.link.kept.offer(this.space, this.idOf(parts), hit, value, this.coder.shares)
  }

  /** @param {unknown[]} parts */
  hit(parts) {
    if (this.isOff()) return undefined
    return this.valueOf(this.space.hit(...this.checkCount(parts)), parts)
  }

  /** @param {unknown[]} parts */
  look(parts) {
    if (this.isOff()) return undefined
    return this.valueOf(this.space.look(...this.checkCount(parts)), parts)
  }

  /** @param {Request} request */
  decode(request) {
    if (request.result !== OK) return request.result === ABSENT ? null : undefined
    try {
      return this.coder.decode(/** @type {Data} */ (request.content))
    } catch (error) {
      this.link.log('info', `${this.name}: a value is a miss, as decoding gives ${show(error)}`)
      return undefined
    }
  }

  /**
   * @param {Id} id
   * @param {Watch} [watch]
   */
  async peek(id, watch) {
    if (this.isOff()) return undefined
    const request = await this.link.start(this.space, OP_PEEK, id, watch).replied
    if (request.result !== ESHED && request.result !== ETIMEDOUT) request.check()
    return this.decode(request)
  }

  // ---- Loading ----

  /**
   * One caller's own deadline says nothing about the origin.
   * @param {unknown} error
   * @param {Watch | undefined} watch
   */
  isOutage(error, watch) {
    return !watch?.signal.aborted && this.staleOn(error)
  }

  /**
   * @template T
   * @param {() => T} loader
   */
  callUncached(loader) {
    return within(new Frame(new Load()), loader)
  }

  /**
   * @param {Request} fetch
   * @param {unknown} loaded
   * @param {Load} load
   * @param {Terms} terms
   */
  complete(fetch, loaded, load, terms) {
    const isAbsent = loaded === null || loaded === undefined
    const carried = isAbsent ? undefined : this.coder.carry(loaded, true)
    const ttl = load.ttl !== undefined || isAbsent ? durationOf('ttl', load.ttl) : terms.ttl
    const tags = load.tags.length ? [...terms.tags, ...checkTags(load.tags)] : terms.tags
    const version = checkVersion(load.version)
    const result = this.space.complete(fetch.number, ttl, carried?.data, tags, version)
    fetch.endLoad()
    if (result === OVERTAKEN) {
      this.link.log('warn', `${this.name}: not cached, since the load took longer than loadTimeout`)
    }
    return carried ? carried.value : null
  }

  /**
   * @param {Request} fetch
   * @param {unknown} error
   */
  fallBack(fetch, error) {
    this.space.fallBack(fetch.number, show(error))
    return fetch.hasLoad ? undefined : this.decode(fetch) // it has no reply if the cache is closed
  }

  /**
   * Any error but an outage leaves the load to the next caller that waits for it.
   * @param {Request} fetch
   * @param {Id} id
   * @param {() => unknown} loader
   * @param {Terms} terms
   * @param {Watch} [watch]
   * @returns {Promise<Answer<unknown>>}
   */
  async load(fetch, id, loader, terms, watch) {
    const load = new Load()
    const frame = new Frame(load, this, [id], this.origin)
    try {
      let loaded
      try {
        loaded = await enter(frame, loader)
      } catch (error) {
        const value = this.isOutage(error, watch) ? this.fallBack(fetch, error) : undefined
        if (value === undefined) throw error
        return answerOf(value, fetch)
      }
      return answerOf(this.complete(fetch, loaded, load, terms))
    } finally {
      leave(frame)
      fetch.giveUp()
    }
  }

  /**
   * @param {Id} id
   * @param {Watch | undefined} watch
   */
  fetch(id, watch, waitMs = 0) {
    const operation = holdsPermit(this.origin) ? OP_FETCH_NESTED : OP_FETCH
    return this.link.start(this.space, operation, id, watch, waitMs)
  }

  /**
   * The value that a fetch has brought. Without one it has a load, or a value of no use.
   * @param {Request} fetch
   * @param {Id} id
   * @param {boolean} refreshesLater whether a value will do that comes with a load
   */
  fetched(fetch, id, refreshesLater) {
    if (fetch.result === BUSY || fetch.result === FULL) {
      const lack = fetch.result === BUSY ? "another caller's load" : 'a permit of maxLoads'
      const key = `${this.name} ${show(textOfId(id))}`
      throw new LoadTimeoutError(`${key}: loadTimeout passed in the wait for ${lack}`)
    }
    if (fetch.result !== ETOOBIG) fetch.check()
    return fetch.hasLoad && !refreshesLater ? undefined : this.decode(fetch)
  }

  /**
   * Makes way for a load, if that is why the fetch gave no value. False if it cannot be had.
   * @param {Request} fetch
   * @param {Id} id
   */
  async dropUndecodable(fetch, id) {
    if (fetch.result === OK) await this.link.write(this.space, OP_INVALIDATE, id)
    return fetch.result === OK
  }

  /**
   * @param {Id} id
   * @param {() => unknown} loader
   * @param {Terms} terms
   * @param {Watch} [watch]
   * @returns {Promise<Answer<unknown>>}
   */
  async read(id, loader, terms, watch) {
    // A second try follows a value that could not be decoded.
    for (let tries = this.isOff() || isLoading(this, id) ? 0 : 2; tries > 0; tries--) {
      const fetch = await this.fetch(id, watch).replied
      const value = this.fetched(fetch, id, this.background)
      if (value === undefined && fetch.hasLoad) {
        return await this.load(fetch, id, loader, terms, watch)
      }
      if (value !== undefined) {
        const answer = answerOf(value, fetch)
        if (fetch.hasLoad) this.refresh(fetch, id, loader, terms)
        return answer
      }
      if (!(await this.dropUndecodable(fetch, id))) break
    }
    return answerOf((await this.callUncached(loader)) ?? null)
  }

  /**
   * @param {Request} fetch
   * @param {Id} id
   * @param {() => unknown} loader
   * @param {Terms} terms
   */
  refresh(fetch, id, loader, terms) {
    this.load(fetch, id, loader, terms).catch((error) => {
      this.link.log('error', `${this.name}: a refresh in the background failed: ${show(error)}`)
    })
  }
}

/**
 * @param {unknown} value
 * @param {Request} [request] that brought it, unless this caller has loaded it
 * @returns {Answer<unknown>}
 */
function answerOf(value, request) {
  if (!request) return { value, source: 'origin', stale: false, age: 0 }
  return { value, source: SOURCES[request.source], stale: request.stale, age: request.age }
}

module.exports = { Reader }
