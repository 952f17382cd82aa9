#include <stdarg.h>
#include <unistd.h>

#include "cli/cli.h"

enum { BAR_WIDTH = 30 };

int cli_fail(const struct invocation *invocation, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    text_format_line(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tierce: %s\n", message);
    if (invocation->json)
        cli_print_json(json_pack("{so}", "error", json_of_text(message)));
    return EXIT_FAILED;
}

int cli_usage(const struct invocation *invocation, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "tierce %s: ", invocation->command);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nSee tierce %s --help.\n", invocation->command);
    va_end(arguments);
    return EXIT_USAGE;
}

void cli_print_json(json_t *json) {
    json_dumpf(json, stdout, JSON_ENCODE_ANY);
    putchar('\n');
    json_decref(json);
}

void cli_print_bytes(struct bytes bytes) {
    if (!isatty(STDOUT_FILENO)) {
        fwrite(bytes.data, 1, bytes.size, stdout);
        return;
    }
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F)
            printf("\\x%02x", byte);
        else
            putchar(byte);
    }
}

void cli_progress(const char *label, size_t done, size_t total) {
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\r\033[K", stderr);
    if (done >= total)
        return;
    char bar[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < done * BAR_WIDTH / total ? '#' : '.';
    fprintf(stderr, "%s [%s] %zu/%zu", label, bar, done, total);
}
