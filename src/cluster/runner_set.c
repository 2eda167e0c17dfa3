#include "src/cluster/runner_set.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "lib/ucx/overrides.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/process.h"
#include "src/cluster/message.h"
#include "src/host/settings.h"

enum {
    MAX_FAILED_CHECKS = 2,
    COMMIT_POLL_MS = 2,
    SPARE_DESCRIPTORS = 32,
};

/* Puts the descriptors where a runner expects them, and executes it. Returns only on failure. */
static void become_runner(int *socket_fd, int runner_shm_fd, const struct job *job,
                          struct error *err)
{
    char path[PATH_MAX];
    char name[] = "ucxtool";
    char command[] = RUNNER_COMMAND;
    char *const arguments[] = {name, command, NULL};
    for (enum job_file i = 0; i < JOB_FILES; i++)
        if (job->role != ROLE_NONE && job_has(job, i))
            fcntl(job->fd[i], F_SETFD, 0);
    const int spare_socket = fcntl(*socket_fd, F_DUPFD_CLOEXEC, JOB_FIRST_FD);
    const int spare_runner_shm = fcntl(runner_shm_fd, F_DUPFD_CLOEXEC, JOB_FIRST_FD);
    if (spare_socket >= 0)
        *socket_fd = spare_socket;
    if (spare_socket >= 0 && spare_runner_shm >= 0 && dup2(spare_socket, RUNNER_ORDERS_FD) >= 0 &&
        dup2(spare_runner_shm, RUNNER_SHM_FD) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) {
        /* A peer can read a runner's memory. */
        unsetenv("UCXTOOL_KEY");
        execv(process_own_path(path), arguments);
    }
    error_set(err, ERROR_SYSTEM, "cannot start a worker process: %m");
}

static int start_process(struct runner_set *runners, size_t count, const cJSON *settings,
                         const char *cpus, const struct job *job, struct error *err)
{
    struct process *process = &runners->processes[runners->count];
    const int runner_shm_fd = memfd_create("ucxtool-runner", MFD_CLOEXEC);
    struct runner_shm *shm = MAP_FAILED;
    if (runner_shm_fd >= 0 && ftruncate(runner_shm_fd, sizeof(struct runner_shm)) == 0)
        shm = mmap(NULL, sizeof(struct runner_shm), PROT_READ | PROT_WRITE, MAP_SHARED,
                   runner_shm_fd, 0);
    if (shm != MAP_FAILED) {
        shm->interface = runners->interface;
        shm->needs_all_modules = runners->need_all_modules;
    }
    if (shm != MAP_FAILED && job != NULL) {
        shm->job = *job;
        shm->index = runners->count;
    }
    int socket_fd = -1;
    const pid_t pid = shm == MAP_FAILED
                          ? fail(err, ERROR_SYSTEM, "cannot share memory with a new process: %m")
                          : process_fork(&socket_fd, err);
    if (pid == 0) {
        struct error unsent = {0};
        settings_export(settings);
        if (cpus[0] == '\0' || cpus_pin(cpus, runners->count, count, err) == 0)
            become_runner(&socket_fd, runner_shm_fd, &shm->job, err);
        channel_open(&process->channel, socket_fd, CHANNEL_LIMIT);
        channel_send(&process->channel, msg_error_frame(err), 0, &unsent);
        for (;;)
            pause();
    }
    if (runner_shm_fd >= 0)
        close(runner_shm_fd);
    if (pid < 0) {
        if (shm != MAP_FAILED)
            munmap(shm, sizeof(struct runner_shm));
        return -1;
    }
    *process = (struct process){.pid = pid, .shm = shm};
    channel_open(&process->channel, socket_fd, CHANNEL_LIMIT);
    runners->count++;
    return 0;
}

int runner_set_start(struct runner_set *runners, size_t count, const cJSON *settings,
                     const char *cpus, struct job *job, struct error *err)
{
    const size_t before = runners->count;
    if ((before != 0 && job == NULL) || count <= before || count > MAX_RUNNERS)
        return fail(err, ERROR_REFUSED, "cannot start %zu worker processes; the limit is %d", count,
                    MAX_RUNNERS);
    const size_t limit = fd_raise_limit(count + SPARE_DESCRIPTORS);
    if (limit <= count)
        return fail(
            err, ERROR_SYSTEM,
            "the limit of %zu open files is too low for %zu worker processes; raise 'ulimit -n'",
            limit, count);
    runners->has_died = false;
    if (job != NULL)
        job->stripes = (uint32_t)count;
    for (size_t i = 0; i < before; i++)
        runners->processes[i].shm->job.stripes = (uint32_t)count;
    /* The first runner has all of the CPUs by now, so those that are added share them too. */
    while (runners->count < count)
        if (start_process(runners, before == 0 ? count : 1, settings, cpus, job, err) != 0)
            return -1;
    if (job != NULL) {
        job_drop(job, JOB_INPUT);
        job_drop(job, JOB_OUTPUT);
    }
    return 0;
}

static int fail_for_end(int wait_status, struct error *err)
{
    char how[96];
    const int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    const bool has_crashed =
        number == 0 || number == SIGABRT || number == SIGSEGV || number == SIGBUS;
    if (err->kind != ERROR_NONE)
        return -1;
    error_set_because(err, ERROR_SYSTEM, has_crashed ? CAUSE_CRASHED : CAUSE_KILLED,
                      "a worker process on " THIS_END " %s",
                      process_describe_end(wait_status, how, sizeof(how)));
    if (number == SIGKILL)
        error_append(err, ", by a user or for lack of memory");
    else
        error_hint(err, "see that end's stderr, with --ucx LOG_LEVEL=diag");
    return -1;
}

/* A handler that outlived its runner would take the end of its stdin for that of the payload. */
static void kill_handler(const struct process *process)
{
    const pid_t group = atomic_exchange(&process->shm->handler_group, 0);
    if (group > 1)
        kill(-group, SIGKILL);
}

int runner_set_stop(struct runner_set *runners, int64_t deadline, struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < runners->count; i++) {
        kill_handler(&runners->processes[i]);
        channel_close(&runners->processes[i].channel);
    }
    for (size_t i = 0; i < runners->count; i++) {
        const struct process *process = &runners->processes[i];
        const int status = process->pid == 0 ? 0 : process_reap(process->pid, deadline);
        /* The work is done, so it does not matter if UCX hung or aborted on its way out. */
        if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
            result = fail_for_end(status, err);
        munmap(process->shm, sizeof(struct runner_shm));
    }
    if (runners->count > 0)
        segment_remove_orphans(process_is_dead);
    runners->count = 0;
    return result;
}

enum commit_state runner_set_forbid_commit(const struct runner_set *runners)
{
    const struct process *process = runners->processes;
    int state = COMMIT_NONE;
    if (runners->count == 0 ||
        atomic_compare_exchange_strong(&process->shm->commit, &state, COMMIT_FORBIDDEN))
        return COMMIT_FORBIDDEN;
    if (state != COMMIT_RUNNING)
        return (enum commit_state)state;
    struct pollfd gone = {.fd = process->channel.fd, .events = POLLRDHUP};
    if (process->pid != 0)
        kill(process->pid, SIGCONT);
    if (poll(&gone, 1, COMMIT_POLL_MS) > 0)
        atomic_compare_exchange_strong(&process->shm->commit, &state, COMMIT_UNFINISHED);
    return (enum commit_state)state;
}

void runner_set_kill(struct runner_set *runners)
{
    struct error ignored = {0};
    while (runner_set_forbid_commit(runners) == COMMIT_RUNNING)
        continue;
    for (size_t i = 0; i < runners->count; i++) {
        kill_handler(&runners->processes[i]);
        if (runners->processes[i].pid != 0)
            kill(runners->processes[i].pid, SIGKILL);
    }
    runner_set_stop(runners, 0, &ignored);
}

int runner_set_read(struct runner_set *runners, size_t index, cJSON **reply, struct error *err)
{
    struct process *process = &runners->processes[index];
    const int result = channel_read(&process->channel, reply, &(struct error){0});
    if (result < 0) {
        kill_handler(process);
        fail_for_end(process_reap(process->pid, clock_ns() + NS_PER_S), err);
        runners->has_died = true;
        process->pid = 0;
    } else if (result > 0 && msg_is(*reply, MSG_ERROR)) {
        msg_fail_as_sender(*reply, err);
        cJSON_Delete(*reply);
        *reply = NULL;
    } else {
        return result;
    }
    process->has_failed = true;
    runner_set_explain(runners, err);
    return -1;
}

static bool is_stopped(const struct process *process)
{
    siginfo_t info = {0};
    return process->pid != 0 &&
           waitid(P_PID, (id_t)process->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid != 0;
}

/*
 * UCX retries for ever. A runner that still makes progress with the buffers it has is left alone.
 */
int runner_set_check(struct runner_set *runners, struct error *err)
{
    for (struct process *process = runners->processes;
         process < runners->processes + runners->count; process++) {
        const uint64_t progress = process->shm->progress;
        const bool is_stuck = atomic_exchange(&process->shm->lacks_buffers, false) &&
                              progress == process->checked_progress;
        if (progress != process->checked_progress || process->shm->busy_until != NEVER)
            process->blocked_since = 0;
        else if (process->blocked_since == 0)
            process->blocked_since = clock_ns();
        process->checked_progress = progress;
        process->failed_checks = is_stuck ? process->failed_checks + 1 : 0;
        if (process->failed_checks == MAX_FAILED_CHECKS) {
            error_set(err, ERROR_SYSTEM, "UCX cannot get memory for its buffers on " THIS_END);
            runner_set_explain(runners, err);
            return -1;
        }
    }
    return 0;
}

int64_t runner_set_blocked_for(const struct runner_set *runners)
{
    const int64_t now = clock_ns();
    int64_t since = now;
    for (size_t i = 0; i < runners->count; i++) {
        const struct process *process = &runners->processes[i];
        if (process->blocked_since != 0 && process->blocked_since < since && !is_stopped(process))
            since = process->blocked_since;
    }
    return now - since;
}

bool runner_set_has_stopped(const struct runner_set *runners)
{
    for (size_t i = 0; i < runners->count; i++)
        if (is_stopped(&runners->processes[i]))
            return true;
    return false;
}

uint64_t runner_set_progress(const struct runner_set *runners)
{
    const int64_t now = clock_ns();
    uint64_t sum = 0;
    for (size_t i = 0; i < runners->count; i++) {
        const struct runner_shm *shm = runners->processes[i].shm;
        sum += atomic_load_explicit(&shm->progress, memory_order_relaxed);
        if (now < shm->busy_until && !is_stopped(&runners->processes[i]))
            sum += (uint64_t)now;
    }
    return sum;
}

uint64_t runner_set_cpu_time(const struct runner_set *runners)
{
    uint64_t sum = 0;
    clockid_t clock = 0;
    for (size_t i = 0; i < runners->count; i++)
        if (runners->processes[i].pid != 0 &&
            clock_getcpuclockid(runners->processes[i].pid, &clock) == 0)
            sum += (uint64_t)clock_read_ns(clock);
    return sum;
}

bool runner_set_is_idle(const struct runner_set *runners)
{
    for (size_t i = 0; i < runners->count; i++)
        if (!runners->processes[i].shm->is_idle || is_stopped(&runners->processes[i]))
            return false;
    return runners->count > 0;
}

uint64_t runner_set_bytes(const struct runner_set *runners)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < runners->count; i++)
        sum += runners->processes[i].shm->bytes;
    return sum;
}

uint64_t runner_set_left_out(const struct runner_set *runners)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < runners->count; i++)
        sum += runners->processes[i].shm->left_out;
    return sum;
}

struct texts runner_set_log(const struct runner_set *runners)
{
    struct texts lines = {0};
    for (size_t i = 0; i < runners->count; i++) {
        const struct runner_shm *shm = runners->processes[i].shm;
        for (size_t at = 0; at < COUNT_OF(shm->log) && at < shm->log_count; at++) {
            char line[sizeof(shm->log[at])];
            snprintf(line, sizeof(line), "%.*s", (int)sizeof(line) - 1, shm->log[at]);
            texts_add_unique(&lines, line);
        }
    }
    return lines;
}

void runner_set_explain(const struct runner_set *runners, struct error *err)
{
    char text[768];
    struct texts lines = runner_set_log(runners);
    if (lines.count > 0)
        error_append(err, " (UCX: %s)", texts_join(&lines, "; ", text, sizeof(text)));
    texts_close(&lines);
}
