/* The command line of `tierce drill`, and its output. */
#include "drill/drill.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "drill/figures.h"
#include "drill/node.h"
#include "drill/show.h"
#include "drill/supervise.h"

enum { EXIT_USAGE = 2, MOST_SETTINGS = 16 };

static const struct drill *const drills[] = {&penetration_drill,   &breakdown_drill,
                                             &avalanche_drill,     &slow_redis_drill,
                                             &slow_database_drill, &neighbours_drill};

struct request {
    const char *drill, *act; /* NULL: all */
    int percent;
    bool json, quick, no_plain, help;
    struct {
        const char *name, *text;
    } settings[MOST_SETTINGS];
    size_t setting_count;
};

static void print_help(void) {
    puts("usage: tierce drill [DRILL[/ACT]] [OPTION]...\n"
         "Sends the same traffic through a plain cache-aside client and through Tierce,\n"
         "on servers that it starts, and compares them. Without a name, runs every drill.\n");
    for (size_t i = 0; i < COUNT_OF(drills); i++) {
        printf("  %-18s%s\n", drills[i]->name, drills[i]->summary);
        for (const struct act *act = drills[i]->acts; drills[i]->acts[1].name && act->name; act++)
            printf("%s%s%s", act == drills[i]->acts ? "                    acts: " : "", act->name,
                   act[1].name ? ", " : "\n");
    }
    puts("\n  --quick           only a drill's first act\n"
         "  --full            the full size: --size 100\n"
         "  --size PERCENT    1 to 100 percent of it; the default is 10\n"
         "  --set NAME=VALUE  change one of Tierce's options, as in --set max_loads=4\n"
         "  --no-plain        leave out the plain client\n"
         "  --json            print one JSON document");
}

static bool write_plan(struct plan *plan, const struct request *request, const struct act *act) {
    *plan = (struct plan){.percent = request->percent,
                          .quick = request->quick,
                          .row_padding = 60,
                          .cache = TIERCE_INIT(tierce_options),
                          .origin = TIERCE_INIT(tierce_origin_options),
                          .space = TIERCE_INIT(tierce_space_options)};
    act->write(plan);
    for (size_t i = 0; i < request->setting_count; i++)
        if (plan_set(plan, request->settings[i].name, request->settings[i].text) != TIERCE_OK)
            return false;
    return true;
}

static void introduce(const struct drill *drill, const struct act *act, const struct plan *plan) {
    char text[1024];
    if (drill->acts[1].name)
        snprintf(text, sizeof text, "Drill %s/%s: %s", drill->name, act->name, drill->summary);
    else
        snprintf(text, sizeof text, "Drill %s: %s", drill->name, drill->summary);
    show_heading(text);
    show_paragraph(plan->story);
    printf("\n  Traffic      %s reads, %s a second, on %d nodes of %d threads\n",
           show_count((uint64_t)plan->reads).text, show_count((uint64_t)plan->rate).text, NODES,
           THREADS);
    printf("  Database     %d ms a query; refuses more than %d at once\n", (int)plan->query_ms,
           DATABASE_CONNECTIONS);
    if (!plan->tierce_only)
        printf("  Cache-aside  %d Redis connections a node, timeouts of %d ms\n", PLAIN_POOL,
               PLAIN_TIMEOUT_MS);
    printf("  Tierce       its defaults%s%s%s\n", plan->filter ? " and a key filter" : "",
           *plan->settings ? ", but " : "", plan->settings);
    fflush(stdout);
}

static bool play_act(const struct request *request, const struct drill *drill,
                     const struct act *act, const char *folder, json_t *results) {
    struct plan plan;
    if (!write_plan(&plan, request, act))
        return false;
    if (!request->json)
        introduce(drill, act, &plan);
    json_t *result = json_pack("{ss ss ss ss sI sI}", "drill", drill->name, "act", act->name,
                               "story", plan.story, "settings", plan.settings, "reads_a_second",
                               (json_int_t)plan.rate, "query_ms", (json_int_t)plan.query_ms);
    if (json_array_append_new(results, result))
        return !tierce__out_of_memory();
    const struct client *clients[] = {&plain_client, &tierce_client};
    for (size_t i = plan.tierce_only || request->no_plain; i < COUNT_OF(clients); i++) {
        json_t *figures = json_object();
        if (json_object_set_new(result, clients[i]->name, figures))
            return !tierce__out_of_memory();
        if (!stage_play(&plan, clients[i], folder, figures))
            return false;
    }
    const json_t *tierce_figures = json_object_get(result, tierce_client.name);
    if (!request->json)
        figures_print(json_object_get(result, plain_client.name), tierce_figures);
    return !json_integer_value(json_object_get(tierce_figures, "wrong")) ||
           !tierce__fail(TIERCE_ELOAD, "Tierce gave wrong answers in %s", act->name);
}

static bool is_chosen(const struct request *request, const struct drill *drill,
                      const struct act *act) {
    if (request->drill && strcmp(request->drill, drill->name) != 0)
        return false;
    return request->act ? strcmp(request->act, act->name) == 0
                        : !request->quick || act == drill->acts;
}

static int play(const char *folder, void *user) {
    const struct request *request = user;
    json_t *results = json_array();
    bool done = true;
    for (size_t i = 0; i < COUNT_OF(drills); i++)
        for (const struct act *act = drills[i]->acts; done && act->name; act++)
            done = !is_chosen(request, drills[i], act) ||
                   play_act(request, drills[i], act, folder, results);
    if (request->json)
        json_dumpf(results, stdout, JSON_INDENT(2));
    putchar('\n');
    fflush(stdout);
    json_decref(results);
    if (!done)
        fprintf(stderr, "tierce drill: %s\n", tierce_error());
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int add_setting(struct request *request, char *text) {
    const char *name = strsep(&text, "=");
    if (!text)
        return tierce__fail(TIERCE_EINVAL, "--set takes NAME=VALUE");
    if (request->setting_count == MOST_SETTINGS)
        return tierce__fail(TIERCE_EINVAL, "--set may be given %d times", MOST_SETTINGS);
    request->settings[request->setting_count].name = name;
    request->settings[request->setting_count++].text = text;
    return TIERCE_OK;
}

static int take_option(struct request *request, int option, const char *given) {
    if (option == 's')
        return add_setting(request, optarg);
    if (option == 'p') {
        char *end;
        long percent = strtol(optarg, &end, 10);
        if (percent < 1 || percent > 100 || (*end && strcmp(end, "%") != 0))
            return tierce__fail(TIERCE_EINVAL, "--size takes a percentage from 1 to 100");
        request->percent = (int)percent;
    }
    if (option == '?' || option == ':')
        return tierce__fail(TIERCE_EINVAL, "option %s %s", tierce__quote(given, strlen(given)).text,
                            option == '?' ? "is unknown" : "needs a value");
    if (option == 'f')
        request->percent = 100;
    request->quick |= option == 'q';
    request->no_plain |= option == 'n';
    request->json |= option == 'j';
    request->help |= option == 'h';
    return TIERCE_OK;
}

/* Checks the names and settings before anything starts. */
static int check(const struct request *request) {
    for (size_t i = 0; i < COUNT_OF(drills); i++) {
        for (const struct act *act = drills[i]->acts; act->name; act++) {
            struct plan plan;
            if (is_chosen(request, drills[i], act))
                return write_plan(&plan, request, act) ? TIERCE_OK : TIERCE_EINVAL;
        }
    }
    return tierce__fail(TIERCE_EINVAL, "there is no drill %s%s%s", request->drill,
                        request->act ? "/" : "", request->act ? request->act : "");
}

/* Every command takes -c FILE. A drill reads no configuration. */
static int parse(struct request *request, int argc, char **argv) {
    static const struct option options[] = {{"set", required_argument, NULL, 's'},
                                            {"size", required_argument, NULL, 'p'},
                                            {"config", required_argument, NULL, 'c'},
                                            {"full", no_argument, NULL, 'f'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"no-plain", no_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;)
        if (take_option(request, option, argv[optind - 1]) != TIERCE_OK)
            return TIERCE_EINVAL;
    if (argc - optind > 1)
        return tierce__fail(TIERCE_EINVAL, "name one drill, or none for all");
    char *name = argv[optind];
    request->drill = strsep(&name, "/");
    request->act = name;
    return check(request);
}

int drill_main(int argc, char **argv) {
    struct request request = {.percent = 10};
    if (parse(&request, argc, argv) != TIERCE_OK) {
        fprintf(stderr, "tierce drill: %s; see tierce drill --help\n", tierce_error());
        return EXIT_USAGE;
    }
    if (!request.help)
        return supervise("tierce drill", play, &request);
    print_help();
    return EXIT_SUCCESS;
}
