/* The tierce program: its table of commands, and their arguments. */
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>

#include "base/list.h"
#include "cli/cli.h"
#include "drill/drill.h"
#include "server/server.h"

enum { MAX_FLAGS = 6, FIRST_FLAG = 256 };

static int cli_serve(const struct invocation *invocation) {
    int result = server_run(invocation->config_path, invocation->json);
    if (result < 0)
        return cli_fail(invocation, "%s", tierce_error());
    return result == TIERCE_QUEUED ? EXIT_PENDING : EXIT_DONE;
}

static const struct command {
    const char *name, *operands, *summary;
    cli_command *run;
    int (*run_alone)(int argc, char **argv); /* in place of `run`: it parses its own arguments */
    size_t least, most;                      /* operands */
    bool needs_config;
    struct flag flags[MAX_FLAGS];
} commands[] = {
    {"serve", "", "Run the sidecar", .run = cli_serve},
    {"reload", "PID", "Make a running sidecar read its config again, and fail if it refuses that",
     .run = cli_reload, .least = 1, .most = 1},
    {"check", "", "Check the config, its queries and feeds, and Redis's rights and eviction policy",
     .run = cli_check, .needs_config = true},
    {"get", "KEY...", "Read keys through the sidecar", .run = cli_get, .least = 1, .most = SIZE_MAX,
     .needs_config = true},
    {"inspect", "KEY", "Show where a key is cached, its age, tags and lease, and why it is stale",
     .run = cli_inspect, .least = 1, .most = 1, .needs_config = true},
    {"invalidate", "KEY... | -",
     "Invalidate keys (- reads one a line), prefixes, tags, spaces or modules",
     .run = cli_invalidate, .most = SIZE_MAX, .needs_config = true,
     .flags = {{"prefix", "PREFIX", "Every key that begins with these whole parts"},
               {"tag", "TAG", "Every value with this tag"},
               {"space", "SPACE", "Every key of this space"},
               {"module", "MODULE", "Every key of the spaces under this name"}}},
    {"warm", "SPACE [FILE | -]", "Load a space's ids, one a line, behind real traffic",
     .run = cli_warm, .least = 1, .most = 2, .needs_config = true},
    {"status", "", "Say what is wrong, and show the spaces, shards, origins and feeds",
     .run = cli_status, .needs_config = true,
     .flags = {{"all", NULL, "One line for each of admin.peers"}}},
    {"hot", "", "List the most read keys of each space", .run = cli_hot, .needs_config = true,
     .flags = {{"all", NULL, "Add up the reads of admin.peers"},
               {"space", "SPACE", "Only this space"},
               {"top", "N", "Keys for each space (20)"}}},
    {"mode", "MODE", "Set the mode: normal, degraded, cache-only or bypass", .run = cli_mode,
     .least = 1, .most = 1, .needs_config = true,
     .flags = {{"all", NULL, "On admin.peers too"},
               {"for", "DURATION", "Return to normal after this (15m)"}}},
    {"ring", "show | add URL | remove MEMBER", "Show or change the Redis shards of a live fleet",
     .run = cli_ring, .least = 1, .most = 2, .needs_config = true},
    {"follow", "drop", "Drop the replication slots that Tierce made and no node uses",
     .run = cli_follow, .least = 1, .most = 1, .needs_config = true},
    {"drill", "[NAME]", "Rehearse a cache failure on servers of its own", .run_alone = drill_main},
};

static void print_overview(FILE *out) {
    fputs("Usage: tierce COMMAND [-c FILE] [--json] [--help] ...\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-11s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExit codes: 0 done, 1 failed or partly failed, 2 usage, 3 pending.\n", out);
}

static void print_flag(const char *letter, const struct flag *flag) {
    char left[40];
    snprintf(left, sizeof left, "%3s --%s %s", letter, flag->name, flag->value ? flag->value : "");
    printf("  %-22s %s\n", left, flag->help);
}

static void print_help(const struct command *command) {
    printf("Usage: tierce %s [OPTIONS] %s\n\n%s.\n\n", command->name, command->operands,
           command->summary);
    for (size_t i = 0; i < MAX_FLAGS && command->flags[i].name; i++)
        print_flag("", &command->flags[i]);
    print_flag("-c,", &(struct flag){"config", "FILE", "The config (tierce.yaml)"});
    print_flag("", &(struct flag){"json", NULL, "Print JSON"});
    print_flag("-h,", &(struct flag){"help", NULL, "Print this"});
}

const char *cli_flag(const struct invocation *invocation, const char *name) {
    for (size_t i = invocation->flag_count; i--;)
        if (strcmp(invocation->flags[i].flag, name) == 0)
            return invocation->flags[i].text;
    return NULL;
}

/* Returns an exit code, or -1 to go on. */
static int read_arguments(struct invocation *invocation, const struct command *command, int argc,
                          char **argv) {
    struct option options[MAX_FLAGS + 4] = {{"config", required_argument, NULL, 'c'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'}};
    for (int i = 0; i < MAX_FLAGS; i++)
        options[3 + i] = (struct option){command->flags[i].name, command->flags[i].value != NULL,
                                         NULL, FIRST_FLAG + i};
    /* The leading dash keeps operands in place, and the colon leaves the messages to us. */
    for (int option, word = 1; (option = getopt_long(argc, argv, "-:c:h", options, NULL)) != -1;
         word = optind) {
        if (option == 'h') {
            print_help(command);
            return EXIT_DONE;
        }
        if (option == '?' || option == ':')
            return cli_usage(invocation, option == '?' ? "unknown option %s" : "%s needs a value",
                             argv[word]);
        if (option == 'c')
            invocation->config_path = optarg;
        else if (option == 'j')
            invocation->json = true;
        else if (option >= FIRST_FLAG)
            invocation->flags[invocation->flag_count++] =
                (struct argument){command->flags[option - FIRST_FLAG].name, optarg ? optarg : ""};
        else
            invocation->operands[invocation->operand_count++] = optarg;
    }
    while (optind < argc)
        invocation->operands[invocation->operand_count++] = argv[optind++];
    if (invocation->operand_count < command->least || invocation->operand_count > command->most)
        return cli_usage(invocation, "expected %s",
                         command->most ? command->operands : "only options; a config follows -c");
    return -1;
}

static int run(const struct command *command, int argc, char **argv) {
    struct invocation invocation = {
        .command = command->name,
        .config_path = "tierce.yaml",
        .operands = calloc((size_t)argc, sizeof(const char *)),
        .flags = calloc((size_t)argc, sizeof(struct argument)),
    };
    struct config *config = NULL;
    int code = invocation.operands && invocation.flags
                   ? read_arguments(&invocation, command, argc, argv)
                   : cli_fail(&invocation, "%s", tierce_result_text(TIERCE_ENOMEM));
    if (code < 0 && command->needs_config && config_load(&config, invocation.config_path))
        code = cli_fail(&invocation, "%s", tierce_error());
    invocation.config = config;
    if (code < 0)
        code = command->run(&invocation);
    if (fflush(stdout) || ferror(stdout))
        code = errno == EPIPE ? EXIT_FAILED
                              : cli_fail(&invocation, "cannot write: %s", strerror(errno));
    config_free(config);
    free(invocation.operands);
    free(invocation.flags);
    return code;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run ? run(&commands[i], argc - 1, argv + 1)
                                   : commands[i].run_alone(argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        puts("tierce " TIERCE_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_overview(stdout);
        return EXIT_DONE;
    }
    fprintf(stderr, "tierce: unknown command %s\n\n", name);
    print_overview(stderr);
    return EXIT_USAGE;
}
