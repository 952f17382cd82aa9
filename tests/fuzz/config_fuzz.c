/* tierce.yaml. A refusal is one line that names a line of the file. What is accepted
 * is safe to serve, and is the same after an editor has added a BOM and CRLF. */
#include <netdb.h>

#include "fuzz.h"
#include "options/options.h"
#include "server/config/config.h"

int __real_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found);
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found);
const char *__wrap_getenv(const char *name);
const char *__real_getenv(const char *name);

/* No invented name may reach a name server. */
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found) {
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(host, port, &numeric, found);
}

static bool loading;

/* The config sees one variable, and the sanitizers see the real ones. */
const char *__wrap_getenv(const char *name) {
    return !loading ? __real_getenv(name) : !strcmp(name, "VALUE") ? "a: [b" : NULL;
}

static struct config *load(struct bytes text) {
    struct memory_file file = memory_file(text);
    struct config *config;
    loading = true;
    int result = config_load(&config, file.path);
    loading = false;
    close(file.fd);
    REQUIRE(result == (config ? TIERCE_OK : TIERCE_EINVAL));
    if (!config) {
        struct bytes message = bytes_of(tierce_error());
        uint64_t line;
        REQUIRE(is_one_line(message.data));
        REQUIRE(bytes_equal(bytes_split(&message, ':'), bytes_of(file.path)));
        REQUIRE(bytes_to_number(bytes_split(&message, ':'), &line));
        REQUIRE(line >= 1 && line <= text.size + 2);
    }
    return config;
}

static void check_guarded(const struct address_list *list, const char *secret) {
    for (size_t i = 0; i < list->count; i++)
        REQUIRE(address_is_local(&list->items[i]) || (secret && *secret));
}

static void check(const struct config *config) {
    REQUIRE(config->listen.count && config->space_count && config->threads > 0);
    REQUIRE(config->limits.connections > 0 && config->limits.pipeline > 0);
    REQUIRE(config->limits.request_bytes > 0 && config->limits.unread_bytes > 0);
    REQUIRE(config->limits.buffers_bytes > 0 && *config->state_dir);
    check_guarded(&config->listen, config->password);
    check_guarded(&config->admin.listen, config->admin.token);
    REQUIRE(!tierce__options_resolve(TIERCE_SCOPE_CACHE, &(tierce_options){0}, &config->cache));
    for (const struct config_space *space = config->spaces;
         space < config->spaces + config->space_count; space++) {
        REQUIRE(!space->sql.query ||
                (space->origin && space->origin->url && (space->sql.id || space->sql.part_count)));
        REQUIRE(space->sql.part_count <= TIERCE_MAX_PARTS &&
                !(space->sql.id && space->sql.part_count));
        REQUIRE(!tierce__options_resolve(TIERCE_SCOPE_SPACE, &(tierce_space_options){0},
                                         &space->options));
    }
}

static void check_from_windows(const struct config *config, struct bytes text) {
    struct buffer edited = {0};
    buffer_text(&edited, "\xEF\xBB\xBF");
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\n' && (!i || text.data[i - 1] != '\r'))
            buffer_byte(&edited, '\r');
        buffer_byte(&edited, text.data[i]);
    }
    struct config *again = load(contents(&edited));
    REQUIRE(again && node_equal(&config->document.root, &again->document.root));
    config_free(again);
    tierce__buffer_free(&edited);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    struct config *config = load((struct bytes){data, size});
    if (config)
        check(config);
    if (config && (unsigned char)data[0] < 0xEF) /* it has no BOM yet */
        check_from_windows(config, (struct bytes){data, size});
    config_free(config);
    return 0;
}
