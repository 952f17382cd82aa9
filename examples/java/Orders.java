// usage: java -cp 'target/dependency/*' Orders.java [changed] ID...
import java.net.URI;
import java.util.Arrays;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.exceptions.JedisException;

public class Orders {
    public static void main(String[] words) {
        boolean changed = words.length > 0 && words[0].equals("changed");
        String[] keys = Arrays.stream(words)
                .skip(changed ? 1 : 0)
                .map(id -> "order:detail:" + id)
                .toArray(String[]::new);
        String url = System.getenv().getOrDefault("TIERCE_URL", "redis://127.0.0.1:6380");

        try (RedisClient cache = RedisClient.create(URI.create(url))) {
            if (changed) { // after the commit, for inserts too
                System.out.println("invalidated " + cache.del(keys));
            } else { // the sidecar queries the database for what it lacks
                for (String order : cache.mget(keys)) {
                    System.out.println(order == null ? "no such order" : order);
                }
            }
        } catch (JedisException error) { // a failure is never null
            System.err.println("error: " + error.getMessage());
            System.exit(1);
        }
    }
}
