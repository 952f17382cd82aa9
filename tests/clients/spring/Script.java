// Spring Cache over Spring Data Redis, at the URL in the first argument.
import java.time.Duration;
import java.util.Objects;
import org.springframework.cache.Cache;
import org.springframework.data.redis.cache.BatchStrategies;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.cache.RedisCacheWriter;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

public class Script {
    static void expect(Object expected, Object actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError(actual + " is not " + expected);
        }
    }

    static void run(RedisCacheWriter writer, RedisCacheConfiguration config, StringRedisTemplate redis) {
        var manager = RedisCacheManager.builder(writer).cacheDefaults(config).build();
        Cache orders = manager.getCache("orders"), users = manager.getCache("users");
        expect(null, orders.get(1));
        expect(null, orders.putIfAbsent(1, "first"));
        expect("first", orders.putIfAbsent(1, "second").get());
        expect("loaded", orders.get(2, () -> "loaded"));
        expect("loaded", orders.get(2, () -> "again"));
        long ttl = redis.getExpire("orders::2");
        expect(true, config.isTimeToIdleEnabled() ? ttl > 3000 : ttl == -1);
        orders.evict(2);
        expect(null, orders.get(2));
        users.put(1, "kept");
        orders.clear();
        expect(null, orders.get(1));
        expect("kept", users.get(1, String.class));
        expect(null, orders.putIfAbsent(1, "third"));
        orders.clear();
        users.clear();
    }

    public static void main(String[] arguments) {
        var factory = new LettuceConnectionFactory(LettuceConnectionFactory.createRedisConfiguration(arguments[0]));
        factory.afterPropertiesSet();
        try {
            var redis = new StringRedisTemplate(factory);
            var plain = RedisCacheConfiguration.defaultCacheConfig();
            var idling = plain.entryTtl(Duration.ofHours(1)).enableTimeToIdle();
            run(RedisCacheWriter.nonLockingRedisCacheWriter(factory), plain, redis);
            run(RedisCacheWriter.lockingRedisCacheWriter(factory, BatchStrategies.scan(100)), idling, redis);
        } finally {
            factory.destroy();
        }
        System.out.println("passed");
    }
}
