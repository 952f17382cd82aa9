'use strict'
// The writes of a space.

const { constants } = require('./addon')
const { show } = require('./errors')
const { idOfText, textOfId } = require('./keys')

/** @import { Id } from './native' */
/** @import { Write } from './index' */
/** @import { Reader } from './reading' */

const { ETOOBIG, OP_CLEAR, OP_INVALIDATE, OP_INVALIDATE_PREFIX, OP_SET } = constants

/**
 * @param {Reader} reader
 * @param {Id} id
 */
const invalidate = ({ link, space }, id) => link.write(space, OP_INVALIDATE, id)

/** @param {Reader} reader */
const clear = ({ link, space }) => link.write(space, OP_CLEAR, '')

/**
 * @param {Reader} reader
 * @param {unknown[]} parts
 */
async function invalidatePrefix(reader, parts) {
  if (!parts.length) throw new TypeError('a prefix needs at least one part; clear() drops all')
  if (parts.length >= reader.partCount) return invalidate(reader, reader.idOf(parts))
  const prefix = `${idOfText(reader.name)}:${reader.space.id(...parts)}`
  return reader.link.write(reader.link.native, OP_INVALIDATE_PREFIX, prefix)
}

/**
 * A value that is not stored must not leave the older one in its place.
 * @param {Reader} reader
 * @param {Id} id
 * @param {unknown} value
 * @param {number | bigint} ttl
 * @param {readonly string[]} tags
 * @param {number | bigint} version
 * @returns {Promise<Write>}
 */
async function set(reader, id, value, ttl, tags, version) {
  const { link, space, coder } = reader
  const { data } = coder.carry(value ?? null, false)
  if (link.isEnabled) {
    const request = await link.start(space, OP_SET, id, undefined, ttl, data, tags, version).replied
    const why = String(request.content)
    if (request.result !== ETOOBIG || !why.includes('max_value')) return request.outcome()
    link.log('warn', `${reader.name} ${show(textOfId(id))} is not cached: ${why}`)
  }
  await invalidate(reader, id)
  return 'dropped'
}

module.exports = { clear, invalidate, invalidatePrefix, set }
