/* What a task learns of its machine, and how it starts and ends other tasks. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include "cmd/commands.h"
#include "lib/ucx/overrides.h"
#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/cluster/channel.h"
#include "src/cluster/ssh.h"
#include "src/host/hardware.h"
#include "src/host/host.h"
#include "tests/simulation/simulation.h"

REPLACE(child_execute);
REPLACE(child_start);
REPLACE(clock_getcpuclockid);
REPLACE(clock_gettime);
REPLACE(counters_take);
REPLACE(host_describe);
REPLACE(identity_own);
REPLACE(kill);
REPLACE(machine_probe);
REPLACE(nanosleep);
REPLACE(process_fork);
REPLACE(sched_getcpu);
REPLACE(segment_remove_orphans);
REPLACE(setenv);
REPLACE(signals_check);
REPLACE(signals_reraise);
REPLACE(signals_resumed);
REPLACE(ssh_answer);
REPLACE(ssh_start);
REPLACE(time);
REPLACE(usleep);
REPLACE(waitid);
REPLACE(waitpid);

#define START_TIME INT64_C(1800000000) /* 2027-01-15T08:00:00Z */
#define DEFAULT_LOGIN_NS (10 * NS_PER_MS)

enum {
    SSH_FAILED = 255,
    COUNTER_RISE = 20,
};

/* The number of a task's processor clock is that of the task. */
int simulated_clock_getcpuclockid(pid_t pid, clockid_t *clock)
{
    *clock = pid;
    return task_with_pid(pid) == NULL;
}

int simulated_clock_gettime(clockid_t clock, struct timespec *time)
{
    const int64_t ns = clock >= FIRST_PID        ? scenario_cpu_time(task_with_pid(clock))
                       : clock == CLOCK_REALTIME ? virtual_now + START_TIME * NS_PER_S
                                                 : virtual_now + current->machine->clock_offset;
    *time = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
    return 0;
}

time_t simulated_time(time_t *copy)
{
    const time_t now = START_TIME + virtual_now / NS_PER_S;
    return copy == NULL ? now : (*copy = now);
}

int simulated_nanosleep(const struct timespec *span, struct timespec *left)
{
    (void)left;
    task_sleep(span->tv_sec * NS_PER_S + span->tv_nsec);
    return 0;
}

int simulated_usleep(useconds_t us)
{
    task_sleep(us * NS_PER_US);
    return 0;
}

int simulated_sched_getcpu(void)
{
    return 0;
}

void simulated_segment_remove_orphans(bool (*is_dead)(pid_t pid))
{
    (void)is_dead;
}

const struct identity *simulated_identity_own(void)
{
    return &current->machine->identity;
}

void simulated_host_describe(struct report_host *host, const char *role)
{
    cJSON *json = cJSON_Parse("{\"ucxtool\":\"" UCXTOOL_VERSION "\",\"ucx\":\"1.22.0\","
                              "\"kernel\":\"none\",\"cpu\":\"simulated\",\"affinity\":\"0-63\","
                              "\"ucx_config\":{}}");
    report_host_from_json(host, json);
    cJSON_Delete(json);
    RECORD_SET(host, role, role);
    RECORD_SET(host, hostname, current->machine->name);
}

struct result_machine simulated_machine_probe(void)
{
    struct result_machine speed = {0};
    RECORD_SET(&speed, cache_line_ns, 50);
    RECORD_SET(&speed, copy_bytes_per_s, 1e10);
    RECORD_SET(&speed, system_call_ns, 100);
    return speed;
}

void simulated_counters_take(struct report_counter_list *totals, const struct texts *devices)
{
    FOR_EACH (name, devices) {
        const struct site site = {current->machine, .device = *name};
        const struct rule *full = scenario_find(EFFECT_FULL, &site);
        if (full != NULL) {
            struct report_counter *total = LIST_ADD(totals);
            RECORD_SET(total, device, *name);
            RECORD_SET(total, counter, full->text);
            RECORD_SET(total, full, true);
        }
        for (const struct rule *rule = scenario_rules(EFFECT_COUNTER); rule != NULL;
             rule = rule->next) {
            struct report_counter *total = LIST_ADD(totals);
            RECORD_SET(total, device, *name);
            RECORD_SET(total, counter, rule->text);
            if (virtual_now >= rule->start && rule_covers(rule, &site))
                total->increase = COUNTER_RISE;
        }
    }
}

/* The real signals belong to the first task. */
int simulated_signals_check(struct error *err)
{
    return current->pid == FIRST_PID ? real_signals_check(err) : 0;
}

void simulated_signals_reraise(void)
{
}

bool simulated_signals_resumed(void)
{
    const bool was_stopped = current->was_stopped;
    current->was_stopped = false;
    return was_stopped;
}

static char **copy_environment(void)
{
    size_t count = 0;
    while (environ[count] != NULL)
        count++;
    return memcpy(xcalloc(count + 1, sizeof(char *)), environ, count * sizeof(char *));
}

/* The C library reuses its own array in the next call, which another task may make. */
int simulated_setenv(const char *name, const char *value, int replaces)
{
    const int result = real_setenv(name, value, replaces);
    environ = copy_environment();
    return result;
}

pid_t simulated_process_fork(int *socket_fd, struct error *err)
{
    (void)socket_fd, (void)err;
    simulation_fail("a fork is not simulated; start the other ends with --ssh");
}

/* To kill ssh does not end what it has started on another machine. */
int simulated_kill(pid_t pid, int number)
{
    struct task *task = task_with_pid(abs(pid));
    if (task == NULL || number == 0)
        simulation_fail("the signal %d to the process %d is not simulated", number, pid);
    if (number != SIGCONT && task->role == TASK_SUPERVISOR)
        task->has_lost_login = true;
    else if (number != SIGCONT)
        task_kill(task);
    return 0;
}

pid_t simulated_waitpid(pid_t pid, int *wait_status, int options)
{
    const struct task *task = task_with_pid(pid);
    while (!task->has_ended && !task->has_lost_login) {
        if ((options & WNOHANG) != 0)
            return 0;
        task_sleep(NS_PER_MS);
    }
    if (wait_status != NULL)
        *wait_status = task->has_ended ? task->wait_status : SIGKILL;
    return pid;
}

int simulated_waitid(idtype_t type, id_t pid, siginfo_t *info, int options)
{
    (void)type;
    const struct task *task = task_with_pid((pid_t)pid);
    const bool has_exited = WIFEXITED(task->wait_status);
    if ((options & WSTOPPED) != 0 ? scenario_stopped_until(task) > virtual_now : task->has_ended) {
        info->si_pid = task->pid;
        info->si_code = has_exited ? CLD_EXITED : CLD_KILLED;
        info->si_status = has_exited ? WEXITSTATUS(task->wait_status) : WTERMSIG(task->wait_status);
    }
    return 0;
}

static int run_login(void *fd)
{
    (void)fd;
    const struct site site = {.from = current->machine};
    task_sleep((int64_t)scenario_value(EFFECT_LOGIN, &site, DEFAULT_LOGIN_NS));
    return scenario_find(EFFECT_UNREACHABLE, &site) != NULL ? SSH_FAILED : cmd_peer();
}

int simulated_ssh_start(struct ssh *ssh, struct channel *channel, const struct ssh_options *options,
                        const struct address *address, bool unattended, struct error *err)
{
    (void)err;
    int *fds = xcalloc(2, sizeof(int));
    struct task *task =
        task_start(NULL, TASK_SUPERVISOR, machine_named(address->host), run_login, &fds[1]);
    socket_pair((struct task *[]){current, task}, fds);
    *ssh = (struct ssh){task->pid, .errors = -1, *address,
                        options,   unattended,   .started_at = clock_ns()};
    channel_open(channel, fds[0], CHANNEL_LIMIT);
    return 0;
}

cJSON *simulated_ssh_answer(struct channel *channel, struct error *err)
{
    static const char greeting[] = SSH_GREETING;
    cJSON *identity = identity_to_json(identity_own());
    const char *devices = scenario_devices(current->machine);
    const struct phrase device = phrase_of("%.*s", (int)strcspn(devices, ","), devices);
    cJSON *frame = MSG_ENCODE(
        MSG_READY, .ready = {handshake_own_version(), identity, "", device.text, false, ""});
    cJSON_Delete(identity);
    channel_open(channel, *(const int *)current->argument, CHANNEL_LIMIT);
    send(channel->fd, greeting, sizeof(greeting) - 1, 0);
    channel_send(channel, frame, NEVER, err);
    return channel_await(channel, clock_ns() + SSH_FIRST_FRAME_NS, &frame, err) > 0 ? frame : NULL;
}

/* The only program is ucxtool itself. */
static int run_command(void *argv)
{
    int argc = 0;
    while (((char **)argv)[argc] != NULL)
        argc++;
    return simulation_run_ucxtool(argc, argv);
}

int simulated_child_execute(struct child *child, char *const *arguments, char *const *environment,
                            struct error *err)
{
    (void)environment, (void)err;
    char **argv = NULL;
    for (size_t i = 0; i == 0 || argv[i - 1] != NULL; i++) {
        argv = array_grow(argv, i, sizeof(*argv));
        argv[i] = arguments[i] == NULL ? NULL : xstrdup(arguments[i]);
    }
    struct task *const tasks[] = {
        current, task_start(current, TASK_COORDINATOR, current->machine, run_command, argv)};
    int output[2];
    int errors[2];
    int end[2];
    socket_pair(tasks, output);
    socket_pair(tasks, errors);
    socket_pair(tasks, end);
    tasks[1]->environment = copy_environment();
    tasks[1]->out = socket_stream(output[1]);
    tasks[1]->errors = socket_stream(errors[1]);
    *child =
        (struct child){tasks[1]->pid, -1, output[0], errors[0], end[0], .parent_pipe = {-1, -1}};
    return 0;
}

int simulated_child_start(struct child *child, char *command, char *const *environment,
                          struct error *err)
{
    wordexp_t words;
    if (wordexp(command, &words, WRDE_NOCMD) != 0)
        simulation_fail("the command '%s' needs a real shell", command);
    const int result = simulated_child_execute(child, words.we_wordv, environment, err);
    wordfree(&words);
    return result;
}
