// usage: dotnet run [changed] ID...
using StackExchange.Redis;

bool changed = args is ["changed", ..];
RedisKey[] keys = [.. args.Skip(changed ? 1 : 0).Select(id => (RedisKey)$"order:detail:{id}")];
Uri url = new(Environment.GetEnvironmentVariable("TIERCE_URL") ?? "redis://127.0.0.1:6380");

try
{
    await using var connection = await ConnectionMultiplexer.ConnectAsync(url.Authority);
    IDatabase cache = connection.GetDatabase();
    if (changed) // after the commit, for inserts too
    {
        Console.WriteLine($"invalidated {await cache.KeyDeleteAsync(keys)}");
    }
    else // the sidecar queries the database for what it lacks
    {
        foreach (RedisValue order in await cache.StringGetAsync(keys))
            Console.WriteLine((string)order ?? "no such order");
    }
    return 0;
}
catch (Exception error) when (error is RedisException or RedisTimeoutException)
{
    Console.Error.WriteLine($"error: {error.Message}"); // a failure is never null
    return 1;
}
