# Rails's Redis cache store, at the URL in the first argument. It swallows errors unless told not to.
require "active_support"
require "active_support/cache"
require "active_support/core_ext/numeric/time"

def expect(expected, actual)
  raise "#{actual.inspect} is not #{expected.inspect}" unless expected == actual
end

[nil, "shop"].each do |namespace|
  cache = ActiveSupport::Cache.lookup_store(
    :redis_cache_store, url: ARGV[0], namespace: namespace, error_handler: ->(exception:, **) { raise exception }
  )
  expect("loaded", cache.fetch("a", expires_in: 1.minute) { "loaded" })
  expect("loaded", cache.fetch("a") { "again" })
  expect(true, cache.write("b", [1], unless_exist: true))
  expect(false, cache.write("b", [2], unless_exist: true))
  cache.write_multi({ "c1" => 1, "c2" => 2 })
  expect({ "b" => [1], "c2" => 2 }, cache.read_multi("b", "c2", "none"))
  expect(5, cache.increment("n", 5, expires_in: 1.minute))
  expect(3, cache.decrement("n", 2))
  cache.delete_matched("c*")
  expect([false, true], [cache.exist?("c1"), cache.exist?("a")])
  expect(1, cache.delete_multi(%w[a none]))
  cache.clear
  expect([nil, nil], [cache.read("b"), cache.read("n", raw: true)])
  expect(true, cache.write("b", [3], unless_exist: true))
end
puts "passed"
