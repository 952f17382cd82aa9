'use strict'
// The parts of keys that the addon does not write by itself.

const { types } = require('node:util')
const { show } = require('./errors')
const { isWellFormed } = require('./options')

/**
 * Text for what the sidecar can name too. Otherwise bytes, which begin with the type.
 * @param {unknown} value
 * @param {number} index
 * @param {string} space
 */
function partOf(value, index, space) {
  if (value === null || typeof value === 'boolean') return value
  if (typeof value === 'string') {
    return isWellFormed(value) ? value : Buffer.from(`utf16=${JSON.stringify(value)}`)
  }
  if (typeof value === 'bigint') return `${value}`
  if (typeof value === 'number') {
    return Number.isInteger(value) ? `${BigInt(value)}` : Buffer.from(`float=${value}`)
  }
  if (types.isUint8Array(value)) return Buffer.concat([Buffer.from('bytes='), value])
  if (types.isDate(value) && !Number.isNaN(value.getTime())) {
    return Buffer.from(`time=${value.toISOString()}`)
  }
  throw new TypeError(
    `${space}: part ${index + 1} of the key is ${show(value)}, which has no obvious form. ` +
      'A cached function can choose its parts, as in key: (user) => user.id',
  )
}

/**
 * A key is one part, or an array of them.
 * @param {unknown} key
 * @returns {unknown[]}
 */
const partsIn = (key) => (Array.isArray(key) ? key : [key])

/**
 * Text as the addon takes a name: a character for each byte.
 * @param {string} text
 */
const idOfText = (text) => Buffer.from(text).toString('latin1')

/** @param {string} id */
const textOfId = (id) => Buffer.from(id, 'latin1').toString()

module.exports = { idOfText, partOf, partsIn, textOfId }
