// Keyv's own suite for stores, and cache-manager on top of one.
import keyvTestSuite, { keyvIteratorTests } from '@keyv/test-suite'
import { createCache } from 'cache-manager'
import Keyv from 'keyv'
import { Cache } from 'tierce'
import { KeyvTierce } from 'tierce/keyv'
import * as test from 'vitest'

const cache = new Cache(process.env.REDIS_URL, { redisTimeout: '5s' })
const store = () => new KeyvTierce(cache)
keyvTestSuite(test, Keyv, store)
keyvIteratorTests(test, Keyv, store)

test.it.each([{}, { serialize: undefined, deserialize: undefined }])(
  'cache-manager, %o',
  async (how) => {
    const manager = createCache({ stores: [new Keyv({ store: store(), ...how })], ttl: 60_000 })
    test.expect(await manager.wrap('order', () => ({ id: 1 }))).toEqual({ id: 1 })
    test.expect(await manager.wrap('order', () => ({ id: 2 }))).toEqual({ id: 1 })
    await manager.clear()
    test.expect(await manager.get('order')).toBeUndefined()
  },
)
