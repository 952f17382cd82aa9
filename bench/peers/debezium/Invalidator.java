import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;
import redis.clients.jedis.Jedis;

/**
 * Invalidator REDIS_PORT [SETTING=VALUE...]: Debezium's embedded engine as a contender in
 * bench/follow.py. Each batch of changed rows becomes one DEL, and no row is converted to JSON.
 */
final class Invalidator {
    static void invalidate(
            Jedis redis,
            List<RecordChangeEvent<SourceRecord>> changes,
            DebeziumEngine.RecordCommitter<RecordChangeEvent<SourceRecord>> committer)
            throws InterruptedException {
        if (changes.isEmpty()) {
            return;
        }
        var keys = new String[changes.size()];
        for (int i = 0; i < keys.length; i++) {
            keys[i] = "item:" + ((Struct) changes.get(i).record().key()).get("id");
        }
        redis.del(keys);
        committer.markProcessed(changes.get(keys.length - 1));
        committer.markBatchFinished();
    }

    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        for (int i = 1; i < arguments.length; i++) {
            String[] pair = arguments[i].split("=", 2);
            settings.setProperty(pair[0], pair[1]);
        }
        try (var redis = new Jedis("127.0.0.1", Integer.parseInt(arguments[0]));
                var engine = DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
                        .using(settings)
                        .notifying((changes, committer) -> invalidate(redis, changes, committer))
                        .build()) {
            engine.run();
        }
    }
}
