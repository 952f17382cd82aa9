'use strict'
// A caller can never change what the next one gets. This tells how to see to that for a value.

const { types } = require('node:util')

// From the easiest to the hardest. A value is of the hardest kind that it holds.
const JSON_DATA = 0 // frozen and shared, and JSON carries it whole
const PLAIN = 1 // frozen and shared
const COPIED = 2 // copied for each caller
const DECODED = 3 // decoded for each caller
const FOREIGN = 4 // the same, and the default codec cannot carry it

const MOST_UNSURVEYED_DEPTH = 32
const MOST_UNSURVEYED_OBJECTS = 20_000

// Roughly what V8 takes, in bytes.
const WORD = 8
const NUMBER = 16
const STRING = 24
const OBJECT = 56
const TABLE_ENTRY = 72
const BUILT_IN = 200
const MOST_FAST_PROPERTIES = 127
const WIDE_CHARACTER = /[\u0100-\uffff]/

/**
 * By name, since a value may come from another realm, as under Jest.
 * @param {object} value
 * @returns {string}
 */
function classOf(value) {
  const prototype = Object.getPrototypeOf(value)
  if (prototype === Object.prototype || prototype === null) return 'Object'
  if (!Object.hasOwn(prototype, 'constructor')) {
    return Object.keys(prototype).length ? 'object with a prototype' : classOf(prototype)
  }
  return prototype.constructor.name || 'instance of a class'
}

class Survey {
  kind = JSON_DATA
  weight = 0
  /** Where the first foreign thing is, and what it is. */
  fault = ''
  /** @type {Set<object> | undefined} */
  #seen
  #repeats = false

  #weighs

  /**
   * @param {unknown} value
   * @param {boolean} [weighs] whether `weight` is wanted, for which each string must be read
   */
  constructor(value, weighs = false) {
    this.#weighs = weighs
    this.#visit(value)
    // A copy would not keep two references to one object the same.
    if (this.#repeats) this.#raise(this.kind < COPIED ? PLAIN : DECODED)
  }

  freezeIfPlain() {
    if (this.kind <= PLAIN) this.#seen?.forEach((object) => Object.freeze(object))
  }

  /** @param {number} kind */
  #raise(kind) {
    if (kind > this.kind) this.kind = kind
  }

  /** @param {string} what */
  #refuse(what) {
    this.kind = FOREIGN
    this.fault ||= ` is ${what}`
  }

  /** @param {unknown} value */
  #visit(value) {
    this.weight += WORD
    if (typeof value === 'string') {
      if (this.#weighs) this.weight += STRING + value.length * (WIDE_CHARACTER.test(value) ? 2 : 1)
    } else if (typeof value === 'number') {
      if ((value | 0) !== value) this.weight += NUMBER
      if (!Number.isFinite(value) || Object.is(value, -0)) this.#raise(PLAIN)
    } else if (typeof value === 'object') {
      if (value !== null) this.#visitObject(value)
    } else if (typeof value === 'bigint') {
      this.weight += NUMBER + value.toString(16).length
      this.#raise(PLAIN)
    } else if (value === undefined) {
      this.#raise(PLAIN)
    } else if (typeof value !== 'boolean') {
      this.#refuse(`a ${typeof value}`)
    }
  }

  /**
   * @param {string | number} key
   * @param {unknown} value
   */
  #visitMember(key, value) {
    if (this.fault) return
    this.#visit(value)
    if (this.fault) this.fault = (typeof key === 'number' ? `[${key}]` : `.${key}`) + this.fault
  }

  /** @param {any} value */
  #visitProperties(value) {
    const keys = Object.keys(value)
    const isTable = keys.length > MOST_FAST_PROPERTIES
    for (const key of keys) {
      if (isTable) this.weight += TABLE_ENTRY + key.length
      this.#visitMember(key, value[key])
    }
  }

  /** @param {any} value */
  #visitObject(value) {
    this.#seen ??= new Set()
    if (this.#seen.has(value)) {
      this.#repeats = true
      return
    }
    this.#seen.add(value)
    this.weight += OBJECT
    const name = classOf(value)
    if (name === 'Object') {
      if (typeof value.toJSON === 'function') this.#raise(PLAIN)
      this.#visitProperties(value)
    } else if (name !== 'Array' || !Array.isArray(value)) {
      this.#visitBuiltIn(name, value)
    } else if (Object.keys(value).length === value.length) {
      for (let i = 0; i < value.length; i++) this.#visitMember(i, value[i])
    } else {
      this.#raise(DECODED) // it has holes, or other properties
      this.#visitProperties(value)
    }
  }

  /**
   * @param {string} name
   * @param {any} value
   */
  #visitBuiltIn(name, value) {
    this.weight += BUILT_IN
    if (name === 'Date' && types.isDate(value)) {
      this.#raise(COPIED)
    } else if ((name === 'Map' && types.isMap(value)) || (name === 'Set' && types.isSet(value))) {
      this.#raise(COPIED)
      let index = 0
      for (const entry of value) this.#visitMember(index++, entry)
    } else if (name === 'Buffer' && Buffer.isBuffer(value)) {
      this.#raise(COPIED)
      this.weight += value.length
    } else if (
      (name === 'RegExp' && types.isRegExp(value)) ||
      (name === value[Symbol.toStringTag] &&
        (ArrayBuffer.isView(value) || types.isArrayBuffer(value)))
    ) {
      this.#raise(DECODED)
      this.weight += 'byteLength' in value ? value.byteLength : 0
    } else {
      this.#refuse(`${/^[aeio]/i.test(name) ? 'an' : 'a'} ${name}`)
    }
  }
}

/**
 * For what JSON.parse gave, which needs no survey.
 * @template T
 * @param {T} value
 */
function freeze(value) {
  if (typeof value !== 'object' || value === null) return value
  for (const member of Array.isArray(value) ? value : Object.values(value)) {
    if (typeof member === 'object') freeze(member)
  }
  return Object.freeze(value)
}

/**
 * What JSON would give back, frozen, in one pass. It is undefined for a value that needs a survey:
 * one that is not JSON data, or so deep or large that it may hold a cycle.
 * @param {any} value
 * @returns {unknown}
 */
function frozenJson(value, depth = 0, budget = { objects: MOST_UNSURVEYED_OBJECTS }) {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value
  if (typeof value !== 'object') {
    return Number.isFinite(value) && !Object.is(value, -0) ? value : undefined
  }
  if (depth > MOST_UNSURVEYED_DEPTH || !budget.objects--) return undefined
  const prototype = Object.getPrototypeOf(value)
  if (prototype === Array.prototype && Array.isArray(value)) {
    const items = Object.values(value)
    if (items.length !== value.length) return undefined
    for (let i = 0; i < items.length; i++) {
      if ((items[i] = frozenJson(value[i], depth + 1, budget)) === undefined) return undefined
    }
    return Object.freeze(items)
  }
  if (prototype !== Object.prototype || Object.getOwnPropertySymbols(value).length) return undefined
  const made = { ...value }
  for (const key in made) {
    const member = frozenJson(made[key], depth + 1, budget)
    if (member === undefined) return undefined
    if (typeof member === 'object') made[key] = member
  }
  return Object.freeze(made)
}

/**
 * For a value that is at most COPIED.
 * @param {any} value
 * @returns {any}
 */
function copy(value) {
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return value.map(copy)
  if (Object.getPrototypeOf(value) !== Object.prototype) {
    if (value instanceof Date || types.isDate(value)) return new Date(value.getTime())
    if (Buffer.isBuffer(value)) return Buffer.from(value)
    if (types.isMap(value)) return new Map(Array.from(value, copy))
    if (types.isSet(value)) return new Set(Array.from(value, copy))
  }
  const made = { ...value }
  for (const key in value) {
    const member = value[key]
    if (typeof member === 'object' && member !== null) made[key] = copy(member)
  }
  return made
}

module.exports = { JSON_DATA, PLAIN, COPIED, FOREIGN, Survey, copy, freeze, frozenJson }
