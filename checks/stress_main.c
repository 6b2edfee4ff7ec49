/* The native half of `pyfence stress` and `pyfence litmus` as a program that needs no Python, for
 * emulators and sanitizers. Build it with all the C files under src.
 *
 *   stress_main [--seconds N] [--seed N] [--only TEXT] [--litmus | --sabotage]
 *
 * The seconds (2 by default) are shared among the workloads whose name contains TEXT. --litmus runs
 * the litmus tests instead. --sabotage damages rings, and passes if each damage is reported.
 * Exits with 0 if all is well, 1 on a failure, and 2 on bad usage.
 */
#include <stdlib.h>

#include "../src/info.h"
#include "../src/selftest/litmus.h"
#include "../src/selftest/rings.h"
#include "../src/selftest/text.h"
#include "../src/status.h"

#define SECOND INT64_C(1000000000)

/* Leaves the failure in `why`, or an empty string. */
static void run_workload(unsigned index, const pyfence_stress_options *options, char *why)
{
    pyfence_stress *stress = pyfence_stress_start(index, options);
    pyfence_stress_report report = {0, 0, "the system refused a thread"};

    while (stress && pyfence_stress_poll(stress, &report)) {
    }
    why[0] = 0;
    pyfence_text_add(why, "%s", report.failure ? report.failure : "");
    printf("%-24s %12llu %-9s %14llu bytes  %s\n", pyfence_stress_name(index),
           (pyfence_llu)report.count, pyfence_stress_unit(index), (pyfence_llu)report.nbytes,
           why[0] ? why : "ok");
    fflush(stdout);
    if (stress)
        pyfence_stress_close(stress);
}

static int run_stress(pyfence_stress_options options, const char *only)
{
    char why[PYFENCE_STRESS_TEXT] = "";
    unsigned chosen = 0;

    for (unsigned i = 0; pyfence_stress_name(i); i++)
        chosen += strstr(pyfence_stress_name(i), only) != NULL;
    if (chosen == 0) {
        fprintf(stderr, "no workload has \"%s\" in its name\n", only);
        return 2;
    }
    options.duration_ns /= chosen;
    for (unsigned i = 0; pyfence_stress_name(i) && !why[0]; i++)
        if (strstr(pyfence_stress_name(i), only))
            run_workload(i, &options, why);
    return why[0] != 0;
}

static int run_sabotage(pyfence_stress_options options)
{
    char why[PYFENCE_STRESS_TEXT];
    const char *name;

    options.duration_ns = 20 * SECOND; /* a run ends at its first failure */
    for (options.sabotage = 1; (name = pyfence_rings_damage_name(options.sabotage)) != NULL;
         options.sabotage++) {
        int stall = !strcmp(name, "stall");

        options.patience_ns = stall ? SECOND / 2 : 10 * SECOND;
        printf("\nsabotage: %s\n", name);
        run_workload(0, &options, why);
        if (!why[0] || stall != !strncmp(why, "hang", 4))
            return 1;
    }
    return 0;
}

static int run_litmus(int64_t duration_ns)
{
    unsigned shapes = 0, fences = 0;
    int failed = 0;

    while (pyfence_litmus_shape(shapes))
        shapes++;
    while (pyfence_litmus_fence(fences))
        fences++;
    for (unsigned i = 0; i < shapes * fences; i++) {
        unsigned shape = i / fences, fence = i % fences;
        pyfence_litmus_counts counts = {0, 0, {0}};
        int status = pyfence_litmus_run(shape, fence, duration_ns / (shapes * fences), &counts);
        uint64_t reordered = counts.outcomes[pyfence_litmus_reordered(shape)];
        int broken = reordered > 0 && pyfence_litmus_forbids(shape, fence);

        printf("%s %-16s %9llu reordered in %9llu runs  %s\n", pyfence_litmus_shape(shape),
               pyfence_litmus_fence(fence), (pyfence_llu)reordered, (pyfence_llu)counts.runs,
               status != PYFENCE_OK                        ? pyfence_status_text(status)
               : broken                                    ? "FORBIDDEN"
               : counts.overlapped < PYFENCE_LITMUS_ENOUGH ? "the threads did not overlap"
                                                           : "ok");
        failed |= broken || status != PYFENCE_OK;
    }
    return failed;
}

int main(int argc, char **argv)
{
    pyfence_stress_options options = {1, 0, 10 * SECOND, 0};
    const char *mode = "", *only = "";
    double seconds = 2;
    int result;

    for (int i = 1; i < argc; i++) {
        char *rest = NULL;

        if (!strcmp(argv[i], "--litmus") || !strcmp(argv[i], "--sabotage"))
            mode = argv[i];
        else if (!strcmp(argv[i], "--only") && i + 1 < argc)
            only = argv[++i];
        else if (!strcmp(argv[i], "--seconds") && i + 1 < argc)
            seconds = strtod(argv[++i], &rest);
        else if (!strcmp(argv[i], "--seed") && i + 1 < argc)
            options.seed = strtoull(argv[++i], &rest, 10);
        else
            seconds = 0;
        if ((rest && *rest) || !(seconds > 0 && seconds < 1e9)) {
            fprintf(stderr, "usage: stress_main [--seconds N] [--seed N] [--only TEXT] "
                            "[--litmus | --sabotage]\n");
            return 2;
        }
    }
    options.duration_ns = (int64_t)(seconds * 1e9);
    printf("%s, %s, seed %llu\n", pyfence_info_architecture(), pyfence_info_compiler(),
           (pyfence_llu)options.seed);
    result = !strcmp(mode, "--litmus")     ? run_litmus(options.duration_ns)
             : !strcmp(mode, "--sabotage") ? run_sabotage(options)
                                           : run_stress(options, only);
    puts(result ? "FAILED" : "passed");
    return result;
}
