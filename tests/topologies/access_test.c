/* TLS, IPv6, the smallest ACL, and other programs' channel. */
#include "topology.h"

/* In the folder of the fixture's first server. */
static struct text pem(struct fixture *f, const char *name) {
    return text_of("%s/%s.pem", f->servers[0]->folder.path, name);
}

/* Makes NAME.pem and NAME-key.pem. Without a signer it is an authority. */
static void make_certificate(struct fixture *f, const char *name, const char *signer,
                             const char *valid_for) {
    struct text signing = text_of("-CA %s.pem -CAkey %s-key.pem -addext subjectAltName=%s "
                                  "-addext basicConstraints=CA:FALSE",
                                  signer ? signer : "", signer ? signer : "", valid_for);
    struct text command =
        text_of("cd '%s' && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "
                "-subj /CN=%s -keyout %s-key.pem -out %s.pem %s 2>openssl.log",
                f->servers[0]->folder.path, name, name, name, signer ? signing.text : "");
    assert_int_equal(system(command.text), 0); /* NOLINT(cert-env33-c) */
}

static struct text tls_config(struct fixture *f, int port, const char *more) {
    return text_of("tls-port %d\ntls-ca-cert-file \"%s\"\ntls-cert-file \"%s\"\n"
                   "tls-key-file \"%s\"\ntls-auth-clients no\n%s",
                   port, pem(f, "ca").text, pem(f, "server").text, pem(f, "server-key").text, more);
}

/* Returns the port of a server whose certificate "ca" has signed. */
static int start_tls_server(struct fixture *f, const char *valid_for, const char *config) {
    make_certificate(f, "ca", NULL, "");
    make_certificate(f, "server", "ca", valid_for);
    int port = another_port(f);
    replace_redis(f, (struct lab_redis_options){.config = tls_config(f, port, config).text});
    static struct text authority;
    authority = pem(f, "ca");
    f->cache.tls_ca = authority.text;
    return port;
}

static void tls_carries_values_of_any_size_and_survives_a_restart(void **state) {
    struct fixture *f = *state;
    int port = start_tls_server(f, "DNS:localhost", "");
    assert_shared_through(f, text_of("rediss://localhost:%d", port).text);
    struct node *a = &f->nodes[0], *b = &f->nodes[1];
    for (int size = 1; size <= 1 << 20; size *= 4) {
        f->origin->value_size = size;
        cache_in_both_levels(a, numbered("size", size).text);
        assert_from(get(b, numbered("size", size).text), 1, TIERCE_SOURCE_L2);
    }
    f->origin->value_size = 50000;
    read_range(a, "many", 200);
    assert_int_equal(read_range(b, "many", 200).from[TIERCE_SOURCE_L2], 200);

    /* Without a pause, so that the queue reads the socket itself. */
    f->origin->value_size = 0;
    read_range(a, "small", 1000);
    for (int i = 0; i < 1000; i++)
        assert_from(finish(get_async(f, b, numbered("small", i).text)), 1, TIERCE_SOURCE_L2);

    assert_true(lab_redis_restart(f->redis));
    commit(f, "1", 3);
    assert_true(tierce_invalidate(a->space, BYTES("1")) >= 0);
    assert_turns(b, "1", 3, PATIENCE_MS);
}

static void a_certificate_may_name_an_address(void **state) {
    struct fixture *f = *state;
    int port = start_tls_server(f, "IP:127.0.0.1", "");
    assert_shared_through(f, text_of("rediss://127.0.0.1:%d", port).text);
    assert_problem(f, text_of("rediss://localhost:%d", port).text, "hostname mismatch");
}

/* The primary announces its address. The URL names the sentinel as `host`. */
static void assert_shared_through_sentinel(struct fixture *f, const char *valid_for,
                                           const char *host) {
    struct text watching = text_of("tls-replication yes\nsentinel monitor main 127.0.0.1 %d 1",
                                   start_tls_server(f, valid_for, ""));
    int port = another_port(f);
    another_redis(f, (struct lab_redis_options){.sentinel = true,
                                                .config = tls_config(f, port, watching.text).text});
    assert_shared_through(f, text_of("rediss+sentinel://%s:%d/main", host, port).text);
}

static void sentinels_and_their_primary_are_reached_over_tls(void **state) {
    assert_shared_through_sentinel(*state, "IP:127.0.0.1", "127.0.0.1");
}

static void servers_that_announce_addresses_may_certify_the_name_in_the_url(void **state) {
    assert_shared_through_sentinel(*state, "DNS:localhost", "localhost");
}

static struct text member_config(int bus) {
    return text_of("cluster-enabled yes\ntls-cluster yes\ncluster-port %d\n"
                   "cluster-announce-ip 127.0.0.1\ncluster-announce-hostname localhost",
                   bus);
}

static void a_cluster_is_reached_over_tls_by_the_name_that_it_announces(void **state) {
    struct fixture *f = *state;
    int port = start_tls_server(f, "DNS:localhost", member_config(another_port(f)).text);
    assert_runs(f->redis, "CLUSTER ADDSLOTSRANGE 0 16383");
    EVENTUALLY(lab_redis_says(f->redis, "cluster_state:ok", "CLUSTER INFO"));
    assert_shared_through(f, text_of("rediss+cluster://localhost:%d", port).text);
}

static void a_cluster_that_announces_addresses_may_certify_the_name_in_the_url(void **state) {
    struct fixture *f = *state;
    struct text config = text_of(
        "cluster-enabled yes\ntls-cluster yes\ncluster-port %d\ncluster-announce-ip 127.0.0.1",
        another_port(f));
    int port = start_tls_server(f, "DNS:localhost", config.text);
    assert_runs(f->redis, "CLUSTER ADDSLOTSRANGE 0 16383");
    EVENTUALLY(lab_redis_says(f->redis, "cluster_state:ok", "CLUSTER INFO"));
    assert_shared_through(f, text_of("rediss+cluster://localhost:%d", port).text);
}

static void a_redirect_to_an_address_finds_the_member_that_has_a_name(void **state) {
    struct fixture *f = *state;
    int bus = another_port(f);
    int port = start_tls_server(f, "DNS:localhost,IP:127.0.0.1", member_config(bus).text);
    struct lab_redis *first = f->redis;
    make_certificate(f, "server", "ca", "DNS:localhost");
    struct text config = member_config(another_port(f));
    struct lab_redis *second = another_redis(
        f, (struct lab_redis_options){.config = tls_config(f, another_port(f), config.text).text});
    assert_runs(first, "CLUSTER ADDSLOTSRANGE 1 16383");
    assert_runs(second, "CLUSTER ADDSLOTS 0");
    assert_runs(second, "CLUSTER MEET 127.0.0.1 %d %d", port, bus);
    EVENTUALLY(lab_redis_says(first, "cluster_state:ok", "CLUSTER INFO") &&
               lab_redis_says(second, "cluster_state:ok", "CLUSTER INFO"));
    struct text url = text_of("rediss+cluster://127.0.0.1:%d", port);
    f->cache.redis = url.text;
    struct node *a = node_open(f);

    int slot = (int)lab_redis_integer(first, "CLUSTER KEYSLOT tierce:order:1");
    redisReply *from = lab_redis_command(first, "CLUSTER MYID");
    redisReply *to = lab_redis_command(second, "CLUSTER MYID");
    assert_runs(second, "CLUSTER SETSLOT %d IMPORTING %s", slot, from->str);
    assert_runs(first, "CLUSTER SETSLOT %d MIGRATING %s", slot, to->str);
    freeReplyObject(from);
    freeReplyObject(to);
    assert_ok(tierce_invalidate(a->space, BYTES("1")));
    assert_true(lab_redis_info(second, "cmdstat_asking:calls=") > 0);
}

static void a_certificate_of_another_name_or_authority_is_refused(void **state) {
    struct fixture *f = *state;
    int port = start_tls_server(f, "DNS:localhost", "");
    assert_problem(f, text_of("rediss://:hunter2@127.0.0.1:%d", port).text, "mismatch");

    struct text url = text_of("rediss://:hunter2@localhost:%d", port), other = pem(f, "other");
    make_certificate(f, "other", NULL, "");
    f->cache.tls_ca = other.text;
    assert_problem(f, url.text, "certificate");
    f->cache.tls_ca = NULL;
    assert_problem(f, url.text, "certificate");
    assert_int_equal(lab_redis_info(f->redis, "cmdstat_auth:calls="), 0);
}

static void a_server_may_ask_for_a_client_certificate(void **state) {
    struct fixture *f = *state;
    struct text url = text_of("rediss://localhost:%d",
                              start_tls_server(f, "DNS:localhost", "tls-auth-clients yes"));
    make_certificate(f, "client", "ca", "DNS:client");
    struct text certificate = pem(f, "client"), key = pem(f, "client-key");
    f->cache.tls_cert = certificate.text;
    f->cache.tls_key = key.text;
    assert_shared_through(f, url.text);
    f->cache.tls_cert = f->cache.tls_key = NULL;
    assert_problem(f, url.text, "certificate");
}

static void wrong_tls_files_are_named_at_once(void **state) {
    struct fixture *f = *state;
    struct text url = text_of("rediss://localhost:%d",
                              start_tls_server(f, "DNS:localhost", "tls-auth-clients yes"));
    struct text missing = pem(f, "missing"), server = pem(f, "server"), key = pem(f, "ca-key");
    tierce *cache;
    assert_refused(tierce_open(&cache, TIERCE_OPTIONS(.redis = url.text, .tls_ca = missing.text)),
                   TIERCE_EINVAL, "tls_ca");
    assert_refused(tierce_open(&cache, TIERCE_OPTIONS(.redis = url.text, .tls_cert = missing.text)),
                   TIERCE_EINVAL, "tls_cert");
    assert_refused(tierce_open(&cache, TIERCE_OPTIONS(.redis = url.text, .tls_cert = server.text,
                                                      .tls_key = key.text)),
                   TIERCE_EINVAL, "tls_key");
}

static void tls_on_one_side_only_is_reported(void **state) {
    struct fixture *f = *state;
    int port = start_tls_server(f, "DNS:localhost", "");
    f->cache.redis_timeout_ms = 100;
    assert_problem(f, text_of("rediss://localhost:%d", f->redis->port.number).text, "TLS");
    f->cache.tls_ca = NULL;
    assert_problem(f, text_of("redis://localhost:%d", port).text, "connection");
}

static void an_ipv6_address_goes_in_brackets(void **state) {
    struct fixture *f = *state;
    replace_redis(f, (struct lab_redis_options){.config = "bind 127.0.0.1 ::1"});
    assert_shared_through(f, text_of("redis://[::1]:%d", f->redis->port.number).text);
    assert_true(lab_redis_says(f->redis, "addr=[::1]", "CLIENT LIST"));
}

#define SMALLEST_ACL                                                                               \
    "+mget +del +eval +evalsha +xread +time +exists +set +getrange +setrange +pexpire +hmget "     \
    "+hset +hgetall +xadd +xrange +xrevrange"

static void assert_only_info_was_denied(const struct lab_redis *redis) {
    redisReply *log = lab_redis_command(redis, "ACL LOG");
    for (size_t i = 0; i < log->elements; i++)
        assert_string_equal(log->element[i]->element[7]->str, "info");
    freeReplyObject(log);
}

static void everything_works_under_the_smallest_acl(void **state) {
    struct fixture *f = *state;
    replace_redis(
        f, (struct lab_redis_options){.password = "admin",
                                      .config = "user cache on >secret ~tierce:* " SMALLEST_ACL});
    struct text url = text_of("redis://cache:secret@127.0.0.1:%d", f->redis->port.number);
    f->cache.redis = url.text;
    f->space.ttl_ms = 300;
    struct traffic *traffic = traffic_start(f);
    traffic_run(traffic, 600);
    traffic_expect(traffic, FAULT_LOST);
    assert_runs(f->redis, "SCRIPT FLUSH");
    assert_runs(f->redis, "FLUSHALL");
    traffic_finish(traffic);
    assert_only_info_was_denied(f->redis);
}

static void keys_published_on_the_channel_are_invalidated_everywhere(void **state) {
    struct fixture *f = *state;
    struct node *deaf = node_open(f);
    f->cache.channel = "changes";
    struct node *listener = node_open(f);
    const char *const messages[] = {"order:1", "tierce:order:1", "order:1"};
    for (int i = 0; i < 3; i++) {
        cache_in_both_levels(deaf, "1");
        cache_in_both_levels(listener, "1");
        if (i == 2)
            assert_int_equal(lab_redis_integer(f->redis, "CLIENT KILL TYPE pubsub"), 1);
        EVENTUALLY(lab_redis_integer(f->redis, "PUBLISH changes unknown:1") == 1);
        assert_runs(f->redis, "PUBLISH changes %s", "");
        assert_runs(f->redis, "PUBLISH changes order:");
        commit(f, "1", i + 2);
        assert_runs(f->redis, "PUBLISH changes %s", messages[i]);
        assert_turns(listener, "1", i + 2, PATIENCE_MS);
        assert_turns(deaf, "1", i + 2, PATIENCE_MS);
    }
    assert_int_equal(stats(listener).invalidations, 3);
}

static void a_channel_that_the_acl_forbids_is_reported_and_harms_nothing_else(void **state) {
    struct fixture *f = *state;
    assert_runs(f->redis, "ACL SETUSER default resetchannels");
    f->cache.channel = "changes";
    assert_shared_through(f, f->redis->url);
    EVENTUALLY(node_logged(&f->nodes[0], "NOPERM"));
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(tls_carries_values_of_any_size_and_survives_a_restart),
        CASE(a_certificate_may_name_an_address),
        CASE(sentinels_and_their_primary_are_reached_over_tls),
        CASE(a_cluster_is_reached_over_tls_by_the_name_that_it_announces),
        CASE(servers_that_announce_addresses_may_certify_the_name_in_the_url),
        CASE(a_cluster_that_announces_addresses_may_certify_the_name_in_the_url),
        CASE(a_redirect_to_an_address_finds_the_member_that_has_a_name),
        CASE(a_certificate_of_another_name_or_authority_is_refused),
        CASE(a_server_may_ask_for_a_client_certificate),
        CASE(wrong_tls_files_are_named_at_once),
        CASE(tls_on_one_side_only_is_reported),
        CASE(an_ipv6_address_goes_in_brackets),
        CASE(everything_works_under_the_smallest_acl),
        CASE(keys_published_on_the_channel_are_invalidated_everywhere),
        CASE(a_channel_that_the_acl_forbids_is_reported_and_harms_nothing_else),
    };
    return RUN_CASES(cases, argv);
}
