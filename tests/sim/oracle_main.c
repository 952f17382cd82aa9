/* tierce-oracle [FILE...]: judges the history in these files, or on standard input.
 * Exits with 0 if every promise was kept, 1 if not, and 2 if it cannot be read. */
#include "oracle.h"

static bool read_file(struct history *history, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        return false;
    }
    bool good = history_read(history, file, stderr);
    if (!good)
        fprintf(stderr, "in %s\n", path);
    fclose(file);
    return good;
}

int main(int count, char **arguments) {
    struct history *history = history_new();
    bool good = count > 1 || history_read(history, stdin, stderr);
    for (int i = 1; good && i < count; i++)
        good = read_file(history, arguments[i]);
    struct judgement judgement = {0};
    if (good) {
        judgement = oracle_judge(history, stdout);
        printf("violations=%zu answers=%zu answers_after_writes=%zu\n", judgement.violations,
               judgement.answers, judgement.answers_after_writes);
    }
    history_free(history);
    return good ? judgement.violations != 0 : 2;
}
