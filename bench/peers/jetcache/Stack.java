import com.alicp.jetcache.Cache;
import com.alicp.jetcache.CacheValueHolder;
import com.alicp.jetcache.MultiLevelCacheBuilder;
import com.alicp.jetcache.embedded.CaffeineCacheBuilder;
import com.alicp.jetcache.redis.lettuce.RedisLettuceCacheBuilder;
import io.lettuce.core.RedisClient;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.lang.ref.Reference;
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

    static Cache<String, byte[]> openNear(int entries) {
        return CaffeineCacheBuilder.createCaffeineCacheBuilder()
                .limit(entries)
                .expireAfterWrite(10, TimeUnit.MINUTES)
                .buildCache();
    }

    static long liveBytes() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getType() == MemoryType.HEAP)
                .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                .sum();
    }

    /** What each entry of a full first level keeps on the heap, with its key and value. */
    static int weighEntry() {
        int entries = 100_000;
        long before = liveBytes();
        Cache<String, byte[]> near = openNear(entries);
        for (int number = 0; number < entries; number++) {
            near.put(String.format("%08d", number), new byte[VALUE_SIZE]);
        }
        long bytes = liveBytes() - before;
        Reference.reachabilityFence(near);
        return (int) (bytes / entries);
    }

    static Cache<String, byte[]> open(RedisClient redis, int entries) {
        Cache<String, byte[]> far = RedisLettuceCacheBuilder.createRedisLettuceCacheBuilder()
                .redisClient(redis)
                .keyPrefix("bench:")
                .valueEncoder(Stack::encode)
                .valueDecoder(Stack::decode)
                .expireAfterWrite(10, TimeUnit.MINUTES)
                .buildCache();
        return MultiLevelCacheBuilder.createMultiLevelCacheBuilder()
                .addCache(openNear(entries), far)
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
        int entrySize = weighEntry();
        System.out.println(entrySize);
        RedisClient redis = RedisClient.create("redis://127.0.0.1:" + arguments[0]);
        String[] keys = Files.lines(Path.of(arguments[2]))
                .map(number -> "0".repeat(8 - number.length()) + number)
                .toArray(String[]::new);
        for (Scanner orders = new Scanner(System.in); orders.hasNextInt(); ) {
            int requests = orders.nextInt();
            orders.nextInt(); // it is given no writes
            Cache<String, byte[]> cache = open(redis, Integer.parseInt(arguments[1]) / entrySize);
            var next = new AtomicInteger();
            var loads = new AtomicInteger();
            Function<String, byte[]> load = key -> {
                loads.incrementAndGet();
                LockSupport.parkNanos(1_000_000);
                return Arrays.copyOf(key.getBytes(), VALUE_SIZE);
            };
            Thread[] threads = new Thread[64];
            Arrays.setAll(threads, number -> new Thread(() -> {
                for (int at; (at = next.getAndIncrement()) < requests; ) {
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
