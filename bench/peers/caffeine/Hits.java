import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;

/** Caffeine as a contender in bench/l1.py, which describes the protocol. */
final class Hits {
    static int valueSize;

    static byte fromEnd(String key, int places) {
        return (byte) key.charAt(key.length() - places);
    }

    static byte[] valueOf(String key) {
        byte[] value = new byte[valueSize];
        Arrays.fill(value, fromEnd(key, 1));
        value[0] = fromEnd(key, 2);
        return value;
    }

    /** With a null `loads`, every read must hit. */
    static void read(Cache<String, byte[]> cache, String[] requests, int first, int reads, LongAdder loads) {
        Function<String, byte[]> load = key -> {
            loads.increment();
            return valueOf(key);
        };
        for (int at = first; at < first + reads; at++) {
            String key = requests[at & (requests.length - 1)];
            byte[] value = loads == null ? cache.getIfPresent(key) : cache.get(key, load);
            if (value == null || value[0] != fromEnd(key, 2) || value[valueSize - 1] != fromEnd(key, 1)) {
                System.err.println("Caffeine has no value, or a wrong one, for " + key);
                System.exit(1);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        List<String> keys = Files.readAllLines(Path.of(arguments[1]));
        var draws = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[2])))
                .order(ByteOrder.nativeOrder())
                .asIntBuffer();
        int capacity = Integer.parseInt(arguments[3]);
        valueSize = Integer.parseInt(arguments[4]);
        LongAdder loads = capacity < keys.size() ? new LongAdder() : null;
        // Each request has its own String, which keeps its hash after the first lap.
        String[] requests = new String[draws.remaining()];
        Arrays.setAll(requests, at -> new String(keys.get(draws.get(at)).toCharArray()));

        var settings = Caffeine.newBuilder().initialCapacity(capacity).maximumSize(loads == null ? 2L * capacity : capacity);
        if (Boolean.parseBoolean(arguments[0])) {
            settings.expireAfterWrite(Duration.ofHours(1));
        }
        Cache<String, byte[]> cache = settings.build();
        for (String key : keys) {
            cache.put(new String(key.toCharArray()), valueOf(key));
        }
        cache.cleanUp();
        System.out.println("ready");

        for (Scanner orders = new Scanner(System.in); orders.hasNextInt(); ) {
            Thread[] threads = new Thread[orders.nextInt()];
            int first = orders.nextInt();
            int reads = orders.nextInt();
            orders.nextLine();
            int apart = requests.length / threads.length;
            Arrays.setAll(threads, at -> new Thread(() -> read(cache, requests, first + at * apart, reads, loads)));
            long began = System.nanoTime();
            for (Thread thread : threads) {
                thread.start();
            }
            for (Thread thread : threads) {
                thread.join();
            }
            double seconds = (System.nanoTime() - began) / 1e9;
            System.out.println(seconds + " " + (loads == null ? 0 : loads.sumThenReset()));
        }
    }
}
