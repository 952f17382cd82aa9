<?php
// Symfony's Redis cache adapter, at the URL in the first argument. It logs errors and goes on.
use Symfony\Component\Cache\Adapter\RedisAdapter;
use Symfony\Component\Cache\Adapter\TagAwareAdapter;

require 'Symfony/Component/Cache/autoload.php';

function expect(mixed $expected, mixed $actual): void
{
    if ($expected !== $actual) {
        throw new RuntimeException(json_encode($actual) . ' is not ' . json_encode($expected));
    }
}

set_error_handler(fn ($level, $message) => $level === E_USER_WARNING ? exit($message) : false);
$redis = RedisAdapter::createConnection($argv[1]);
$other = new RedisAdapter($redis, 'other');
foreach (['shop', ''] as $namespace) {
    $cache = new RedisAdapter($redis, $namespace);
    // Its only way to add if absent is to compute the value for a miss.
    expect('first', $cache->get('a', fn () => 'first'));
    expect('first', $cache->get('a', fn () => 'second'));
    expect(true, $cache->save($cache->getItem('b')->set([1])->expiresAfter(60)));
    expect([1], $cache->getItem('b')->get());
    expect(true, $cache->deleteItem('b'));
    expect(false, $cache->hasItem('b'));
    expect('kept', $other->get('a', fn () => 'kept'));
    expect(true, $cache->clear());
    expect([false, $namespace !== ''], [$cache->hasItem('a'), $other->hasItem('a')]);
    expect('third', $cache->get('a', fn () => 'third'));
}
expect([true, false], [$redis->set('lock', 1, ['nx', 'px' => 60000]), $redis->set('lock', 2, ['nx'])]);

$tagged = new TagAwareAdapter(new RedisAdapter($redis, 'tagged'), null, 0);
expect(true, $tagged->save($tagged->getItem('a')->set(1)->tag('customer')));
expect(true, $tagged->hasItem('a'));
expect(true, $tagged->invalidateTags(['customer']));
expect(false, $tagged->hasItem('a'));
echo "passed\n";
