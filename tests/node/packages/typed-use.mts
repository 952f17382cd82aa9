// What a type checker sees. It is never run.
import Keyv from 'keyv'
import { Cache, LoadError, bypass, loading, type Write } from 'tierce'
import { KeyvTierce } from 'tierce/keyv'

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
declare function expect<A>(): <B>(value: B, ...same: Same<A, B> extends true ? [] : [never]) => void

interface Order {
  id: number
}

await using cache = new Cache('redis://127.0.0.1', { memory: '1GiB', logger: console })
const load = async (shop: string, id: number): Promise<Order | undefined> =>
  shop ? { id } : undefined
const order = cache.cached('order', load, { tags: (shop) => `shop:${shop.trim()}`, ttl: '1m' })

expect<Order | null>()(await order('a', 1))
expect<Order | null>()(await order.withSignal(AbortSignal.timeout(1))('a', 1))
expect<Order | null>()(await bypass(() => order('a', 1)))
expect<Write>()(await order.invalidate('a', 1))
expect<(Order | null)[]>()(
  await order.batch((keys) => new Map(keys.map((k) => [k, { id: k[1] }])))([['a', 1]]),
)
expect<string>()(await cache.space('page').getOrLoad(['en', 1], async () => String(loading().ttl)))
expect<Error>()(new LoadError() as Error)
// @ts-expect-error the arguments are the function's own
await order(1, 'a')
// @ts-expect-error there is no such option
cache.space('page', { tll: '1m' })
new Keyv({ store: new KeyvTierce(cache) })
new Keyv(new KeyvTierce('redis://127.0.0.1'))
