/*
 * usage: SCENARIO=TEXT simulated-ucxtool COMMAND [ARGUMENT...]
 *
 *   SEED             of the noise (default: 1)
 *   SEEDS            runs the command that many times, with one seed after another, and prints
 *                    each status on stderr
 *   SIMULATION_LOG   a file that gets a line for each coordinator and supervisor that ends: its
 *                    role, its machine, its status, and the time in seconds
 */
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/startup.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "tests/simulation/simulation.h"

int main(int argc, char **argv);
REPLACE(main);
pid_t real_waitpid(pid_t pid, int *wait_status, int options) __asm__("__real_waitpid");
const char *sanitizer_options(void) __asm__("__asan_default_options");

#define DEFAULT_LIMIT_NS (3600 * NS_PER_S)

enum {
    SIMULATION_FAILED = 99
};

/* A task that is killed frees nothing. */
const char *sanitizer_options(void)
{
    return "detect_leaks=0";
}

void simulation_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    dprintf(STDERR_FILENO, "simulation, at %.3f s: ", (double)virtual_now / NS_PER_S);
    vdprintf(STDERR_FILENO, format, args);
    dprintf(STDERR_FILENO, "\n");
    va_end(args);
    _exit(SIMULATION_FAILED);
}

/* No UCX is started here, so there is nothing to prepare. */
void startup_finish(void)
{
}

int simulation_run_ucxtool(int argc, char **argv)
{
    return real_main(argc, argv);
}

static int run_first(void *argv)
{
    int argc = 0;
    while (((char **)argv)[argc] != NULL)
        argc++;
    const int status = real_main(argc, argv);
    return signals_asked_to_stop() ? -SIGTERM : status;
}

static int strike(void *argument)
{
    const struct rule *rule = *(const struct rule **)argument;
    while (virtual_now < rule->start)
        task_wait(rule->start);
    if (rule->effect == EFFECT_INTERRUPT && !task_with_pid(FIRST_PID)->has_ended) {
        raise(SIGTERM);
        task_wake(task_with_pid(FIRST_PID), virtual_now);
    }
    for (pid_t pid = FIRST_PID; rule->effect == EFFECT_KILL && task_with_pid(pid) != NULL; pid++)
        if (rule_names_task(rule, task_with_pid(pid)))
            task_kill(task_with_pid(pid));
    return 0;
}

static void start_strikes(enum effect effect)
{
    for (const struct rule *rule = scenario_rules(effect); rule != NULL; rule = rule->next) {
        const struct rule **argument = xmalloc(sizeof(const struct rule *));
        *argument = rule;
        task_start(NULL, TASK_SCENARIO, NULL, strike, argument);
    }
}

static int simulate(uint64_t seed, char **argv)
{
    struct machine *head = machine_named("head");
    const struct task *first = task_start(NULL, TASK_COORDINATOR, head, run_first, argv);
    random_seed = seed * UINT64_C(0x9e3779b97f4a7c15);
    start_strikes(EFFECT_KILL);
    start_strikes(EFFECT_INTERRUPT);
    scheduler_run(
        (int64_t)scenario_value(EFFECT_LIMIT, &(struct site){.from = head}, DEFAULT_LIMIT_NS));
    scenario_check_triggers();
    stdout = first->out;
    stderr = first->errors;
    if (!first->has_ended)
        return 128 + SIGSTOP;
    return WIFSIGNALED(first->wait_status) ? 128 + WTERMSIG(first->wait_status)
                                           : WEXITSTATUS(first->wait_status);
}

int simulated_main(int argc, char **argv)
{
    (void)argc;
    const char *given = getenv("SEED");
    const uint64_t seed = given == NULL ? 1 : strtoull(given, NULL, 10);
    const uint64_t seeds = strtoull(or_empty(getenv("SEEDS")), NULL, 10);
    json_init();
    /* A supervisor refuses to run with a terminal as its input. */
    if (freopen("/dev/null", "r", stdin) == NULL)
        simulation_fail("cannot open /dev/null");
    scenario_parse(xstrdup(or_empty(getenv("SCENARIO"))));
    if (seeds == 0)
        return simulate(seed, argv);
    for (uint64_t each = seed; each < seed + seeds; each++) {
        int status = 0;
        const pid_t pid = fork();
        if (pid == 0)
            return simulate(each, argv);
        if (pid < 0 || real_waitpid(pid, &status, 0) != pid || !WIFEXITED(status) ||
            WEXITSTATUS(status) == SIMULATION_FAILED)
            simulation_fail("the run with the seed %llu has failed", (unsigned long long)each);
        dprintf(STDERR_FILENO, "status %d\n", WEXITSTATUS(status));
    }
    return 0;
}
