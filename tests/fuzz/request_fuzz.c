/* What a client sends. The requests are the same however the bytes are cut into packets, none
 * exceeds the limit, and each means the same once it is written as an array. */
#include "fuzz.h"
#include "redis/replies.h"
#include "server/resp/request.h"

static struct bytes words[REQUEST_MAX_WORDS];

static void write_array(struct buffer *out, const struct request *request) {
    resp_array(out, request->count);
    for (size_t i = 0; i < request->count; i++)
        resp_bytes(out, (struct bytes){request->words[i].data, request->words[i].size});
}

/* Writes the whole requests as arrays. Returns the refusal that ended them, or "". */
static const char *transcribe(struct bytes input, size_t packet, size_t limit, struct buffer *out) {
    struct request request = {.words = words};
    struct request_progress progress = {0};
    size_t arrived = 0;
    for (enum request_status status = REQUEST_PARTIAL; status != REQUEST_REFUSED;) {
        if (status == REQUEST_PARTIAL && arrived == input.size)
            return "";
        if (status == REQUEST_PARTIAL)
            arrived += packet < input.size - arrived ? packet : input.size - arrived;
        char *moved = exact_copy((struct bytes){input.data, arrived});
        status = request_parse(&request, &progress, moved, arrived, limit);
        if (status == REQUEST_READY) {
            REQUIRE(request.size > 0 && request.size <= arrived && request.size <= limit);
            write_array(out, &request);
            input = bytes_after(input, request.size);
            arrived -= request.size;
        }
        free(moved);
    }
    REQUIRE(is_one_line(request.error));
    return request.error;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    struct bytes input = {data, size};
    unsigned choice = take_choice(&input);
    size_t limit = choice & 64 ? 64 : 1 << 20;
    struct buffer whole = {0};
    struct buffer cut = {0};
    struct buffer again = {0};
    const char *refusal = transcribe(input, SIZE_MAX, limit, &whole);
    REQUIRE(!strcmp(refusal, transcribe(input, 1 + choice % 64, limit, &cut)));
    REQUIRE(bytes_equal(contents(&whole), contents(&cut)));
    REQUIRE(!*transcribe(contents(&whole), SIZE_MAX, 1 << 24, &again));
    REQUIRE(bytes_equal(contents(&whole), contents(&again)));
    tierce__buffer_free(&whole);
    tierce__buffer_free(&cut);
    tierce__buffer_free(&again);
    return 0;
}
