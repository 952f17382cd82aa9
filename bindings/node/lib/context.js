'use strict'
// What the caller's context knows: the loads under way in it, and whether it bypasses the cache.

const { AsyncLocalStorage } = require('node:async_hooks')
const { setTimeout } = require('node:timers')
const { NO_TAGS, checkFunction, checkTags } = require('./options')

/** @import { Id } from './native' */

// Before Node 24 the storage slows every promise in the process, so it is off while unused.
const IDLE_MS = 20

/** @type {AsyncLocalStorage<Frame>} */
const storage = new AsyncLocalStorage()

/** While no bypass is open, a hit need not look at its context. */
const open = { frames: 0, bypasses: 0 }
let isIdleCheckDue = false

class Load {
  /** @type {string | number | undefined} */
  ttl
  /** @type {number | bigint | undefined} */
  version
  tags = NO_TAGS

  /** @param {string[]} tags */
  tag(...tags) {
    this.tags = [...this.tags, ...checkTags(tags)]
  }
}

/** A loader or a bypass. Work that it began may keep it after it has ended. */
class Frame {
  isOpen = true
  outer = storage.getStore()
  /** @type {readonly Frame[]} */
  bypasses = this.outer?.bypasses ?? []

  /**
   * @param {Load | undefined} load
   * @param {object} [space]
   * @param {readonly Id[]} [ids] that it loads in that space
   * @param {object} [origin] whose permit it holds
   */
  constructor(load, space, ids, origin) {
    this.load = load
    this.space = space
    this.ids = ids
    this.origin = origin
  }
}

/** @param {Frame} frame */
const isOpen = (frame) => frame.isOpen

function disableIfIdle() {
  isIdleCheckDue = false
  if (!open.frames) storage.disable()
}

/**
 * Once the work has ended, in any way, the frame must be left.
 * @template T
 * @param {Frame} frame
 * @param {() => T} work
 */
function enter(frame, work) {
  open.frames++
  return storage.run(frame, work)
}

/** @param {Frame} frame */
function leave(frame) {
  frame.isOpen = false
  frame.outer = frame.space = frame.origin = undefined
  if (!--open.frames && !isIdleCheckDue) {
    isIdleCheckDue = true
    setTimeout(disableIfIdle, IDLE_MS).unref()
  }
}

/**
 * @template T
 * @param {Frame} frame
 * @param {() => T} work
 */
async function within(frame, work) {
  try {
    return await enter(frame, work)
  } finally {
    leave(frame)
  }
}

function loading() {
  const frame = storage.getStore()
  if (frame?.isOpen && frame.load) return frame.load
  throw new Error('loading() was called outside a loader')
}

/**
 * @template T
 * @param {() => T} work
 */
async function bypass(work) {
  checkFunction('the work of bypass', work)
  const frame = new Frame(storage.getStore()?.load)
  frame.bypasses = [...frame.bypasses.filter(isOpen), frame]
  open.bypasses++
  try {
    return await within(frame, work)
  } finally {
    open.bypasses--
  }
}

const isBypassed = () => open.bypasses > 0 && storage.getStore()?.bypasses.some(isOpen) === true

/** @param {object} origin */
function holdsPermit(origin) {
  let frame = storage.getStore()
  while (frame && frame.origin !== origin) frame = frame.outer
  return frame !== undefined
}

/**
 * @param {object} space
 * @param {Id} id
 */
function isLoading(space, id) {
  let frame = storage.getStore()
  while (frame && !(frame.space === space && frame.ids?.includes(id))) frame = frame.outer
  return frame !== undefined
}

module.exports = {
  Frame,
  Load,
  bypass,
  enter,
  holdsPermit,
  isBypassed,
  isLoading,
  leave,
  loading,
  within,
}
