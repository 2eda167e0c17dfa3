#include "src/cluster/launcher.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <xxhash.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/base/name_index.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/hostlist.h"
#include "src/cluster/messages.h"

#define SCHEDULER_JOB "SLURM_JOB_ID,PBS_JOBID,LSB_JOBID"

enum {
    SINFO_MS = 3000,
    /* Below Linux's ephemeral ports, and below torchrun's own port. */
    FIRST_JOB_PORT = 20000,
    JOB_PORTS = 9000,
    MOST_SLOTS = 1 << 17,
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value == NULL ? "" : value;
}

static bool is_set(const char *name)
{
    return variable(name)[0] != '\0';
}

static void add_to_job(struct rank_layout *launch, const char *variables)
{
    for (char name[64]; text_next_item(&variables, name, sizeof(name));)
        if (is_set(name))
            text_append(launch->job, sizeof(launch->job), " %s", variable(name));
}

/* A batch script and an interactive shell see a task's variables too, but run only once. */
static bool is_slurm_step(void)
{
    const unsigned long first_special_step = 0xfffffff0;
    const char *step = variable(is_set("SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID");
    return step[0] == '\0' ? !is_set("SLURM_TASK_PID")
                           : strtoul(step, NULL, 10) < first_special_step;
}

/* srun also sets the PMI variables, so they alone do not identify Hydra. */
static bool is_hydra(void)
{
    return is_set("MPI_LOCALNRANKS") || !is_slurm_step() ||
           strcmp(variable("SLURM_STEP_NUM_TASKS"), variable("PMI_SIZE")) != 0;
}

static bool is_torchrun(void)
{
    return is_set("TORCHELASTIC_RUN_ID");
}

static bool is_deepspeed(void)
{
    return is_set("CROSS_RANK") && is_set("LOCAL_SIZE");
}

static void read_torchrun(struct rank_layout *launch)
{
    snprintf(launch->place.host, sizeof(launch->place.host), "%s", variable("MASTER_ADDR"));
    /* Across machines, rank 0 alone may know itself as localhost, or know the scheduler's job. */
    if (launch->one_machine)
        add_to_job(launch, "MASTER_ADDR," SCHEDULER_JOB);
    else if (strcmp(launch->place.host, "localhost") == 0 ||
             (is_set("LOCAL_WORLD_SIZE") && text_starts(launch->place.host, "127.")))
        launch->listens_everywhere = true;
}

static pid_t parent_of(pid_t pid)
{
    char text[512];
    const char *name_end = strrchr(file_read_start(text, sizeof(text), "/proc/%d/stat", pid), ')');
    return name_end == NULL || strlen(name_end) < 4 ? 0 : (pid_t)strtol(name_end + 3, NULL, 10);
}

/* Adds the address to the job's name, and returns true, if the process is a proxy of Hydra. */
static bool add_control_port(struct rank_layout *launch, pid_t pid)
{
    static const char option[] = "--control-port";
    char text[4096];
    snprintf(text, sizeof(text), "/proc/%d/cmdline", pid);
    FILE *file = fopen(text, "re");
    if (file == NULL)
        return false;
    const size_t length = fread(text, 1, sizeof(text) - 1, file);
    fclose(file);
    text[length] = '\0';
    const char *found = memmem(text, length, option, sizeof(option));
    if (found != NULL)
        text_append(launch->job, sizeof(launch->job), " %s", found + sizeof(option));
    return found != NULL;
}

/*
 * MPICH gives the job's name only to MPI programs. Use mpirun's address instead, which is on the
 * command line of its proxy. If a wrapper has closed PMI_FD, the proxy is still an ancestor.
 */
static void read_hydra(struct rank_layout *launch)
{
    struct ucred proxy = {0};
    socklen_t size = sizeof(proxy);
    if (is_set("PMI_FD"))
        getsockopt((int)strtol(variable("PMI_FD"), NULL, 10), SOL_SOCKET, SO_PEERCRED, &proxy,
                   &size);
    for (pid_t pid = proxy.pid > 0 ? proxy.pid : getppid(); pid > 0; pid = parent_of(pid))
        if (add_control_port(launch, pid))
            return;
    if (proxy.pid > 0 && launch->one_machine)
        text_append(launch->job, sizeof(launch->job), " %d", proxy.pid);
}

/* By default Slurm fills one node after another. The task counts look like "2(x3),1". */
static void place_tasks(struct texts *hosts, const struct texts *nodes)
{
    const char *distribution = variable("SLURM_DISTRIBUTION");
    const char *counts = variable("SLURM_STEP_TASKS_PER_NODE");
    size_t node = 0;
    if (distribution[0] != '\0' && !text_starts(distribution, "block") && nodes->count > 1)
        return;
    for (char item[32]; text_next_item(&counts, item, sizeof(item));) {
        char *rest = NULL;
        const unsigned long tasks = strtoul(item, &rest, 10);
        unsigned long times = text_starts(rest, "(x") ? strtoul(rest + 2, NULL, 10) : 1;
        for (; times > 0 && node < nodes->count; times--, node++)
            for (unsigned long task = 0; task < tasks && hosts->count < MAX_RANKS; task++)
                texts_add(hosts, nodes->each[node]);
    }
}

/*
 * In `srun --pty bash` only task 0 has a terminal, and the others have ended. A step that is
 * started from that shell inherits its variables, but that step's tasks have no terminal.
 */
static bool may_be_in_shell(void)
{
    char link[64];
    char input[NAME_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%.20s/fd/0", variable("SLURM_TASK_PID"));
    return is_set("SLURM_PTY_PORT") && strcmp(variable("SLURM_PROCID"), "0") == 0 &&
           (readlink(link, input, sizeof(input) - 1) < 0 || text_starts(input, "/dev/pts/"));
}

static void read_slurm(struct rank_layout *launch)
{
    const char *list = variable(is_set("SLURM_STEP_NODELIST")  ? "SLURM_STEP_NODELIST"
                                : is_set("SLURM_JOB_NODELIST") ? "SLURM_JOB_NODELIST"
                                                               : "SLURM_NODELIST");
    struct error unreadable = {0};
    struct texts nodes;
    launch->may_be_alone = launch->ranks > 1 && may_be_in_shell();
    if (hostlist_expand(&nodes, list, MAX_RANKS, &unreadable) == 0 && nodes.count > 0) {
        place_tasks(&launch->hosts, &nodes);
        launch->one_machine = nodes.count == 1;
        /* With an arbitrary distribution, rank 0 may be anywhere. */
        if (!text_starts(variable("SLURM_DISTRIBUTION"), "arbitrary"))
            snprintf(launch->place.host, sizeof(launch->place.host), "%s", nodes.each[0]);
    }
    launch->also_by_file = !launch->one_machine;
    texts_close(&nodes);
}

/* A launcher that can run inside another launcher is listed before that one. */
static const struct launcher {
    const char *name, *rank, *ranks, *ranks_here;
    const char *job; /* the variables that identify the job */
    bool (*applies)(void);
    void (*read)(struct rank_layout *launch);
} launchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT,TORCHELASTIC_RUN_ID",
     is_torchrun, read_torchrun},
    {"deepspeed", "RANK", "WORLD_SIZE", "LOCAL_SIZE", "MASTER_PORT", is_deepspeed, read_torchrun},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "PMIX_NAMESPACE,OMPI_MCA_ess_base_jobid,OMPI_MCA_orte_precondition_transports", NULL, NULL},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS",
     "PMI_JOBID,PMI_KVSNAME,I_MPI_HYDRA_UUID,FLUX_JOB_ID,PALS_APID," SCHEDULER_JOB, is_hydra,
     read_hydra},
    {"flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "", "FLUX_JOB_ID," SCHEDULER_JOB, NULL, NULL},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_JOB_ID,SLURM_STEP_ID",
     is_slurm_step, read_slurm},
    {"srun", "SLURM_PROCID", "SLURM_NTASKS", "", "SLURM_JOB_ID,SLURM_STEP_ID", is_slurm_step,
     read_slurm},
    /* This comes last: scripts and containers export these, and other launchers pass them on. */
    {"the launcher", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT", NULL, read_torchrun},
};

static int read_count(const char *name, uint64_t least, uint64_t most, uint32_t *count,
                      struct error *err)
{
    uint64_t value = 0;
    if (units_parse_count(variable(name), least, most, &value, err) != 0) {
        error_append(err, ", as $%s must be", name);
        return -1;
    }
    *count = (uint32_t)value;
    return 0;
}

/* All ranks derive the same port from the job's name. */
static void choose_place(struct rank_layout *launch)
{
    launch->rank_source = launch->place.host[0] != '\0' ? RANKS_AT_ADDRESS : RANKS_BY_FILE;
    if (launch->one_machine)
        snprintf(launch->place.host, sizeof(launch->place.host), "127.0.0.1");
    launch->place.port =
        (uint16_t)(FIRST_JOB_PORT + XXH3_64bits(launch->job, strlen(launch->job)) % JOB_PORTS);
}

/* Gives the layout that a launcher has made, or one of 0 ranks. */
static int launcher_read(struct rank_layout *launch, struct error *err)
{
    *launch = (struct rank_layout){0};
    for (const struct launcher *each = launchers; each < launchers + COUNT_OF(launchers); each++) {
        if (!is_set(each->rank) || !is_set(each->ranks) ||
            (each->applies != NULL && !each->applies()))
            continue;
        launch->launcher = each->name;
        if (read_count(each->ranks, 1, UINT32_MAX, &launch->ranks, err) != 0 ||
            read_count(each->rank, 0, launch->ranks - 1, &launch->rank, err) != 0)
            return -1;
        launch->one_machine =
            launch->ranks == 1 || strcmp(variable(each->ranks_here), variable(each->ranks)) == 0;
        snprintf(launch->job, sizeof(launch->job), "%s", each->name);
        add_to_job(launch, each->job);
        if (each->read != NULL)
            each->read(launch);
        text_clean(launch->job);
        choose_place(launch);
        break;
    }
    return 0;
}

bool launcher_find_node(struct address *node)
{
    char command[4 * sizeof(node->host) + 64] = "exec sinfo -h -N -O NodeAddr:255 -n ";
    char answer[sizeof(node->host)] = "";
    struct child child;
    text_append_quoted(command, sizeof(command), node->host);
    if (child_start(&child, command, environ, &(struct error){0}) == 0 &&
        poll(&(struct pollfd){child.output, POLLIN, 0}, 1, SINFO_MS) > 0 &&
        read(child.output, answer, sizeof(answer) - 1) > 0)
        answer[strcspn(answer, " \n")] = '\0';
    if (child.pid > 0)
        child_close(&child, true);
    if (answer[0] == '\0' || strcmp(answer, node->host) == 0)
        return false;
    memcpy(node->host, answer, sizeof(answer));
    return true;
}

static void name_stdout(pid_t pid, char name[static NAME_MAX])
{
    char link[64];
    snprintf(link, sizeof(link), "/proc/%d/fd/1", pid);
    const ssize_t length = readlink(link, name, NAME_MAX - 1);
    name[length > 0 ? length : 0] = '\0';
}

/* The first ancestor with a different stdout is mpirun, or its daemon on this node. */
bool launcher_fakes_terminal(void)
{
    char own[NAME_MAX];
    char other[NAME_MAX] = "";
    if (!is_set("OMPI_COMM_WORLD_RANK"))
        return false;
    name_stdout(getpid(), own);
    for (pid_t pid = getppid(); pid > 0; pid = strcmp(own, other) == 0 ? parent_of(pid) : 0)
        name_stdout(pid, other);
    return !text_starts(other, "/dev/pts/") && !text_starts(other, "/dev/tty");
}

/* With fewer ranks than slots, each host gets one in turn. Ranks of one host stay together. */
static int deal_ranks(struct rank_layout *layout, const struct texts *slots, struct error *err)
{
    struct name_index index = {0};
    struct {
        const char *name;
        size_t slots, ranks;
    } *hosts = xcalloc(slots->count, sizeof(*hosts));
    FOR_EACH (slot, slots) {
        const size_t host = name_index_get(&index, *slot).number;
        hosts[host].name = *slot;
        hosts[host].slots++;
    }
    const size_t count = index.count;
    for (size_t dealt = 0; dealt < layout->ranks;) {
        for (size_t host = 0; host < count && dealt < layout->ranks; host++) {
            const bool has_room = hosts[host].ranks < hosts[host].slots;
            hosts[host].ranks += has_room;
            dealt += has_room;
        }
    }
    for (size_t host = 0; host < count; host++)
        for (size_t i = 0; i < hosts[host].ranks; i++)
            texts_add(&layout->hosts, hosts[host].name);
    name_index_close(&index);
    free(hosts);
    if (layout->ranks < count)
        return fail(err, ERROR_USAGE, "%u ranks are too few for %zu hosts; name fewer hosts",
                    layout->ranks, count);
    return 0;
}

/* If there are more ranks than slots, the ranks fill one slot after another. */
static int fill_slots(struct rank_layout *layout, const struct texts *slots, struct error *err)
{
    if (slots->count == 0)
        return fail(err, ERROR_USAGE, "--hosts names no host");
    if (layout->ranks < slots->count)
        return deal_ranks(layout, slots, err);
    if (layout->ranks % slots->count != 0)
        return fail(err, ERROR_USAGE, "%u ranks cannot be spread evenly over %zu hosts or slots",
                    layout->ranks, slots->count);
    FOR_EACH (slot, slots)
        for (size_t i = 0; i < layout->ranks / slots->count; i++)
            texts_add(&layout->hosts, *slot);
    return 0;
}

static int read_hosts(struct rank_layout *layout, const struct group_options *options,
                      uint32_t most, struct error *err)
{
    struct texts slots;
    int result =
        hostlist_read(&slots, options->hosts, options->ranks != 0 ? MOST_SLOTS : most, err);
    layout->ranks = (uint32_t)(options->ranks != 0 ? options->ranks : slots.count);
    if (result == 0)
        result = fill_slots(layout, &slots, err);
    texts_close(&slots);
    return result;
}

/* It may take the launcher's hosts over. */
static int choose(struct rank_layout *layout, const struct group_options *options,
                  struct rank_layout *launch, uint32_t most, struct error *err)
{
    const bool has_place = options->rendezvous.host[0] != '\0';
    /* One task, such as an interactive shell, may start ranks of its own. */
    const bool is_alone = launch->ranks == 1 || launch->may_be_alone;
    const bool launched =
        launch->ranks > 0 && (!is_alone || (options->ranks == 0 && options->hosts == NULL));
    if (launched && options->ranks != 0 && options->ranks != launch->ranks)
        return fail(err, ERROR_USAGE,
                    "%s has started %u ranks, but --ranks is %" PRIu64 "; leave --ranks out",
                    launch->launcher, launch->ranks, options->ranks);
    if (launched && options->hosts != NULL)
        return fail(
            err, ERROR_USAGE,
            "%s has started %u ranks, and each would start its own on --hosts; use one of the two",
            launch->launcher, launch->ranks);
    if (options->hosts != NULL) {
        layout->rank_source = RANKS_BY_SSH;
        return read_hosts(layout, options, most, err);
    }
    layout->ranks = (uint32_t)options->ranks;
    if (launched && !options->has_rank) {
        *layout = *launch;
        launch->hosts = (struct texts){0};
    } else if (options->ranks == 0 && !options->has_rank) {
        return fail(err, ERROR_USAGE,
                    "there are no ranks: give --ranks N or --hosts LIST, or start this "
                    "with srun, mpirun or torchrun");
    } else if (options->has_rank != has_place || options->ranks == 0) {
        return fail(
            err, ERROR_USAGE,
            "--rank, --ranks and --rendezvous go together, unless a launcher tells the ranks");
    } else if (options->rank >= options->ranks) {
        return fail(err, ERROR_USAGE, "--rank must be below --ranks, as they count from 0");
    }
    if (has_place) {
        layout->rank_source = RANKS_AT_ADDRESS;
        layout->place = options->rendezvous;
    }
    if (layout->ranks == 1)
        layout->rank_source = RANKS_HERE;
    return 0;
}

bool ranks_are_left_open(const struct group_options *options)
{
    struct rank_layout launch;
    struct error later = {0}; /* rank_layout_open() reports it */
    const bool is_alone = launcher_read(&launch, &later) == 0 && launch.ranks <= 1;
    rank_layout_close(&launch);
    return is_alone && options->ranks == 0 && options->hosts == NULL && !options->has_rank &&
           options->rendezvous.host[0] == '\0';
}

int rank_layout_open(struct rank_layout *layout, const struct group_options *options,
                     uint32_t most_ranks, struct error *err)
{
    struct rank_layout launch;
    int result = launcher_read(&launch, err);
    *layout =
        (struct rank_layout){.rank = options->has_rank ? (uint32_t)options->rank : launch.rank};
    if (result == 0)
        result = choose(layout, options, &launch, most_ranks, err);
    if (result == 0 && layout->ranks > most_ranks)
        result = fail(err, ERROR_USAGE, "%u ranks are more than this command's limit of %u",
                      layout->ranks, most_ranks);
    rank_layout_close(&launch);
    return result;
}

void rank_layout_close(struct rank_layout *layout)
{
    texts_close(&layout->hosts);
}

const char *rank_layout_host(const struct rank_layout *layout, size_t rank)
{
    return rank < layout->hosts.count ? layout->hosts.each[rank] : "";
}
