'use strict'
// A native cache, the requests that wait in it, and its closing.

const { setInterval, clearInterval } = require('node:timers')
const addon = require('./addon')
const { ClosedError, RedisError, errorFor, show } = require('./errors')
const { Kept } = require('./kept')
const { partOf } = require('./keys')

/** @import { Content, Data, Hooks, Id, Starter } from './native' */
/** @import { Logger, Write } from './index' */
/** @import { Watch } from './signals' */

const { OK, QUEUED, PENDING, ECLOSED, ETIMEDOUT, OP_SYNC } = addon.constants
const LEVELS = /** @type {const} */ (['info', 'warn', 'error'])

// A cache that nobody calls still frees what has left L1, and writes its log.
const CHORES_MS = 1000

/** @type {Logger} */
const CONSOLE = {
  info() {},
  warn: (line) => console.warn('%s', line),
  error: (line) => console.error('%s', line),
}

/** @type {Set<Link>} */
const openLinks = new Set()

function closeAtExit() {
  for (const link of openLinks) link.closeNow()
}

/** One call of the library. It keeps its number until its reply has come and its load has ended. */
class Request {
  result = PENDING
  /** @type {Content} */
  content
  hasLoad = false
  source = 0
  stale = false
  age = 0
  /** @type {(request: Request) => void} */
  resolve = /** @type {any} */ (undefined)
  /** @type {Promise<Request>} */
  replied = new Promise((resolve) => (this.resolve = resolve))

  /**
   * @param {Link} link
   * @param {number} number
   */
  constructor(link, number) {
    this.link = link
    this.number = number
  }

  /** Its result, unless that is an error. */
  check() {
    if (this.result < 0) throw errorFor(this.result, String(this.content))
    return this.result
  }

  /** @returns {Write} */
  outcome() {
    return this.check() === OK ? 'done' : this.result === QUEUED ? 'queued' : 'dropped'
  }

  cancel() {
    if (this.result === PENDING) this.link.native.giveUp(this.number)
  }

  /** Leaves its load to the next caller that waits for the key. */
  giveUp() {
    if (this.hasLoad) this.link.native.giveUp(this.number)
    else this.cancel()
    this.endLoad()
  }

  endLoad() {
    if (this.hasLoad) this.link.forget(this)
    this.hasLoad = false
  }
}

class Link {
  kept = new Kept()
  isEnabled = true
  /** @type {(() => unknown)[]} */
  scanners = []
  /** @type {(Request | undefined)[]} */
  #requests = []
  /** @type {number[]} */
  #freeNumbers = []
  #hasRun = false
  #isClosed = false
  #logger
  #chores
  /** @type {Promise<boolean> | undefined} */
  #closing

  /**
   * @param {string[]} settings
   * @param {Logger} [logger]
   */
  constructor(settings, logger = CONSOLE) {
    if (!LEVELS.every((level) => typeof logger?.[level] === 'function')) {
      throw new TypeError(`logger must have info, warn and error: ${show(logger)}`)
    }
    this.#logger = logger
    this.native = addon.open(settings, this.#hooks())
    this.#chores = setInterval(() => this.native.doChores(), CHORES_MS).unref()
    if (!openLinks.size) process.on('exit', closeAtExit)
    openLinks.add(this)
  }

  /** @returns {Hooks} */
  #hooks() {
    return {
      reply: (number, result, content, hasLoad, source, stale, age) => {
        const request = /** @type {Request} */ (this.#requests[number])
        request.result = result
        request.content = content
        request.hasLoad = hasLoad
        request.source = source
        request.stale = stale
        request.age = age
        if (!hasLoad) this.forget(request)
        request.resolve(request)
      },
      release: (...numbers) => numbers.forEach((number) => this.kept.release(number)),
      log: (level, line) => this.log(LEVELS[level], line),
      scan: (scanner) => void this.scanners[scanner](),
      partOf,
      errorFor,
    }
  }

  /**
   * Later, so that a logger never runs in the middle of a call.
   * @param {keyof Logger} level
   * @param {string} line
   */
  log(level, line) {
    queueMicrotask(() => this.#logger[level](`tierce: ${line}`))
  }

  /** @param {Request} request */
  forget(request) {
    this.#requests[request.number] = undefined
    this.#freeNumbers.push(request.number)
  }

  /**
   * @param {Starter} target the native cache, or one of its spaces
   * @param {number} operation
   * @param {Id} name
   * @param {Watch} [watch]
   * @param {number | bigint} [ms] a lifetime, or else the longest wait
   * @param {Data} [data]
   * @param {readonly string[]} [tags]
   * @param {number | bigint} [amount] a version or a cursor
   */
  start(target, operation, name, watch, ms = 0, data, tags, amount = 0) {
    this.checkOpen()
    if (watch?.signal.aborted) throw watch.signal.reason
    const request = new Request(this, this.#freeNumbers.pop() ?? this.#requests.length)
    this.#requests[request.number] = request
    this.#hasRun = true
    try {
      target.start(request.number, ms, data, tags, amount, operation, name)
    } catch (error) {
      this.forget(request)
      throw error
    }
    watch?.requests.add(request)
    return request
  }

  /** A cache that has been off from the start has nothing to invalidate, and needs no Redis. */
  get isUnused() {
    return !this.isEnabled && !this.#hasRun
  }

  /**
   * @param {Starter} target
   * @param {number} operation
   * @param {Id} name
   * @param {Watch} [watch]
   * @param {number} [timeout]
   * @returns {Promise<Write>}
   */
  async write(target, operation, name, watch, timeout) {
    if (this.isUnused) return 'done'
    return (await this.start(target, operation, name, watch, timeout).replied).outcome()
  }

  /**
   * @param {Watch | undefined} watch
   * @param {number} timeout
   */
  async sync(watch, timeout) {
    if (!this.isEnabled) return
    const request = await this.start(this.native, OP_SYNC, '', watch, timeout).replied
    if (request.result === ETIMEDOUT) throw new RedisError(String(request.content))
    request.check()
  }

  /** Gives the native cache, which calls no hook once it has closed. */
  checkOpen() {
    if (this.#isClosed) throw new ClosedError('the cache is closed')
    return this.native
  }

  #endWaits() {
    this.#isClosed = true
    clearInterval(this.#chores)
    openLinks.delete(this)
    if (!openLinks.size) process.off('exit', closeAtExit)
    for (const request of this.#requests) {
      if (request?.result !== PENDING) continue
      request.result = ECLOSED
      request.content = 'the cache was closed while the call waited'
      request.resolve(request)
    }
  }

  /** @param {string | undefined} loss */
  #report(loss) {
    if (loss) this.#logger.error(`tierce: ${loss}`)
    return !loss
  }

  close() {
    if (!this.#closing) {
      this.#closing = this.native.close().then((loss) => this.#report(loss))
      this.#endWaits()
    }
    return this.#closing
  }

  closeNow() {
    const loss = this.native.closeNow()
    this.#endWaits()
    this.#closing = Promise.resolve(this.#report(loss))
  }
}

module.exports = { Link, Request }
