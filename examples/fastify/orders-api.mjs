// Orders from SQLite, cached in each process and in Redis. It needs Node.js 22.13, for node:sqlite.
import { DatabaseSync } from 'node:sqlite'
import Fastify from 'fastify'
import { Cache } from 'tierce'

const app = Fastify({ logger: true })
const database = new DatabaseSync(process.env.SHOP_DB ?? '../shop.db')
const cache = new Cache(process.env.REDIS_URL ?? 'redis://127.0.0.1', { logger: app.log })
app.addHook('onClose', () => cache.close())

const select = database.prepare('SELECT id, status, total FROM orders WHERE id = ?')
const ship = database.prepare("UPDATE orders SET status = 'shipped' WHERE id = ?")
const order = cache.cached('order', (id) => select.get(id), { ttl: '10m' })

const byId = { schema: { params: { type: 'object', properties: { id: { type: 'integer' } } } } }

app.get('/orders/:id', byId, async (request, reply) => {
  return (await order(request.params.id)) ?? reply.code(404).send({ error: 'no such order' })
})

app.post('/orders/:id/ship', byId, async (request, reply) => {
  ship.run(request.params.id)
  await order.invalidate(request.params.id) // after the commit
  return reply.code(204).send()
})

app.get('/metrics', async () => cache.prometheus())

process.once('SIGTERM', () => app.close())
await app.listen({ host: '127.0.0.1', port: Number(process.env.PORT ?? 8000) })
