#include "src/runner/crew.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "lib/segment.h"
#include "lib/worker.h"
#include "src/base/cpus.h"
#include "src/base/fd.h"
#include "src/base/preload.h"
#include "src/base/process.h"
#include "src/peer/settings.h"

enum {
    STARVED_BEATS = 2,
    COMMIT_POLL_MS = 2,
    SPARE_DESCRIPTORS = 32,
};

/* Puts the descriptors where a runner expects them, and executes it. Returns only on failure. */
static void become_runner(int *socket_fd, int board_fd, const struct job *job, struct error *err)
{
    char name[] = "ucxtool";
    char command[] = RUNNER_COMMAND;
    char *const arguments[] = {name, command, NULL};
    for (size_t i = 0; i < JOB_FILES; i++)
        if (job->fd[i] != 0)
            fcntl(job->fd[i], F_SETFD, 0);
    const int spare_socket = fcntl(*socket_fd, F_DUPFD_CLOEXEC, RUNNER_FIRST_FREE_FD);
    const int spare_board = fcntl(board_fd, F_DUPFD_CLOEXEC, RUNNER_FIRST_FREE_FD);
    if (spare_socket >= 0)
        *socket_fd = spare_socket;
    if (spare_socket >= 0 && spare_board >= 0 && dup2(spare_socket, RUNNER_ORDERS_FD) >= 0 &&
        dup2(spare_board, RUNNER_BOARD_FD) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) {
        /* A peer can read a runner's memory. */
        unsetenv("UCXTOOL_KEY");
        preload_exec(arguments, environ);
    }
    error_set(err, ERROR_SYSTEM, "cannot start a worker process: %m");
}

static int start_member(struct crew *crew, size_t count, const cJSON *settings, const char *cpus,
                        const struct job *job, struct error *err)
{
    struct member *member = &crew->members[crew->count];
    const int board_fd = memfd_create("ucxtool-board", MFD_CLOEXEC);
    struct board *board = MAP_FAILED;
    if (board_fd >= 0 && ftruncate(board_fd, sizeof(struct board)) == 0)
        board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, board_fd, 0);
    if (board != MAP_FAILED && job != NULL) {
        board->job = *job;
        board->index = crew->count;
    }
    int socket_fd = -1;
    const pid_t pid = board == MAP_FAILED
                          ? fail(err, ERROR_SYSTEM, "cannot share memory with a new process: %m")
                          : process_fork(&socket_fd, err);
    if (pid == 0) {
        struct error unsent = {0};
        settings_export(settings);
        if (cpus[0] == '\0' || cpus_pin(cpus, crew->count, count, err) == 0)
            become_runner(&socket_fd, board_fd, &board->job, err);
        channel_open(&member->channel, socket_fd, CHANNEL_LIMIT);
        channel_send(&member->channel, frame_of_error(err), 0, &unsent);
        for (;;)
            pause();
    }
    if (board_fd >= 0)
        close(board_fd);
    if (pid < 0) {
        if (board != MAP_FAILED)
            munmap(board, sizeof(struct board));
        return -1;
    }
    *member = (struct member){.pid = pid, .board = board};
    channel_open(&member->channel, socket_fd, CHANNEL_LIMIT);
    crew->count++;
    return 0;
}

int crew_start(struct crew *crew, size_t count, const cJSON *settings, const char *cpus,
               struct job *job, struct error *err)
{
    if (crew->count != 0 || count == 0 || count > CREW_MAX)
        return fail(err, ERROR_REFUSED, "cannot start %zu worker processes; the limit is %d", count,
                    CREW_MAX);
    const size_t limit = fd_raise_limit(count + SPARE_DESCRIPTORS);
    if (limit <= count)
        return fail(
            err, ERROR_SYSTEM,
            "the limit of %zu open files is too low for %zu worker processes; raise 'ulimit -n'",
            limit, count);
    while (crew->count < count)
        if (start_member(crew, count, settings, cpus, job, err) != 0)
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
    const bool killed = WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL;
    return fail(err, ERROR_SYSTEM, "a worker process on this end %s%s",
                process_describe_end(wait_status, how, sizeof(how)),
                killed ? ", by a user or for lack of memory"
                       : "; see that end's stderr, with --ucx LOG_LEVEL=debug");
}

/* A handler that outlived its runner would take the end of its stdin for that of the payload. */
static void kill_handler(const struct member *member)
{
    const pid_t group = atomic_exchange(&member->board->handler_group, 0);
    if (group > 1)
        kill(-group, SIGKILL);
}

int crew_stop(struct crew *crew, int64_t deadline, struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < crew->count; i++) {
        kill_handler(&crew->members[i]);
        channel_close(&crew->members[i].channel);
    }
    for (size_t i = 0; i < crew->count; i++) {
        const struct member *member = &crew->members[i];
        const int status = member->pid == 0 ? 0 : process_reap(member->pid, deadline);
        /* The work is done, so it does not matter if UCX hung or aborted on its way out. */
        if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
            result = fail_for_end(status, err);
        munmap(member->board, sizeof(struct board));
    }
    if (crew->count > 0)
        segment_sweep();
    crew->count = 0;
    return result;
}

enum commit_state crew_forbid_commit(const struct crew *crew)
{
    const struct member *member = crew->members;
    int state = COMMIT_NONE;
    if (crew->count == 0 ||
        atomic_compare_exchange_strong(&member->board->commit, &state, COMMIT_FORBIDDEN))
        return COMMIT_FORBIDDEN;
    if (state != COMMIT_RUNNING)
        return (enum commit_state)state;
    struct pollfd gone = {.fd = member->channel.fd, .events = POLLRDHUP};
    if (member->pid != 0)
        kill(member->pid, SIGCONT);
    if (poll(&gone, 1, COMMIT_POLL_MS) > 0)
        atomic_compare_exchange_strong(&member->board->commit, &state, COMMIT_UNFINISHED);
    return (enum commit_state)state;
}

void crew_kill(struct crew *crew)
{
    struct error ignored = {0};
    while (crew_forbid_commit(crew) == COMMIT_RUNNING)
        continue;
    for (size_t i = 0; i < crew->count; i++) {
        kill_handler(&crew->members[i]);
        if (crew->members[i].pid != 0)
            kill(crew->members[i].pid, SIGKILL);
    }
    crew_stop(crew, 0, &ignored);
}

int crew_read(struct crew *crew, size_t index, cJSON **reply, struct error *err)
{
    struct member *member = &crew->members[index];
    struct error closed = {0};
    const int result = channel_read(&member->channel, reply, &closed);
    if (result < 0) {
        kill_handler(member);
        const int status = process_reap(member->pid, clock_ns() + NS_PER_S);
        const int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
        const bool crashed =
            number == 0 || number == SIGABRT || number == SIGSEGV || number == SIGBUS;
        crew->casualty = crashed ? CASUALTY_CRASHED : CASUALTY_KILLED;
        member->pid = 0;
        fail_for_end(status, err);
    } else if (result > 0 && frame_is(*reply, "error")) {
        error_set(err, error_kind_named(json_text(*reply, "kind")), "%s",
                  json_text(*reply, "message"));
        err->tells_state = json_flag(*reply, "tells_state");
        cJSON_Delete(*reply);
        *reply = NULL;
    } else {
        return result;
    }
    crew_explain(crew, err);
    return -1;
}

bool crew_failure_may_be_echo(const struct crew *crew, const struct error *err)
{
    return crew->casualty == CASUALTY_CRASHED ||
           (err->kind == ERROR_SYSTEM && strstr(err->message, WORKER_FAILED) != NULL);
}

static bool is_stopped(const struct member *member)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)member->pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid != 0;
}

/* UCX tries again for ever. One that gets by on the buffers that it has is left to. */
int crew_check(struct crew *crew, struct error *err)
{
    for (struct member *member = crew->members; member < crew->members + crew->count; member++) {
        const uint64_t pulse = member->board->pulse;
        const bool is_stuck =
            atomic_exchange(&member->board->is_starved, false) && pulse == member->checked_pulse;
        member->checked_pulse = pulse;
        member->starved_beats = is_stuck ? member->starved_beats + 1 : 0;
        if (member->starved_beats == STARVED_BEATS) {
            error_set(err, ERROR_SYSTEM, "UCX cannot get memory for its buffers on this end");
            crew_explain(crew, err);
            return -1;
        }
    }
    return 0;
}

bool crew_has_stopped_member(const struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++)
        if (is_stopped(&crew->members[i]))
            return true;
    return false;
}

uint64_t crew_pulse(const struct crew *crew)
{
    const int64_t now = clock_ns();
    uint64_t sum = 0;
    for (size_t i = 0; i < crew->count; i++) {
        const struct board *board = crew->members[i].board;
        sum += atomic_load_explicit(&board->pulse, memory_order_relaxed);
        if (now < board->busy_until && !is_stopped(&crew->members[i]))
            sum += (uint64_t)now;
    }
    return sum;
}

uint64_t crew_cpu_time(const struct crew *crew)
{
    uint64_t sum = 0;
    clockid_t clock = 0;
    for (size_t i = 0; i < crew->count; i++)
        if (clock_getcpuclockid(crew->members[i].pid, &clock) == 0)
            sum += (uint64_t)clock_read_ns(clock);
    return sum;
}

bool crew_at_ease(const struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++)
        if (!crew->members[i].board->at_ease || is_stopped(&crew->members[i]))
            return false;
    return crew->count > 0;
}

uint64_t crew_bytes(const struct crew *crew)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < crew->count; i++)
        sum += crew->members[i].board->bytes;
    return sum;
}

void crew_collect_log(const struct crew *crew, cJSON *lines)
{
    for (size_t i = 0; i < crew->count; i++) {
        const struct board *board = crew->members[i].board;
        for (size_t at = 0; at < COUNT_OF(board->log) && at < board->log_count; at++) {
            char line[sizeof(board->log[at])];
            snprintf(line, sizeof(line), "%.*s", (int)sizeof(line) - 1, board->log[at]);
            json_push_unique(lines, line);
        }
    }
}

void crew_explain(const struct crew *crew, struct error *err)
{
    char text[768];
    cJSON *lines = cJSON_CreateArray();
    crew_collect_log(crew, lines);
    if (cJSON_GetArraySize(lines) > 0)
        error_append(err, " (UCX: %s)", json_join(lines, "; ", text, sizeof(text)));
    cJSON_Delete(lines);
}
