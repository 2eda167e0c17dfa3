/* The commands that measure: bench, info, coll and mesh. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cmd/options.h"
#include "src/base/file.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/gpus.h"
#include "src/cluster/group.h"
#include "src/cluster/negotiate.h"
#include "src/host/settings.h"
#include "src/measure/bench.h"

void check_workload(struct arguments *arguments, struct error *err)
{
    if (err->kind == ERROR_NONE)
        plan_finish(&arguments->plan, err);
    if (arguments->plan.threads > 1 && arguments->plan.pairs > 1 &&
        (arguments->session.cpus[SIDE_LOCAL] != NULL || arguments->session.cpus[SIDE_PEER] != NULL))
        error_set(err, ERROR_USAGE,
                  "with --pairs, --cpu and --peer-cpu give each process one CPU, which its "
                  "--threads would share; use taskset");
}

static void check_bench(struct arguments *arguments, struct error *err)
{
    arguments->session.peer = PEER_LOCAL;
    arguments->plan.shows_progress = !arguments->output.quiet;
    check_client(arguments, arguments->operand_count, err);
    check_workload(arguments, err);
    if (arguments->session.expected.rails != 0 && arguments->plan.test_count == 1 &&
        arguments->plan.tests[0] == TEST_LAT && arguments->plan.batch_count == 0)
        error_set(err, ERROR_USAGE, "--expect-rails needs a bandwidth test; add -t bw");
}

static int run_bench(struct arguments *arguments)
{
    struct output *output = &arguments->output;
    struct error err = {0};
    if (output_begin(output, "bench", &err) == 0)
        bench_run(&arguments->plan, &arguments->session, &output->report, &err);
    return output_end(output, &err);
}

const struct subcommand command_bench = {
    .name = "bench",
    .bit = FOR_BENCH,
    .summary = "measure latency and bandwidth, here or against a listener",
    .operands = "[HOST]",
    .description = "Measure latency and bandwidth to 'ucxtool listen' on HOST, or to a peer that "
                   "is started on this machine.",
    .examples = "  ucxtool bench node2                    # against 'ucxtool listen' there\n"
                "  ucxtool bench --ssh node2 -t bw -s 1M  # bandwidth, with no listener\n"
                "  ucxtool bench node2 --duration 10s     # for a set time, as iperf3 does\n",
    .check = check_bench,
    .run = run_bench,
};

static void check_info(struct arguments *arguments, struct error *err)
{
    arguments->session.peer = PEER_NONE;
    arguments->session.lists_gpus = true;
    check_client(arguments, arguments->operand_count, err);
    if (arguments->output.format == &format_csv)
        error_set(err, ERROR_USAGE,
                  "--format: info has no rows to print as csv; choose text or json");
}

static int run_info(struct arguments *arguments)
{
    struct error err = {0};
    if (output_begin(&arguments->output, "info", &err) == 0)
        info_run(&arguments->session, &arguments->output.report, &err);
    return output_end(&arguments->output, &err);
}

const struct subcommand command_info = {
    .name = "info",
    .bit = FOR_INFO,
    .summary = "show transports, devices and causes of trouble",
    .operands = "[HOST]",
    .description =
        "Show versions, transports, devices, GPUs, memory types and causes of trouble. With HOST, "
        "show them for its listener too, and the paths that UCX chooses to it.",
    .examples = "  ucxtool info              # this machine\n"
                "  ucxtool info --ssh node2  # and the path to node2\n",
    .check = check_info,
    .run = run_info,
};

/* What coll and mesh share: where their ranks come from, and how a run of them ends. */
struct group_command {
    uint32_t most_ranks;
    bool needs_all;
    /* It is called before any rank is started or waited for. Only rank 0 has a report. */
    int (*prepare)(const struct arguments *arguments, uint32_t ranks, struct report *report,
                   struct error *err);
    int (*lead)(const struct arguments *arguments, struct coordinator *coordinator,
                struct error *err);
};

/* To nccl-tests, -e takes the largest size. */
static bool has_size_for_ssh(void)
{
    uint64_t size = 0;
    struct error no_size = {0};
    return units_parse_size(or_empty(getenv("UCXTOOL_SSH")), &size, &no_size) == 0;
}

/* As srun does, this gives the ranks the UCX settings of this environment. --peer-env overrides. */
static void pass_on_settings(struct ssh_options *ssh, struct error *err)
{
    const struct ssh_options given = *ssh;
    ssh->environment[0] = '\0';
    for (char *const *variable = environ; *variable != NULL; variable++) {
        const size_t length = strspn(*variable, SETTING_NAME_CHARACTERS);
        if (!text_starts(*variable, "UCX_") || (*variable)[length] != '=')
            continue;
        char *name = xasprintf("%.*s", (int)length, *variable);
        ssh_add_variable(ssh, name, *variable + length + 1);
        free(name);
    }
    text_append(ssh->environment, sizeof(ssh->environment), "%s", given.environment);
    if (strlen(ssh->environment) + 1 == sizeof(ssh->environment))
        error_set(err, ERROR_USAGE, "the UCX_ variables are too long to pass on to the ranks");
}

static void check_group(struct arguments *arguments, struct error *err)
{
    struct group_options *group = &arguments->group;
    struct ssh_options *ssh = &arguments->session.ssh;
    if (arguments->operand_count > 0)
        error_set(
            err, ERROR_USAGE,
            "'%s' is one argument too many; give the hosts as one list, as in --hosts node1,node2",
            arguments->operands[0]);
    if (ssh->enabled && has_size_for_ssh())
        error_set(err, ERROR_USAGE,
                  "-e gives the command for ssh; give the sizes to -s, as in -s 8:1M:2");
    if (ssh->enabled && group->hosts == NULL)
        error_set(err, ERROR_USAGE, "--ssh and -e need --hosts");
    if (group->hosts != NULL && (group->has_rank || group->rendezvous.host[0] != '\0'))
        error_set(err, ERROR_USAGE, "ranks that --hosts starts take no --rank or --rendezvous");
    ssh->enabled = group->hosts != NULL;
    check_ssh(ssh, "--hosts", err);
    if (ssh->enabled)
        pass_on_settings(ssh, err);
    if (group->rendezvous.port == 0)
        group->rendezvous.port = DEFAULT_RENDEZVOUS_PORT;
    arguments->plan.shows_progress = !arguments->output.quiet;
}

static int check_root(uint64_t root, uint32_t ranks, struct error *err)
{
    if (root < ranks)
        return 0;
    return fail(err, ERROR_USAGE, "--root is %" PRIu64 ", but the ranks are 0 to %u", root,
                ranks - 1);
}

static void lead_group(struct arguments *arguments, const struct group_command *command,
                       const struct rank_layout *layout, struct error *err)
{
    struct coordinator coordinator;
    struct report *report = &arguments->output.report;
    if (command->prepare(arguments, layout->ranks, report, err) != 0)
        return;
    if (group_open(&coordinator, &arguments->session, layout, command->needs_all, report, err) == 0)
        command->lead(arguments, &coordinator, err);
    signals_check(err);
    group_close(&coordinator, err);
}

/* Leads the ranks, or joins rank 0. Returns the exit status. */
static int run_group(struct arguments *arguments, const struct group_command *command)
{
    const char *name = arguments->command->name;
    struct rank_layout layout;
    struct error err = {0};
    if (arguments->group.is_one_per_gpu)
        gpus_count(arguments->session.memory[SIDE_LOCAL].type, arguments->session.timeout,
                   &arguments->group.ranks, &err);
    rank_layout_open(&layout, &arguments->group, command->most_ranks, &err);
    if (layout.rank != 0) {
        signals_catch();
        if (err.kind == ERROR_NONE && command->prepare(arguments, layout.ranks, NULL, &err) == 0)
            group_join(&arguments->session, &layout, name, &err);
    } else if (output_begin(&arguments->output, name, &err) == 0 && err.kind == ERROR_NONE) {
        lead_group(arguments, command, &layout, &err);
    }
    rank_layout_close(&layout);
    return layout.rank != 0 ? status_of(&err) : output_end(&arguments->output, &err);
}

/* The operands are the paths of --from. */
static void check_logs(struct arguments *arguments, struct error *err)
{
    const struct collective_options *coll = &arguments->coll;
    if (coll->names_calls || arguments->plan.sizes_given)
        error_set(err, ERROR_USAGE,
                  "--from takes the calls from the logs, so it cannot be given with --op, --sizes, "
                  "--dtype, --reduce, --root or --split");
    if (coll->is_dry_run &&
        (arguments->plan.limits.count > 0 || arguments->session.expected.direct ||
         arguments->session.expected.transport != NULL))
        error_set(err, ERROR_USAGE, "--dry-run measures nothing, so it can check no limit");
    if (coll->is_dry_run && coll->trace != NULL)
        error_set(err, ERROR_USAGE, "--dry-run measures nothing, so it can write no --trace");
    for (char *const *path = coll->logs; *path != NULL; path++)
        if (output_find_writer(&arguments->output, *path) != NULL ||
            (coll->trace != NULL && file_is_same(coll->trace, *path)))
            error_set(err, ERROR_USAGE, "%s is a log to read, and would be overwritten", *path);
    arguments->operand_count = 0;
}

static void check_coll(struct arguments *arguments, struct error *err)
{
    struct collective_options *coll = &arguments->coll;
    if (coll->logs != NULL)
        check_logs(arguments, err);
    else if (coll->is_dry_run)
        error_set(err, ERROR_USAGE, "--dry-run needs --from");
    check_group(arguments, err);
    if (coll->engine == NULL)
        coll->engine =
            memory_is_gpu(arguments->session.memory[SIDE_LOCAL]) ? &engine_nccl : &engine_ucx;
    if (coll->trace != NULL && job_names_stdout(coll->trace))
        error_set(err, ERROR_USAGE, "--trace needs a file of its own, apart from the report");
    /* coll has no options for these, but its limits and its report need them. */
    arguments->plan.pairs = 1;
    plan_set_modes(&arguments->plan, "tag", err);
    plan_set_tests(&arguments->plan, "lat,bw", err);
    if (err->kind == ERROR_NONE && coll->logs == NULL)
        plan_finish(&arguments->plan, err);
}

static int prepare_coll(const struct arguments *arguments, uint32_t ranks, struct report *report,
                        struct error *err)
{
    const struct collective_options *coll = &arguments->coll;
    const struct session_options *end = &arguments->session;
    if (report != NULL)
        plan_report(&arguments->plan, end, report);
    struct split split;
    if (collective_split(coll, ranks, &split, err) != 0 ||
        check_root(coll->root, split.size, err) != 0)
        return -1;
    if (report != NULL && coll->trace != NULL && file_check_writable(coll->trace, err) != 0)
        return -1;
    return engine_check(coll->engine, end->memory[SIDE_LOCAL], err);
}

static int lead_coll(const struct arguments *arguments, struct coordinator *coordinator,
                     struct error *err)
{
    return collective_run(&arguments->coll, &arguments->plan, coordinator, err);
}

static int run_coll(struct arguments *arguments)
{
    static const struct group_command coll = {TEAM_MAX_RANKS, true, prepare_coll, lead_coll};
    struct output *output = &arguments->output;
    struct error err = {0};
    if (!arguments->coll.is_dry_run)
        return run_group(arguments, &coll);
    if (output_begin(output, "coll", &err) == 0)
        collective_list_mix(&arguments->coll, &arguments->plan,
                            arguments->session.memory[SIDE_LOCAL], &output->report, &err);
    return output_end(output, &err);
}

const struct subcommand command_coll = {
    .name = "coll",
    .bit = FOR_COLL,
    .summary = "measure collectives among ranks",
    .description =
        "Measure collectives among ranks, and check every rank's result. Rank 0 prints the report.",
    .examples = "  ucxtool coll --ranks 4                  # on this machine\n"
                "  srun -N 8 ucxtool coll --op all_reduce  # under a launcher\n"
                "  srun -N 8 ucxtool coll --from logs/     # the calls in a job's NCCL logs\n",
    .check = check_coll,
    .run = run_coll,
};

/* NVLink moves 1 MiB in about the time that a copy takes to start, which would hide a slow link. */
#define GPU_MATRIX_SIZE (UINT64_C(64) << 20)

static void default_to_gpu_matrix(struct arguments *arguments)
{
    struct plan *plan = &arguments->plan;
    arguments->group.is_one_per_gpu = true;
    if (plan->sizes_given)
        return;
    plan_default_to_ends(plan);
    plan->sizes[plan->size_count - 1] = GPU_MATRIX_SIZE;
    plan->sizes_given = true;
}

static void check_mesh(struct arguments *arguments, struct error *err)
{
    const struct mesh_options *mesh = &arguments->mesh;
    check_group(arguments, err);
    profile_finish(&arguments->session);
    if (arguments->has_root && !pattern_has_root(mesh->pattern))
        error_set(err, ERROR_USAGE, "--root needs --pattern incast or fanout");
    if (mesh->together && !mesh->per_device)
        error_set(err, ERROR_USAGE, "--together needs --per-device");
    if (mesh->together && arguments->plan.duration != 0)
        error_set(err, ERROR_USAGE, "--together runs once, so it takes no --duration");
    if (memory_is_gpu(arguments->session.memory[SIDE_LOCAL]) &&
        ranks_are_left_open(&arguments->group))
        default_to_gpu_matrix(arguments);
    if (err->kind == ERROR_NONE)
        mesh_finish_plan(mesh, &arguments->plan, err);
}

static int prepare_mesh(const struct arguments *arguments, uint32_t ranks, struct report *report,
                        struct error *err)
{
    const struct mesh_options *mesh = &arguments->mesh;
    if (report != NULL) {
        plan_report(&arguments->plan, &arguments->session, report);
        RECORD_SET(&report->data.plan, tolerance, mesh->tolerance);
        RECORD_SET(&report->data.plan, pattern, pattern_name(mesh->pattern));
        (void)RECORD_PUT(&report->data, suspects);
        RECORD_SET_NULL(&report->data, congestion);
    }
    if (ranks > pattern_most_ranks(mesh->pattern))
        return fail(err, ERROR_USAGE,
                    "%u ranks are more than the limit of %u for --pattern %s; quick and bisection "
                    "take %d",
                    ranks, pattern_most_ranks(mesh->pattern), pattern_name(mesh->pattern),
                    MAX_RANKS);
    return check_root(mesh->root, ranks, err);
}

static int lead_mesh(const struct arguments *arguments, struct coordinator *coordinator,
                     struct error *err)
{
    return mesh_run(&arguments->mesh, &arguments->plan, coordinator, err);
}

static int run_mesh(struct arguments *arguments)
{
    static const struct group_command mesh = {MAX_RANKS, false, prepare_mesh, lead_mesh};
    return run_group(arguments, &mesh);
}

const struct subcommand command_mesh = {
    .name = "mesh",
    .bit = FOR_MESH,
    .summary = "measure the links between all ranks, and name the suspects",
    .description = "Measure the links between ranks. A slow, dead or unsteady link or host is a "
                   "suspect, and gives status 1. Rank 0 prints the report.",
    .examples = "  ucxtool mesh --hosts 'node[1-8]'   # every link\n"
                "  srun ucxtool mesh --pattern quick  # every node, in seconds\n"
                "  ucxtool mesh --mem cuda            # between the GPUs of this node\n",
    .check = check_mesh,
    .run = run_mesh,
};
