'use strict'
// Ending a caller's wait when its AbortSignal says so.

const { show } = require('./errors')

/** @import { Request } from './link' */

/**
 * A call with a signal, and the requests that it has made.
 * @typedef {{ signal: AbortSignal, requests: Set<Request> }} Watch
 */

/**
 * One listener serves all the calls of a signal, since Node warns of more than ten.
 * @type {WeakMap<AbortSignal, Set<() => void>>}
 */
const listeners = new WeakMap()

/** @param {AbortSignal} signal */
function listenersOf(signal) {
  const known = listeners.get(signal)
  if (known) return known
  /** @type {Set<() => void>} */
  const made = new Set()
  signal.addEventListener('abort', () => made.forEach((listener) => listener()), { once: true })
  listeners.set(signal, made)
  return made
}

/**
 * Throws its reason if it has been aborted.
 * @param {AbortSignal | undefined} signal
 */
function checkSignal(signal) {
  if (signal === undefined) return
  if (typeof signal?.addEventListener !== 'function' || typeof signal.aborted !== 'boolean') {
    throw new TypeError(`signal must be an AbortSignal: ${show(signal)}`)
  }
  if (signal.aborted) throw signal.reason
}

/**
 * A loader that is running goes on, and its value is stored for the others.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {(watch: Watch | undefined) => Promise<T>} work
 * @returns {Promise<T>}
 */
function abortable(signal, work) {
  if (signal === undefined) return work(undefined)
  return new Promise((resolve, reject) => {
    checkSignal(signal)
    /** @type {Watch} */
    const watch = { signal, requests: new Set() }
    const abort = () => {
      reject(signal.reason)
      for (const request of watch.requests) request.cancel()
    }
    const all = listenersOf(signal).add(abort)
    work(watch)
      .then(resolve, reject)
      .finally(() => all.delete(abort))
  })
}

module.exports = { abortable, checkSignal }
