#include "cmd/group.h"

#include "cmd/options.h"
#include "cmd/status.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/cluster/join.h"

enum {
    RANKS = KEYS_GROUP,
    RANK,
    RENDEZVOUS,
    HOSTS,
    TUNED,
};

static const struct argp_option option_list[] = {
    {NULL, 0, NULL, 0, "Ranks (by default those of srun, mpirun or torchrun):", 4},
    {"ranks", RANKS, "N", 0, "start N ranks, on this machine or over --hosts", 0},
    {"hosts", HOSTS, "LIST|@FILE", 0, "with --ssh: a rank on each host, such as node[1-4]", 0},
    {"rank", RANK, "R", 0, "be rank R of --ranks, which are each started by hand", 0},
    {"rendezvous", RENDEZVOUS, "HOST:PORT", 0, "where rank 0 waits for the others", 0},
    {NULL, 0, NULL, 0, "Connection:", 5},
    {"tuned", TUNED, NULL, 0, "use faster settings than UCX's defaults", 0},
    {0},
};

static void finish(struct group_options *options, struct error *err)
{
    if (options->end.ssh.enabled != (options->hosts != NULL))
        error_set(err, ERROR_USAGE, "--ssh and --hosts go together");
    if (options->hosts != NULL && (options->has_rank || options->rendezvous.host[0] != '\0'))
        error_set(err, ERROR_USAGE, "ranks that --ssh starts take no --rank or --rendezvous");
    if (options->rendezvous.port == 0)
        options->rendezvous.port = DEFAULT_RENDEZVOUS_PORT;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct group_arguments *arguments = state->input;
    struct group_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->end.ssh;
        state->child_inputs[1] = &options->end;
        state->child_inputs[2] = &arguments->output;
        break;
    case RANKS:
        units_parse_count(arg, 1, MAX_RANKS, &options->ranks, &err);
        break;
    case RANK:
        options->has_rank = true;
        units_parse_count(arg, 0, MAX_RANKS - 1, &options->rank, &err);
        break;
    case RENDEZVOUS:
        address_parse(&options->rendezvous, arg, &err);
        break;
    case HOSTS:
        options->hosts = arg;
        break;
    case TUNED:
        options->end.tuned = true;
        break;
    case ARGP_KEY_ARG:
        error_set(&err, ERROR_USAGE, "'%s' is one argument too many; hosts go after --ssh --hosts",
                  arg);
        break;
    case ARGP_KEY_END:
        finish(options, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static const struct argp_child children[] = {
    {&options_ssh, 0, NULL, 4},
    {&options_path, 0, NULL, 5},
    {&options_output, 0, "Output:", 6},
    {0},
};

const struct argp options_group = {.options = option_list, .parser = parse, .children = children};

static void lead(struct group_arguments *arguments, const struct rank_layout *layout,
                 const struct group_command *command, const void *options, struct error *err)
{
    struct coordinator coordinator;
    struct report *report = &arguments->output.report;
    if (command->prepare(options, &arguments->options.end, layout->ranks, report, err) != 0)
        return;
    if (group_open(&coordinator, &arguments->options, layout, command->needs_all, report, err) == 0)
        command->run(options, &coordinator, err);
    signals_check(err);
    group_close(&coordinator, err);
}

int group_finish(struct group_arguments *arguments, const struct group_command *command,
                 const void *options)
{
    struct rank_layout layout;
    struct error err = {0};
    rank_layout_open(&layout, &arguments->options, command->most_ranks, &err);
    if (layout.rank != 0) {
        signals_catch();
        if (err.kind == ERROR_NONE &&
            command->prepare(options, &arguments->options.end, layout.ranks, NULL, &err) == 0)
            join_run(&arguments->options, &layout, command->name, &err);
    } else if (output_begin(&arguments->output, command->name, &err) == 0 &&
               err.kind == ERROR_NONE) {
        lead(arguments, &layout, command, options, &err);
    }
    rank_layout_close(&layout);
    options_release(&arguments->options.end);
    return layout.rank != 0 ? status_of(&err) : output_end(&arguments->output, &err);
}
