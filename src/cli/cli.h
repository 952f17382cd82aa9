/* What the program's commands share. To add one, add a row to the table in main.c. */
#ifndef TIERCE_CLI_H
#define TIERCE_CLI_H

#include "server/config/config.h"
#include "server/json.h"
#include "server/text.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_PENDING };

/* An option of one command, besides -c, --json and --help. */
struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* its name in the help; NULL if it takes none */
    const char *help;
};

struct argument {
    const char *flag; /* the flag's name; NULL for an operand */
    const char *text; /* "" for a flag without a value */
};

struct invocation {
    const char *command;
    const char *config_path;
    struct config *config; /* loaded, if the command's row asks for that */
    bool json;
    const char **operands;
    size_t operand_count;
    struct argument *flags; /* as given, in order */
    size_t flag_count;
};

/* Returns the exit code. */
typedef int cli_command(const struct invocation *invocation);

cli_command cli_check, cli_get, cli_inspect, cli_invalidate, cli_warm, cli_ring;
cli_command cli_status, cli_hot, cli_mode, cli_follow, cli_reload;

/* The `feeds` of a sidecar's status. */
void cli_print_feeds(const json_t *feeds);

/* The last value given for a flag, or NULL. */
const char *cli_flag(const struct invocation *invocation, const char *name);

/* These write to standard error, and return EXIT_FAILED and EXIT_USAGE. With --json, the first
 * also prints {"error": message}. */
int cli_fail(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
int cli_usage(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints one line, and frees the value. */
void cli_print_json(json_t *json);

/* At a terminal, control characters are escaped. */
void cli_print_bytes(struct bytes bytes);

/* Draws a bar on standard error if that is a terminal, and wipes it once done == total. */
void cli_progress(const char *label, size_t done, size_t total);

#endif
