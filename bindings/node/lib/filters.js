'use strict'
// Giving a key filter the ids of its space.

const { setImmediate } = require('node:timers/promises')
const { show } = require('./errors')
const { partsIn } = require('./keys')

/** @import { Reader } from './reading' */

const IDS_IN_A_TURN = 2000

/**
 * It lets the event loop run in between, and never rejects.
 * @param {Reader} reader
 * @param {() => any} allKeys
 */
async function scan(reader, allKeys) {
  const { space } = reader
  try {
    let ids = []
    for await (const key of await allKeys()) {
      if (ids.push(reader.idOf(partsIn(key))) < IDS_IN_A_TURN) continue
      if (!space.scanIds(ids)) return space.endScan('the filter no longer needs its keys')
      ids = []
      await setImmediate()
    }
    space.endScan(space.scanIds(ids) ? undefined : 'the filter no longer needs its keys')
  } catch (error) {
    space.endScan(show(error))
  }
}

module.exports = { scan }
