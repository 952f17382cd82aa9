'use strict'

const { version } = require('./addon')
const { Cache } = require('./cache')
const { bypass, loading } = require('./context')
const { TierceError, EncodeError, LoadError, ShedError } = require('./errors')
const { LoadTimeoutError, RedisError, ClosedError, isOutage } = require('./errors')

// In this form Node finds the names for `import` too.
module.exports = {
  Cache,
  ClosedError,
  EncodeError,
  LoadError,
  LoadTimeoutError,
  RedisError,
  ShedError,
  TierceError,
  bypass,
  isOutage,
  loading,
  version,
}
