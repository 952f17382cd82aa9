// Keyv's own suite for stores, over its Redis store at the URL in CACHE_URL.
import KeyvRedis from '@keyv/redis'
import keyvTestSuite, { keyvIteratorTests } from '@keyv/test-suite'
import Keyv from 'keyv'
import * as test from 'vitest'

const store = () => new KeyvRedis(process.env.CACHE_URL)
keyvTestSuite(test, Keyv, store)
keyvIteratorTests(test, Keyv, store)
