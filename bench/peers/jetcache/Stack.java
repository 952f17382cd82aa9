import com.alicp.jetcache.Cache;
import com.alicp.jetcache.CacheValueHolder;
import com.alicp.jetcache.MultiLevelCacheBuilder;
import com.alicp.jetcache.embedded.CaffeineCacheBuilder;
import com.alicp.jetcache.redis.lettuce.RedisLettuceCacheBuilder;
import io.lettuce.core.RedisClient;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Scanner;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;

/** JetCache as a contender in bench/suite/stack.py, which describes the protocol. */
final class Stack {
    static final int VALUE_SIZE = 256;
    static final int BOOKKEEPING = 200;

    /** The least that a codec can do. */
    static byte[] encode(Object held) {
        var holder = (CacheValueHolder<?>) held;
        return ByteBuffer.allocate(VALUE_SIZE + Long.BYTES)
                .put((byte[]) holder.getValue())
                .putLong(holder.getExpireTime())
                .array();
    }

    static Object decode(byte[] bytes) {
        long life = ByteBuffer.wrap(bytes).getLong(VALUE_SIZE) - System.currentTimeMillis();
        return new CacheValueHolder<>(Arrays.copyOf(bytes, VALUE_SIZE), life);
    }

    static Cache<String, byte[]> open(RedisClient redis, int memory) {
        Cache<String, byte[]> near = CaffeineCacheBuilder.createCaffeineCacheBuilder()
                .limit(memory / (VALUE_SIZE + BOOKKEEPING))
                .expireAfterWrite(10, TimeUnit.MINUTES)
                .buildCache();
        Cache<String, byte[]> far = RedisLettuceCacheBuilder.createRedisLettuceCacheBuilder()
                .redisClient(redis)
                .keyPrefix("bench:")
                .valueEncoder(Stack::encode)
                .valueDecoder(Stack::decode)
                .expireAfterWrite(10, TimeUnit.MINUTES)
                .buildCache();
        return MultiLevelCacheBuilder.createMultiLevelCacheBuilder()
                .addCache(near, far)
                .cachePenetrateProtect(true)
                .expireAfterWrite(10, TimeUnit.MINUTES)
                .buildCache();
    }

    static void check(String key, byte[] value) {
        boolean right = value.length == VALUE_SIZE;
        for (int at = 0; right && at < key.length(); at++) {
            right = value[at] == key.charAt(at);
        }
        if (!right) {
            System.err.println("JetCache gave a wrong value for " + key);
            System.exit(1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        RedisClient redis = RedisClient.create("redis://127.0.0.1:" + arguments[0]);
        String[] keys = Files.lines(Path.of(arguments[2]))
                .map(number -> "0".repeat(8 - number.length()) + number)
                .toArray(String[]::new);
        for (Scanner orders = new Scanner(System.in); orders.hasNextInt(); ) {
            int reads = orders.nextInt();
            Cache<String, byte[]> cache = open(redis, Integer.parseInt(arguments[1]));
            var next = new AtomicInteger();
            var loads = new AtomicInteger();
            Function<String, byte[]> load = key -> {
                loads.incrementAndGet();
                LockSupport.parkNanos(1_000_000);
                return Arrays.copyOf(key.getBytes(), VALUE_SIZE);
            };
            Thread[] threads = new Thread[64];
            Arrays.setAll(threads, number -> new Thread(() -> {
                for (int at; (at = next.getAndIncrement()) < reads; ) {
                    check(keys[at], cache.computeIfAbsent(keys[at], load));
                }
            }));
            for (Thread thread : threads) {
                thread.start();
            }
            for (Thread thread : threads) {
                thread.join();
            }
            System.out.println(loads.get());
        }
        System.exit(0);
    }
}
