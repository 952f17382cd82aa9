<?php
// usage: php orders.php [changed] ID...

$changed = ($argv[1] ?? '') === 'changed';
$keys = array_map(fn ($id) => "order:detail:$id", array_slice($argv, $changed ? 2 : 1));
$url = parse_url(getenv('TIERCE_URL') ?: 'redis://127.0.0.1:6380');

try {
    $cache = new Redis();
    $cache->pconnect($url['host'], $url['port']); // a PHP-FPM worker keeps it between requests
    if ($changed) { // after the commit, for inserts too
        echo 'invalidated ' . $cache->del($keys) . "\n";
    } else { // the sidecar queries the database for what it lacks
        // get() throws on a failure, but mGet() only gives false in place of its array.
        $orders = $cache->mGet($keys) ?: throw new RedisException($cache->getLastError());
        foreach ($orders as $order) {
            echo $order === false ? 'no such order' : $order, "\n";
        }
    }
} catch (RedisException $error) {
    fwrite(STDERR, "error: {$error->getMessage()}\n");
    exit(1);
}
