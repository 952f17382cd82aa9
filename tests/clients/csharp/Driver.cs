using StackExchange.Redis;

Uri url = new(args[0]);
string password = url.UserInfo is "" ? "" : $",password={url.UserInfo.Split(':')[1]}";
await using var connection = await ConnectionMultiplexer.ConnectAsync(url.Authority + password);
IDatabase cache = connection.GetDatabase();

async Task<string[]> Operate(string name, string[] words)
{
    RedisKey[] keys = [.. words.Select(word => (RedisKey)word)];
    switch (name)
    {
        case "get":
            return [await cache.StringGetAsync(keys[0])];
        case "mget":
            return (await cache.StringGetAsync(keys)).ToStringArray();
        case "del":
            return [$"{await cache.KeyDeleteAsync(keys)}"];
        case "set":
            bool stored = await cache.StringSetAsync(keys[0], words[1], TimeSpan.FromMinutes(1));
            return [stored ? "OK" : null];
        case "pipeline":
            Task<long> deleted = cache.KeyDeleteAsync(keys[..1]);
            RedisValue[] values = await Task.WhenAll(keys.Select(key => cache.StringGetAsync(key)));
            return [$"{await deleted}", .. values.ToStringArray()];
        default:
            RedisResult reply = await cache.ExecuteAsync(words[0], [.. words[1..]]);
            return reply.Length < 0 ? [(string)reply] : (string[])reply;
    }
}

while (Console.ReadLine()?.Split(' ') is [var name, .. var words])
{
    try
    {
        Console.WriteLine(string.Join('\t', (await Operate(name, words)).Select(f => f ?? "nil")));
    }
    catch (RedisServerException error)
    {
        Console.WriteLine($"error\t{error.Message}");
    }
}
