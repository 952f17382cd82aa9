<?php

$url = parse_url($argv[1]);
$cache = new Redis();
$cache->connect($url['host'], $url['port']);
if (isset($url['pass'])) {
    $cache->auth($url['pass']);
}

function pipeline(Redis $cache, array $keys): array
{
    $batch = $cache->pipeline()->del($keys[0]);
    foreach ($keys as $key) {
        $batch->get($key);
    }
    return $batch->exec();
}

while ($line = fgets(STDIN)) {
    $words = explode(' ', rtrim($line));
    try {
        $reply = match (array_shift($words)) {
            'get' => $cache->get($words[0]),
            'mget' => $cache->mGet($words) ?: throw new RedisException($cache->getLastError()),
            'del' => $cache->del($words),
            'set' => $cache->set($words[0], $words[1], 60),
            'pipeline' => pipeline($cache, $words),
            'call' => $cache->rawCommand(...$words),
        };
    } catch (RedisException $error) {
        $reply = ['error', $error->getMessage()];
    }
    $show = fn ($field) => match ($field) {
        false, null => 'nil',
        true => 'OK',
        default => $field,
    };
    echo implode("\t", array_map($show, is_array($reply) ? $reply : [$reply])), "\n";
}
