'use strict'
// Checks of what users give. Options become text, which the library parses.

const addon = require('./addon')
const { show } = require('./errors')

const FOREVER = 2n ** 63n - 1n
const LONE_SURROGATE = /\p{Surrogate}/u
/** @type {readonly string[]} */
const NO_TAGS = []

/** @param {string} name */
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())

/** @param {string} text */
const isWellFormed = (text) => !LONE_SURROGATE.test(text)

/**
 * @param {string} name
 * @param {unknown} text
 */
function checkText(name, text) {
  if (typeof text !== 'string') throw new TypeError(`${name} must be a string: ${show(text)}`)
  if (text.includes('\0') || !isWellFormed(text)) {
    throw new TypeError(`${name} holds a NUL or a lone surrogate`)
  }
  return text
}

/**
 * @template T
 * @param {string} name
 * @param {T} value
 */
function checkFunction(name, value) {
  if (typeof value !== 'function') throw new TypeError(`${name} must be a function: ${show(value)}`)
  return value
}

/**
 * @param {unknown} options
 * @param {readonly string[]} [known] all that it may have
 * @returns {Record<string, any>}
 */
function checkOptions(options = {}, known) {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new TypeError(`options must be an object: ${show(options)}`)
  }
  if (options instanceof AbortSignal) throw new TypeError('a signal is given as { signal }')
  for (const name in known && options) {
    if (!known?.includes(name)) {
      throw new TypeError(`unknown option ${name}; this call takes ${known?.join(', ')}`)
    }
  }
  return options
}

/**
 * @param {unknown} tags
 * @returns {readonly string[]}
 */
function checkTags(tags) {
  if (tags === undefined) return NO_TAGS
  return Array.from(Array.isArray(tags) ? tags : [tags], (tag) => checkText('a tag', tag))
}

/** @param {any} version */
function checkVersion(version = 0) {
  const isWhole = Number.isSafeInteger(version) || typeof version === 'bigint'
  if (isWhole && version >= 0 && version <= FOREVER) return /** @type {number | bigint} */ (version)
  throw new RangeError(`version must be a whole number from 0 to 2n ** 63n - 1n: ${show(version)}`)
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function milliseconds(name, value) {
  if (typeof value !== 'number') {
    throw new TypeError(`${name} must be text such as "10m", or milliseconds: ${show(value)}`)
  }
  if (!(value >= 0 && value < 1e15)) throw new RangeError(`${name} is out of range: ${value}`)
  return Math.ceil(value)
}

/**
 * @param {string} name
 * @param {string} text
 */
function parseDuration(name, text) {
  try {
    return addon.parseDuration([checkText('it', text)])
  } catch (cause) {
    throw new TypeError(`${name}: ${/** @type {Error} */ (cause).message}`, { cause })
  }
}

/**
 * 0 for undefined, which asks the library for the default.
 * @param {string} name
 * @param {unknown} value
 */
function durationOf(name, value) {
  if (value === undefined) return 0
  const ms = typeof value === 'string' ? parseDuration(name, value) : milliseconds(name, value)
  if (!ms) throw new RangeError(`${name} cannot be zero`)
  return ms
}

/**
 * @param {string} name
 * @param {string} field in C, which ends in its unit
 * @param {unknown} value
 */
function textOf(name, field, value) {
  if (typeof value === 'boolean') return value ? 'yes' : 'off'
  if (typeof value === 'string') return checkText(name, value)
  if (field.endsWith('_ms')) return `${milliseconds(name, value)}ms`
  if (typeof value !== 'number') throw new TypeError(`${name} cannot be ${show(value)}`)
  return field.endsWith('_bytes') ? `${value}B` : `${value}`
}

/**
 * @param {Record<string, string>} fields
 * @param {string} name
 */
function find(fields, name) {
  const letters = (/** @type {string} */ text) => text.replaceAll('_', '').toLowerCase()
  return Object.keys(fields).find((known) => letters(known) === letters(name))
}

/**
 * Names may be spelled maxLag or max_lag.
 * @param {Record<string, unknown>} options
 * @param {'cache' | 'space'} scope
 */
function settingsOf(options, scope) {
  const fields = scope === 'cache' ? addon.cacheOptions : addon.spaceOptions
  return Object.entries(options).flatMap(([name, value]) => {
    const known = find(fields, name)
    if (known) return value === undefined ? [] : [known, textOf(name, fields[known], value)]
    if (find(addon.spaceOptions, name)) {
      throw new TypeError(`${name} is an option of a space or an origin, not of the cache`)
    }
    if (find(addon.cacheOptions, name)) {
      throw new TypeError(`${name} is an option of the cache itself`)
    }
    throw new TypeError(`unknown option ${name}`)
  })
}

/** @param {Record<string, number>} figures */
function statsOf(figures) {
  return Object.fromEntries(Object.entries(figures).map(([name, n]) => [camelCase(name), n]))
}

module.exports = {
  FOREVER,
  NO_TAGS,
  checkFunction,
  checkOptions,
  checkTags,
  checkText,
  checkVersion,
  durationOf,
  isWellFormed,
  settingsOf,
  statsOf,
}
