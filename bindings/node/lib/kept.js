'use strict'
// The decoded values of one cache. An entry in L1 holds the number of its value here.

const { AsyncResource } = require('node:async_hooks')
const { COPIED, PLAIN, Survey, copy } = require('./objects')

/** @import { Data, Id, NativeSpace } from './native' */

// The lowest bit of a number says that its value is copied. 0 and 1 mean nothing to the library.
const IS_COPIED = 1

const PROMISE_BYTES = 80

// A promise holds on to the context in which it was made, which must not be some request's.
const noContext = new AsyncResource('tierce')
const resolved = (/** @type {unknown} */ value) => Promise.resolve(value)

class Kept {
  /** @type {unknown[]} */
  #values = [undefined]
  /**
   * For each value that is shared, so that a hit makes nothing.
   * @type {(Promise<unknown> | undefined)[]}
   */
  #promises = [undefined]
  /** @type {number[]} */
  #free = []

  /** @param {number} number */
  get(number) {
    const value = this.#values[number >> 1]
    return number & IS_COPIED ? copy(value) : value
  }

  /** @param {number} number */
  promise(number) {
    return this.#promises[number >> 1] ?? Promise.resolve(this.get(number))
  }

  /**
   * Gives what the caller may have of a value that was just decoded from L1.
   * @param {NativeSpace} space
   * @param {Id} id
   * @param {Data} data
   * @param {unknown} value
   * @param {boolean} shares
   */
  offer(space, id, data, value, shares) {
    const { kind, weight } = new Survey(value, true)
    if (kind > COPIED && !shares) return value
    const index = this.#free.pop() ?? this.#values.length
    const number = (index << 1) | (kind > PLAIN && !shares ? IS_COPIED : 0)
    this.#values[index] = value
    this.#promises[index] =
      number & IS_COPIED ? undefined : noContext.runInAsyncScope(resolved, undefined, value)
    // The survey does not look inside a class. Decoded buffers may hold on to the whole encoding.
    const unseen = kind > COPIED ? 4 * data.length : kind > PLAIN ? data.length : 0
    if (space.keep(id, data, number, weight + unseen + PROMISE_BYTES)) return this.get(number)
    this.release(number)
    return value
  }

  /** @param {number} number */
  release(number) {
    this.#values[number >> 1] = this.#promises[number >> 1] = undefined
    this.#free.push(number >> 1)
  }
}

module.exports = { Kept }
