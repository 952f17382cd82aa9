#include <getopt.h>
#include <inttypes.h>

#include "world.h"

static int usage(void) {
    fputs("usage: tierce-sim [--seeds COUNT] [--from SEED] [--alone] [--follow] [--sabotage NAME]\n"
          "       tierce-sim --seed SEED [--history] [--alone] [--follow] [--sabotage NAME]\n"
          "The first form lists the seeds that fail. The second replays one with its trace,\n"
          "or with its history as tierce-oracle reads it. --changes adds contests of\n"
          "add, increment and the like to either.\n",
          stderr);
    return 2;
}

static int run_many(uint64_t from, uint64_t count, const struct seed_options *options) {
    struct outcome_of_seed sum = {0};
    size_t failed = 0;
    int64_t began = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    for (uint64_t seed = from; seed < from + count; seed++) {
        struct outcome_of_seed one = run_seed(seed, options);
        if (one.judgement.violations)
            printf("seed %" PRIu64 " breaks %s\n", seed, one.judgement.first);
        failed += one.judgement.violations != 0;
        sum.operations += one.operations;
        sum.faults += one.faults;
        sum.duration += one.duration;
        sum.judgement.answers += one.judgement.answers + one.judgement.ordered_changes;
    }
    printf("seeds=%" PRIu64 " failed=%zu operations=%zu answers=%zu faults=%zu "
           "virtual_seconds=%" PRId64 " cpu_ms=%" PRId64 "\n",
           count, failed, sum.operations, sum.judgement.answers, sum.faults, sum.duration / SECOND,
           (clock_read(CLOCK_PROCESS_CPUTIME_ID) - began) / MILLISECOND);
    return failed != 0;
}

int main(int count, char **arguments) {
    static const struct option known[] = {{"seeds", required_argument, NULL, 'n'},
                                          {"from", required_argument, NULL, 'f'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"history", no_argument, NULL, 'h'},
                                          {"sabotage", required_argument, NULL, 'w'},
                                          {"alone", no_argument, NULL, 'a'},
                                          {"follow", no_argument, NULL, 'o'},
                                          {"changes", no_argument, NULL, 'c'},
                                          {0}};
    uint64_t from = 1, seeds = 2000;
    bool replays = false, shows_history = false, alone = false, follows = false;
    const char *sabotage = NULL;
    bool changes = false;
    for (int option; (option = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        replays |= option == 's';
        if (option == 'h')
            shows_history = true;
        else if (option == 'a')
            alone = true;
        else if (option == 'o')
            follows = true;
        else if (option == 'w')
            sabotage = optarg;
        else if (option == 'c')
            changes = true;
        else if (option == '?' ||
                 !bytes_to_number(bytes_of(optarg), option == 'n' ? &seeds : &from))
            return usage();
    }
    if (optind < count || (sabotage && !sabotage_named(sabotage)))
        return usage();
    setvbuf(stdout, NULL, _IOLBF, 0); /* so that a crash keeps the end of its trace */
    struct seed_options options = {.alone = alone,
                                   .follows = follows,
                                   .changes = changes,
                                   .interpreter = sabotage_begin(sabotage)};
    if (replays) {
        *(shows_history ? &options.history : &options.trace) = stdout;
        options.report = shows_history ? stderr : stdout;
    }
    int status = replays ? run_seed(from, &options).judgement.violations != 0
                         : run_many(from, seeds, &options);
    interpreter_free(options.interpreter);
    return status;
}
