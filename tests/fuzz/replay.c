/* Stands in for libFuzzer: runs a target on each file, and on shortened and damaged copies. */
#include <fcntl.h>

#include "base/hash.h"
#include "fuzz.h"
#include "server/file.h"

enum { LARGEST_INPUT = 1 << 20, VARIANTS = 20 };

static void run(struct bytes input, size_t damaged_at, char damage) {
    char *copy = exact_copy(input);
    if (damaged_at < input.size)
        copy[damaged_at] ^= damage;
    LLVMFuzzerTestOneInput(copy, input.size);
    free(copy);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s FILE...\n", argv[0]);
        return 2;
    }
    for (int i = 1; i < argc; i++) {
        struct buffer file = {0};
        fprintf(stderr, "%s\n", argv[i]);
        REQUIRE(file_read(AT_FDCWD, argv[i], LARGEST_INPUT, &file) == 0);
        run(contents(&file), 0, 0);
        for (uint64_t random = 0; file.size && random < VARIANTS;) {
            uint64_t draw = random_next(&random);
            run((struct bytes){file.data, draw % file.size}, 0, 0);
            run(contents(&file), draw % file.size, (char)(1 << (draw >> 61)));
        }
        tierce__buffer_free(&file);
    }
    return 0;
}
