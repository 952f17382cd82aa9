#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "base/list.h"
#include "server/resp/reply.h"
#include "server/resp/request.h"

enum { LIMIT = 4096 };

/* Parses a stream that arrives `step` bytes at a time, each time at a new address with nothing
 * after it. Returns "word|word;" for each request, then "!error" or "..." for what is left. */
static char *transcript(const char *bytes, size_t size, size_t step) {
    struct request request = {.words = malloc(REQUEST_MAX_WORDS * sizeof(struct bytes))};
    struct request_progress progress = {0};
    struct buffer text = {0};
    size_t used = 0;
    enum request_status status = REQUEST_PARTIAL;
    for (size_t arrived = 0;
         status == REQUEST_READY || (status == REQUEST_PARTIAL && arrived < size);) {
        if (status == REQUEST_PARTIAL)
            arrived = size - arrived < step ? size : arrived + step;
        char *copy = malloc(arrived - used + (arrived == used));
        memcpy(copy, bytes + used, arrived - used);
        status = request_parse(&request, &progress, copy, arrived - used, LIMIT);
        if (status == REQUEST_READY) {
            assert_in_range(request.size, 1, arrived - used);
            used += request.size;
            for (size_t i = 0; i < request.count; i++) {
                buffer_text(&text, i ? "|" : "");
                for (size_t j = 0; j < request.words[i].size; j++)
                    buffer_byte(&text, request.words[i].data[j] ? request.words[i].data[j] : '0');
            }
            buffer_byte(&text, ';');
        }
        free(copy);
    }
    if (status == REQUEST_REFUSED)
        tierce__buffer_format(&text, "!%s", request.error);
    else
        tierce__buffer_format(&text, "%s", used < size ? "..." : "");
    free(request.words);
    return text.data;
}

static void expect(const char *bytes, size_t size, const char *expected) {
    const size_t steps[] = {1, 3, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        char *found = transcript(bytes, size, steps[i]);
        assert_string_equal(found, expected);
        free(found);
    }
}

static void known_streams(void **unused) {
    (void)unused;
    static const char *const cases[][2] = {
        {"*2\r\n$3\r\nGET\r\n$4\r\na\r\nb\r\n*0\r\n*1\r\n$0\r\n\r\n", "GET|a\r\nb;;;"},
        {"*2\r\n$3\r\nGET\r\n$1\r\n", "..."},
        {"PING\r\n\r\n  GET \t k \n", "PING;;GET|k;"},
        {"SET \"a b\" 'c\\'d\\n' \"\\x41\\n\\\"\\xZ\" \"\"\r\n", "SET|a b|c'd\\n|A\n\"xZ|;"},
        {"GET \"a\r\n", "!unbalanced quotes in request"},
        {"GET \"a\"b\r\n", "!unbalanced quotes in request"},
        {"*-1\r\n", "!invalid multibulk length"},
        {"*1\n", "!invalid multibulk length"},
        {"*99999999999999999999", "!invalid multibulk length"},
        {"*65537\r\n", "!the request has too many arguments"},
        {"*1\r\n:1\r\n", "!expected '$'"},
        {"*1\r\n$-1\r\n", "!invalid bulk length"},
        {"*1\r\n$4096\r\n", "!the request is too large"},
        {"*1\r\n$1\r\nab\r\n", "!a bulk string is longer than it says"},
        {"\x16\x03\x01", "!expected a command; this port does not speak TLS"},
        {"GET /k HTTP/1.1\r\nDEL k\r\n", "!this port speaks the Redis protocol, not HTTP"},
        {"PUT /\" HTTP/1.0\n", "!this port speaks the Redis protocol, not HTTP"},
        {"PING\r\nhost: a\r\nDEL k\r\n", "PING;!this port speaks the Redis protocol, not HTTP"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], strlen(cases[i][0]), cases[i][1]);
}

static void an_endless_line_is_refused(void **unused) {
    (void)unused;
    char line[LIMIT];
    memset(line, 'a', sizeof line);
    expect(line, sizeof line - 1, "...");
    expect(line, sizeof line, "!the request is too large");
}

static void damaged_streams_read_the_same_however_they_arrive(void **unused) {
    (void)unused;
    static const char alphabet[] = "*$\r\n019-\"'\\x a";
    uint64_t seed = 1;
    for (int round = 0; round < 1500; round++) {
        struct buffer stream = {0};
        for (int i = 0; i < 3; i++) {
            struct bytes words[3];
            for (size_t j = 0; j < COUNT_OF(words); j++)
                words[j] = (struct bytes){alphabet, random_next(&seed) % sizeof alphabet};
            reply_words(&stream, words, 1 + random_next(&seed) % COUNT_OF(words));
            buffer_text(&stream, random_next(&seed) % 2 ? "GET \"a\\x41\" 'b'\r\n" : "");
        }
        for (uint64_t damage = random_next(&seed) % 4; damage; damage--)
            stream.data[random_next(&seed) % stream.size] =
                alphabet[random_next(&seed) % sizeof alphabet];
        char *whole = transcript(stream.data, stream.size, SIZE_MAX);
        expect(stream.data, stream.size, whole);
        free(whole);
        tierce__buffer_free(&stream);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_streams),
        cmocka_unit_test(an_endless_line_is_refused),
        cmocka_unit_test(damaged_streams_read_the_same_however_they_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
