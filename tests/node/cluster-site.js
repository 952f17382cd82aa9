'use strict'
// Four workers on PORT. A load notes itself in the file `loads`, and ends once `go` exists.

const cluster = require('node:cluster')
const fs = require('node:fs')
const http = require('node:http')
const { Cache } = require('tierce')
const { until, url } = require('./support')

const cache = new Cache(url, { redisTimeout: '1s' })
const order = cache.cached('order', async (id) => {
  fs.appendFileSync('loads', `${id}\n`)
  await until(() => fs.existsSync('go'))
  return { id }
})

async function respond(request, response) {
  const answer = order(request.url.slice(1))
  fs.appendFileSync('asked', `${process.pid}\n`)
  response.end(JSON.stringify(await answer))
}

if (cluster.isPrimary) {
  let listening = 0
  cluster.on('listening', () => ++listening === 4 && console.log('listening'))
  for (let i = 0; i < 4; i++) cluster.fork()
} else {
  until(() => cache.stats().redisUp).then(() =>
    http.createServer(respond).listen(process.env.PORT, '127.0.0.1'),
  )
}
