'use strict'
// Origins and spaces, from their options.

const { constants } = require('./addon')
const { Coder } = require('./codecs')
const { isOutage, show } = require('./errors')
const { scan } = require('./filters')
const { checkFunction, checkOptions, checkText, settingsOf } = require('./options')
const { Reader } = require('./reading')

/** @import { Link } from './link' */

/** @type {WeakMap<object, Link>} */
const origins = new WeakMap()

/**
 * @param {Link} link
 * @param {string} name
 * @param {unknown} options
 */
function openOrigin(link, name, options) {
  link.checkOpen().origin([checkText('the name', name)], settingsOf(checkOptions(options), 'space'))
  const origin = Object.freeze({ name })
  origins.set(origin, link)
  return origin
}

/**
 * A type for each part, which is '' for any.
 * @param {unknown} id
 * @param {any} parts
 * @param {number} usualCount
 */
function typesOf(id, parts, usualCount) {
  const given = id === undefined ? undefined : Array.isArray(id) ? id : [id]
  const count = parts ?? given?.length ?? usualCount
  if (!Number.isInteger(count) || count < 0 || count > constants.MAX_PARTS) {
    throw new RangeError(`a key has from 0 to ${constants.MAX_PARTS} parts: ${show(count)}`)
  }
  if (given && given.length !== count) {
    throw new TypeError(`id has ${given.length} types, and the key has ${count} parts`)
  }
  return Array.from({ length: count }, (_, i) => checkText('id', given?.[i] ?? ''))
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function checkSwitch(name, value = false) {
  if (typeof value === 'boolean') return value
  throw new TypeError(`${name} must be true or false: ${show(value)}`)
}

/**
 * @param {Link} link
 * @param {string} name
 * @param {number} usualCount of parts
 * @param {Record<string, any>} options
 */
function openSpace(link, name, usualCount, options) {
  const { id, parts, codec, share, background, origin, fallback, allKeys, ...others } = options
  const { staleOn = isOutage, schema = '', ...settings } = others
  if (origin !== undefined && origins.get(origin) !== link) {
    throw new TypeError(`origin must come from origin() of the same cache: ${show(origin)}`)
  }
  if (allKeys !== undefined) checkFunction('allKeys', allKeys)
  const policy = {
    origin: origin ?? {},
    staleOn: checkFunction('staleOn', staleOn),
    background: checkSwitch('background', background),
  }
  const coder = new Coder(checkText('the name', name), codec, checkSwitch('share', share))
  const types = typesOf(id, parts, usualCount)
  const version = typeof schema === 'number' ? schema : checkText('schema', schema)
  const space = link
    .checkOpen()
    .space(
      origin ? [name, origin.name] : [name],
      settingsOf({ ...settings, schema: `node:${coder.name}:${version}` }, 'space'),
      types,
      fallback === undefined ? undefined : coder.carry(fallback, false).data,
      codec !== undefined,
      allKeys && link.scanners.length,
    )
  const reader = new Reader(link, name, space, types.length, coder, policy)
  if (allKeys) link.scanners.push(() => scan(reader, allKeys))
  return reader
}

module.exports = { checkSwitch, openOrigin, openSpace }
