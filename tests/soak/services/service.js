'use strict'
// service.c on the Node package: the same arguments, history and dialogue.

const { randomInt } = require('node:crypto')
const { openSync, writeSync } = require('node:fs')
const { createInterface } = require('node:readline')
const { setTimeout: sleep } = require('node:timers/promises')
const { Pool } = require('pg')
const { Cache, LoadTimeoutError, isOutage } = require('tierce')

// The first three are those of origin.py.
const [WRITTEN_KEYS, ALL_KEYS, BINS] = [256, 22000, 16]
const [READERS, BATCH, PAUSE_MS] = [2, 8, 15]

const [number, historyPath, connectionString, , batchQuery, ...settings] = process.argv.slice(2)
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())
const { redis, redisTimeout, memory, maxLag, ...options } = Object.fromEntries(
  settings.map((setting) => setting.split(/=(.*)/)).map(([name, text]) => [camelCase(name), text]),
)
const log = (line) => console.error(`${process.hrtime.bigint()} ${line}`)
const logger = { info: log, warn: log, error: log }
const cache = new Cache(redis, { redisTimeout, memory, maxLag, logger })
const pool = new Pool({ connectionString }).on('error', log)
const history = openSync(historyPath, 'a')
let ending = false

async function select(ids, reader) {
  reader.hasLoaded = true
  const { rows } = await pool.query(batchQuery.replace('IN (:ids)', '= ANY($1)'), [ids])
  return new Map(rows.map((row) => [row.id, row]))
}

const item = cache.cached('item', async (id, reader) => (await select([id], reader)).get(id), {
  ...options,
  key: (id) => id,
  id: 'int',
  tags: (id) => `bin:${id % BINS}`,
})

const pick = () => randomInt(randomInt(8) ? WRITTEN_KEYS : ALL_KEYS)
const describe = (row, stale) => (row ? `version=${row.version} stale=${+stale}` : 'result=absent')

async function readAnswer([id], reader) {
  const { value, stale, source } = await item.answer(id, reader)
  return [`${describe(value, stale)} source=${source}`]
}

// These calls give no state. They were fresh if the process gave nothing stale meanwhile.
async function readValues(ids, reader) {
  const before = item.stats().stale
  const rows = ids.length > 1 ? await reader.items(ids) : [await item(ids[0], reader)]
  return rows.map((row) => describe(row, item.stats().stale > before))
}

async function readSteadily() {
  const reader = { items: item.batch((ids) => select(ids, reader)) }
  for (let turn = 0; !ending; turn++, await sleep(PAUSE_MS)) {
    const ids = Array.from({ length: turn % 3 === 2 ? BATCH : 1 }, pick)
    reader.hasLoaded = false
    const begin = process.hrtime.bigint()
    const outcomes = await (turn % 3 ? readValues : readAnswer)(ids, reader).catch((error) => {
      if (!isOutage(error) && !(error instanceof LoadTimeoutError)) throw error
      return ids.map(() => 'result=error')
    })
    const end = process.hrtime.bigint()
    const call = `read node=${number} begin=${begin} end=${end} lent=${+reader.hasLoaded}`
    writeSync(history, ids.map((id, i) => `${call} name=item:${id} ${outcomes[i]}\n`).join(''))
  }
}

const WRITES = {
  KEY: (name) => item.invalidate(name.slice('item:'.length), null),
  TAG: (name) => cache.invalidateTag(name),
  SPACE: () => item.clear(),
}

async function answer(order, name) {
  if (order !== 'STATS') return { done: 'done', queued: 'pending' }[await WRITES[order](name)]
  const { redisUp, outboxItems, memoryBytes, feedLapsed } = cache.stats()
  return [redisUp, outboxItems, memoryBytes, feedLapsed].join(' ')
}

async function main() {
  const readers = Promise.all(Array.from({ length: READERS }, readSteadily))
  await sleep(1000) // until then redisTimeout is longer than the oracle allows a write
  console.log('ready')
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(await answer(...line.split(' ')))
  }
  ending = true
  await readers
  await pool.end()
  process.exitCode = (await cache.close()) ? 0 : 1
}

main()
