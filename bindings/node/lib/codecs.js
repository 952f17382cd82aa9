'use strict'
// Values to bytes and back.

const { isDeepStrictEqual, types } = require('node:util')
const v8 = require('node:v8')
const { EncodeError, show } = require('./errors')
const { FOREIGN, JSON_DATA, Survey, freeze, frozenJson } = require('./objects')
const { checkText } = require('./options')

/** @import { Data } from './native' */
/** @import { Codec } from './index' */

class Coder {
  /**
   * @param {string} space
   * @param {Codec | undefined} codec
   * @param {boolean} shares whether callers may get one object that is not frozen
   */
  constructor(space, codec, shares) {
    if (codec !== undefined) {
      if (typeof codec?.encode !== 'function' || typeof codec.decode !== 'function') {
        throw new TypeError(`codec must have name, encode and decode: ${show(codec)}`)
      }
      checkText('the name of a codec', codec.name)
    }
    this.space = space
    this.codec = codec
    this.shares = shares
    this.name = codec ? `codec=${codec.name}` : 'v8'
  }

  /**
   * JSON is several times faster than node:v8, so it is used where it loses nothing.
   * @param {unknown} value
   * @returns {Data}
   */
  #encode(value) {
    if (this.codec) {
      const data = this.codec.encode(value)
      if (typeof data === 'string' || types.isUint8Array(data)) return Buffer.from(data)
      throw new TypeError(`encode gave ${show(data)}, not a string or a Uint8Array`)
    }
    const { kind, fault } = new Survey(value)
    if (kind === FOREIGN) {
      throw new TypeError(`value${fault}. Make it plain data, or give the space a codec`)
    }
    return kind === JSON_DATA ? JSON.stringify(value) : v8.serialize(value)
  }

  /**
   * A new value, which is frozen if later callers will share theirs.
   * @param {Data} data
   * @returns {unknown}
   */
  decode(data) {
    if (typeof data === 'string') return this.shares ? JSON.parse(data) : freeze(JSON.parse(data))
    const value = this.codec
      ? this.codec.decode(/** @type {Buffer} */ (data))
      : v8.deserialize(data)
    if (!this.shares) new Survey(value).freezeIfPlain()
    return value
  }

  /**
   * The encoding, and with `decodes` the value as every later caller will get it.
   * @param {unknown} value
   * @param {boolean} decodes
   * @returns {{ data: Data, value: unknown }}
   */
  carry(value, decodes) {
    try {
      const frozen = this.codec || this.shares ? undefined : frozenJson(value)
      if (frozen !== undefined) return { data: JSON.stringify(frozen), value: frozen }
      const data = this.#encode(value)
      if (!this.codec) return { data, value: decodes ? this.decode(data) : value }
      const decoded = this.decode(Buffer.from(data))
      if (!isDeepStrictEqual(value, decoded)) throw new TypeError('it would come back changed')
      return { data, value: decoded }
    } catch (cause) {
      const why = cause instanceof Error ? cause.message : show(cause)
      throw new EncodeError(`${this.space}: the value cannot be cached: ${why}`, { cause })
    }
  }
}

module.exports = { Coder }
