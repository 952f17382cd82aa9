'use strict'

const { inspect } = require('node:util')
const { constants } = require('./addon')

class TierceError extends Error {
  /**
   * @param {string} [message]
   * @param {ErrorOptions} [options]
   */
  constructor(message, options) {
    super(message, options)
    this.name = new.target.name
  }
}

class EncodeError extends TierceError {}
class LoadError extends TierceError {}
class ShedError extends LoadError {}
class LoadTimeoutError extends TierceError {}
class RedisError extends TierceError {}
class ClosedError extends TierceError {}

/** @type {Map<number, new (message: string) => Error>} */
const CLASSES = new Map([
  [constants.EINVAL, TypeError],
  [constants.ETOOBIG, RangeError],
  [constants.ETIMEDOUT, LoadTimeoutError],
  [constants.ELOAD, LoadError],
  [constants.ESHED, ShedError],
  [constants.ECLOSED, ClosedError],
  [constants.EREDIS, RedisError],
  [constants.EUNCERTAIN, RedisError],
])

/**
 * @param {number} result
 * @param {string} why
 */
function errorFor(result, why) {
  return new (CLASSES.get(result) ?? TierceError)(why)
}

/**
 * Any value, short enough for a message.
 * @param {unknown} value
 */
function show(value) {
  if (value instanceof Error) return `${value.name}: ${value.message}`
  return inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 60, breakLength: Infinity })
}

// Of sockets and DNS, fetch, PostgreSQL, MySQL and Prisma.
const OUTAGE_CODES = new RegExp(
  '^(ECONN\\w+|ETIMEDOUT|EPIPE|ENOTFOUND|EAI_AGAIN|E(HOST|NET)(UNREACH|DOWN)' +
    '|UND_ERR_(\\w+_TIMEOUT|SOCKET)' +
    '|08\\w{3}|53300|57014|57P0[1-3]|CONNECT(ION)?_(TIMEOUT|CLOSED|ENDED|DESTROYED)' +
    '|PROTOCOL_(CONNECTION_LOST|SEQUENCE_TIMEOUT)|ER_(CON_COUNT_ERROR|SERVER_SHUTDOWN)' +
    '|P10(01|02|08|17)|P2024)$',
)
const OUTAGE_NAMES = /(Timeout|TimedOut|Connection(Refused)?|Network)Error$/
// The pg package gives these no code.
const OUTAGE_MESSAGES = /^(Connection terminated|timeout exceeded when trying to connect)/
const MOST_CAUSES = 4

/**
 * Whether an error, or its cause, says that something could not be reached in time.
 * @param {any} error
 */
function isOutage(error) {
  for (let depth = 0; error && depth < MOST_CAUSES; depth++, error = error.cause) {
    if (error instanceof LoadError || error instanceof RedisError) return true
    const { code, name, message } = error
    if (typeof code === 'string' && OUTAGE_CODES.test(code)) return true
    if (typeof name === 'string' && OUTAGE_NAMES.test(name)) return true
    if (typeof message === 'string' && OUTAGE_MESSAGES.test(message)) return true
  }
  return false
}

module.exports = {
  TierceError,
  EncodeError,
  LoadError,
  ShedError,
  LoadTimeoutError,
  RedisError,
  ClosedError,
  errorFor,
  isOutage,
  show,
}
