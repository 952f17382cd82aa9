import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisFuture;
import io.lettuce.core.SetArgs;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.ArrayOutput;
import io.lettuce.core.protocol.CommandArgs;
import java.io.PrintStream;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Scanner;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.params.SetParams;

public class Driver {
    static String[] rest(String[] words) {
        return Arrays.copyOfRange(words, 1, words.length);
    }

    static String show(Object reply) {
        if (reply instanceof List<?> fields) {
            return fields.stream().map(Driver::show).collect(Collectors.joining("\t"));
        }
        return reply instanceof byte[] bytes ? new String(bytes, UTF_8)
                : reply == null ? "nil" : reply.toString();
    }

    static void serve(BiFunction<String, String[], Object> operate) {
        var out = new PrintStream(System.out, true, UTF_8);
        for (var lines = new Scanner(System.in, UTF_8); lines.hasNextLine(); ) {
            String[] words = lines.nextLine().split(" ");
            try {
                out.println(show(operate.apply(words[0], rest(words))));
            } catch (JedisDataException | RedisCommandExecutionException error) {
                out.println("error\t" + error.getMessage());
            }
        }
    }

    static void jedis(String url) {
        try (var cache = redis.clients.jedis.RedisClient.create(URI.create(url))) {
            serve((name, words) -> switch (name) {
                case "get" -> cache.get(words[0]);
                case "mget" -> cache.mget(words);
                case "del" -> cache.del(words);
                case "set" -> cache.set(words[0], words[1], SetParams.setParams().ex(60));
                case "pipeline" -> {
                    var replies = new ArrayList<redis.clients.jedis.Response<?>>();
                    try (var batch = cache.pipelined()) {
                        replies.add(batch.del(words[0]));
                        Arrays.stream(words).map(batch::get).forEach(replies::add);
                    }
                    yield replies.stream().map(reply -> reply.get()).toList();
                }
                default -> cache.sendCommand(() -> words[0].getBytes(UTF_8), rest(words));
            });
        }
    }

    record Keyword(String name) implements io.lettuce.core.protocol.ProtocolKeyword {
        public byte[] getBytes() {
            return name.getBytes(UTF_8);
        }
    }

    static void lettuce(String url) {
        try (var client = io.lettuce.core.RedisClient.create(url);
                var connection = client.connect()) {
            var cache = connection.sync();
            serve((name, words) -> switch (name) {
                case "get" -> cache.get(words[0]);
                case "mget" -> cache.mget(words).stream().map(v -> v.getValueOrElse(null)).toList();
                case "del" -> cache.del(words);
                case "set" -> cache.set(words[0], words[1], SetArgs.Builder.ex(60));
                case "pipeline" -> {
                    var replies = new ArrayList<RedisFuture<?>>();
                    replies.add(connection.async().del(words[0]));
                    Arrays.stream(words).map(connection.async()::get).forEach(replies::add);
                    yield replies.stream().map(r -> r.toCompletableFuture().join()).toList();
                }
                default -> cache.dispatch(new Keyword(words[0]),
                        new ArrayOutput<>(StringCodec.UTF8),
                        new CommandArgs<>(StringCodec.UTF8).addValues(rest(words)));
            });
        }
    }

    public static void main(String[] arguments) {
        if (arguments[0].equals("jedis")) {
            jedis(arguments[1]);
        } else {
            lettuce(arguments[1]);
        }
    }
}
