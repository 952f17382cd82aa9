import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.Scanner;

/** Caffeine as a contender in bench/l1.py, which describes the protocol. */
final class Hits {
    static final int VALUE_SIZE = 100;

    static byte fromEnd(String key, int places) {
        return (byte) key.charAt(key.length() - places);
    }

    static void read(Cache<String, byte[]> cache, String[] requests, int first, int reads) {
        for (int at = first; at < first + reads; at++) {
            String key = requests[at & (requests.length - 1)];
            byte[] value = cache.getIfPresent(key);
            if (value == null || value[0] != fromEnd(key, 2) || value[VALUE_SIZE - 1] != fromEnd(key, 1)) {
                System.err.println("Caffeine has no value, or a wrong one, for " + key);
                System.exit(1);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        int keys = Integer.parseInt(arguments[1]);
        var draws = ByteBuffer.wrap(Files.readAllBytes(Path.of(arguments[2])))
                .order(ByteOrder.nativeOrder())
                .asIntBuffer();
        // Each request has its own String, which keeps its hash after the first lap.
        String[] requests = new String[draws.remaining()];
        Arrays.setAll(requests, at -> "order:" + draws.get(at));

        var settings = Caffeine.newBuilder().initialCapacity(keys).maximumSize(2L * keys);
        if (Boolean.parseBoolean(arguments[0])) {
            settings.expireAfterWrite(Duration.ofHours(1));
        }
        Cache<String, byte[]> cache = settings.build();
        for (int number = 0; number < keys; number++) {
            String key = "order:" + number;
            byte[] value = new byte[VALUE_SIZE];
            Arrays.fill(value, fromEnd(key, 1));
            value[0] = fromEnd(key, 2);
            cache.put(key, value);
        }
        cache.cleanUp();
        System.out.println("ready");

        for (Scanner orders = new Scanner(System.in); orders.hasNextInt(); ) {
            Thread[] threads = new Thread[orders.nextInt()];
            int first = orders.nextInt();
            int reads = orders.nextInt();
            orders.nextLine();
            int apart = requests.length / threads.length;
            Arrays.setAll(threads, at -> new Thread(() -> read(cache, requests, first + at * apart, reads)));
            long began = System.nanoTime();
            for (Thread thread : threads) {
                thread.start();
            }
            for (Thread thread : threads) {
                thread.join();
            }
            System.out.println((System.nanoTime() - began) / 1e9);
        }
    }
}
