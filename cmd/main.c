#include <argp.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "cmd/help.h"
#include "cmd/startup.h"
#include "src/base/alloc.h"
#include "src/base/json.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cluster/runner.h"
#include "src/cluster/ssh.h"
#include "src/measure/bench.h"
#include "src/transfer/stripe.h"

struct invocation {
    const struct subcommand *command;
    int argc;
    char **argv;
};

static void print_version(FILE *out, struct argp_state *state)
{
    (void)state;
    help_print_version(out);
}

static char *list_commands(int key, const char *text, void *input)
{
    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return text == NULL ? NULL : xstrdup(text);
    char list[2048] = "Commands:\n";
    for (size_t i = 0; commands[i] != NULL; i++)
        text_append(list, sizeof(list), "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    return xasprintf("%s\n%s", list, text);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct error err = {0};
    if (key == ARGP_KEY_NO_ARGS)
        argp_state_help(state, stderr, ARGP_HELP_SHORT_USAGE | ARGP_HELP_DOC | ARGP_HELP_EXIT_ERR);
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    for (size_t i = 0; commands[i] != NULL; i++) {
        if (strcasecmp(arg, commands[i]->name) != 0)
            continue;
        *(struct invocation *)state->input = (struct invocation){
            commands[i], state->argc - state->next + 1, state->argv + state->next - 1};
        state->next = state->argc;
        return 0;
    }
    help_refuse_command(arg, &err);
    argp_error(state, "%s", err.message);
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
    return word[0] == '-' && (help_advice_for(word) != NULL ||
                              (isalpha((unsigned char)word[1]) && strchr("hV", word[1]) == NULL));
}

static void start_runner(struct runner *runner)
{
    if (runner->shm->job.role == ROLE_NONE)
        measure_runner_start(runner);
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
        const char *advice = help_advice_for(argv[1]);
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

    struct arguments *arguments =
        arguments_parse(invocation.command, invocation.argc, invocation.argv);
    const int status = arguments->command->run(arguments);
    arguments_free(arguments);
    return status;
}
