#include <argp.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cmd/commands.h"
#include "cmd/startup.h"
#include "cmd/status.h"
#include "cmd/suggestions.h"
#include "lib/compiler.h"
#include "lib/ucx/inventory.h"
#include "src/base/json.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/cluster/runner.h"
#include "src/cluster/ssh.h"
#include "src/measure/runners.h"
#include "src/transfer/runners.h"

static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"bench", "measure latency and bandwidth, here or against a listener", cmd_bench},
    {"listen", "serve clients on other hosts", cmd_listen},
    {"info", "show transports, devices and causes of trouble", cmd_info},
    {"key", "print this user's key, for a host with another home", cmd_key},
    {"sync", "make a copy of a tree the same as the source, on one host or many", cmd_sync},
    {"send", "send files, trees or stdin, by tag matching", cmd_send},
    {"recv", "wait for one sender", cmd_recv},
    {"stream", "join stdin and stdout to the peer's, both ways at once", cmd_stream},
    {"am", "send active messages to a handler, and print the replies", cmd_am},
    {"put", "write to a listener's region or file", cmd_put},
    {"get", "read from a listener's region or file", cmd_get},
    {"compare", "find regressions: of two commands, two reports or a history", cmd_compare},
    {"report", "print saved reports as tables, plots, or for CI", cmd_report},
    {"coll", "measure collectives among ranks", cmd_coll},
    {"mesh", "measure the links between all ranks, and name the suspects", cmd_mesh},
    {"tune", "find the UCX settings that make a workload fastest", cmd_tune},
    {"cat", "talk to, or probe, another program that uses UCX", cmd_cat},
};

struct invocation {
    const struct command *command;
    int argc;
    char **argv;
};

static void print_version(FILE *out, struct argp_state *state)
{
    (void)state;
    fprintf(out, "ucxtool %s (UCX %s)\n", UCXTOOL_VERSION, inventory_ucx_version());
}

static char *list_commands(int key, const char *text, void *input)
{
    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return text == NULL ? NULL : strdup(text);
    char list[2048] = "Commands:\n";
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        text_append(list, sizeof(list), "  %-8s %s\n", commands[i].name, commands[i].summary);
    text_append(list, sizeof(list), "\n%s", text);
    return strdup(list);
}

static void refuse_command(const struct argp_state *state, const char *typed)
{
    const char *advice = suggestions_find("", typed);
    struct closest closest = {.typed = typed};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        closest_consider(&closest, commands[i].name);
    if (advice == NULL && closest.best != NULL)
        argp_error(state, "'%s' is not a command; did you mean '%s'?", typed, closest.best);
    else
        argp_error(state, "'%s' is not a command; %s", typed,
                   advice != NULL ? advice
                                  : "'ucxtool --help' lists the commands; 'ucxtool bench HOST' "
                                    "measures a link, and 'ucxtool sync' copies files");
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcasecmp(arg, commands[i].name) != 0)
            continue;
        *(struct invocation *)state->input = (struct invocation){
            &commands[i], state->argc - state->next + 1, state->argv + state->next - 1};
        state->next = state->argc;
        return 0;
    }
    refuse_command(state, arg);
    return EINVAL;
}

/* Turns "-h" and "help [COMMAND]" into --help. Returns the new count of arguments. */
static int take_help(int argc, char **argv)
{
    static char help[] = "--help";
    if (argc < 2 || (strcmp(argv[1], "-h") != 0 && strcmp(argv[1], "help") != 0))
        return argc;
    argv[1] = argc > 2 ? argv[2] : help;
    argv[2] = argc > 2 ? help : NULL;
    return MIN(argc, 3);
}

static bool is_option_of_command(const char *word)
{
    return word[0] == '-' && (suggestions_find("", word) != NULL ||
                              (isalpha((unsigned char)word[1]) && strchr("hV", word[1]) == NULL));
}

static void start_runner(struct runner *runner)
{
    if (runner->shm->job.role == ROLE_NONE)
        p2p_runner_start(runner);
    else if (runner->shm->job.role == ROLE_CAT)
        cat_runner_start(runner);
    else
        transfer_runner_start(runner);
}

int main(int argc, char **argv)
{
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "COMMAND [ARGUMENT...]",
        .doc = "Measure links and move data over UCX.\v"
               "Run 'ucxtool COMMAND --help' for a command's options, or see "
               "ucxtool(1).\n" EQUIVALENTS_PAGE ".",
        .help_filter = list_commands,
    };
    startup_finish();
    json_init();
    if (argc == 2 && strcmp(argv[1], RUNNER_COMMAND) == 0)
        return runner_main(start_runner);
    if (argc == 2 && strcmp(argv[1], SSH_PEER_COMMAND) == 0)
        return cmd_peer();

    if (argc > 1 && is_option_of_command(argv[1])) {
        const char *advice = suggestions_find("", argv[1]);
        say("a command must come before '%s'; %s", argv[1],
            advice != NULL ? advice : EQUIVALENTS_PAGE);
        return STATUS_USAGE;
    }

    struct invocation invocation = {0};
    argp_program_version_hook = print_version;
    argp_err_exit_status = STATUS_USAGE;
    log_begin_cleaning();
    argp_parse(&argp, take_help(argc, argv), argv, ARGP_IN_ORDER, NULL, &invocation);
    log_end_cleaning();
    if (invocation.command == NULL)
        return STATUS_USAGE;

    static char name[32];
    snprintf(name, sizeof(name), "ucxtool %s", invocation.command->name);
    invocation.argv[0] = name;
    return invocation.command->run(invocation.argc, invocation.argv);
}
