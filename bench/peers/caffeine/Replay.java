import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** Caffeine's hit ratios, with the arguments, input and output of bench/parts/replay.c. */
final class Replay {
    public static void main(String[] capacities) {
        List<String> keys = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.ISO_8859_1))
                .lines()
                .toList();
        for (String capacity : capacities) {
            // On the caller's thread its policy sees every read, as in Caffeine's own simulator.
            Cache<String, Boolean> cache = Caffeine.newBuilder()
                    .initialCapacity(Integer.parseInt(capacity))
                    .maximumSize(Integer.parseInt(capacity))
                    .executor(Runnable::run)
                    .recordStats()
                    .build();
            for (String key : keys) {
                cache.get(key, missed -> true);
            }
            System.out.println(100 * cache.stats().hitRate());
        }
    }
}
