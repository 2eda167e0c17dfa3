/*
 * The whole of ucxtool in one process, on a virtual clock. Coordinators, supervisors and the
 * commands of `compare --run` are the real code, each as a coroutine. The linker replaces what is
 * below them: the clock, sockets, the start of processes, and the runners, which move no data.
 * scenario.c describes the language in which a test says what the network does.
 */
#ifndef TESTS_SIMULATION_SIMULATION_H
#define TESTS_SIMULATION_SIMULATION_H

#include <stdio.h>
#include <sys/types.h>
#include <ucontext.h>

#include "lib/clock.h"
#include "src/host/host.h"

/* The program's calls of `name` go to simulated_NAME(). The Makefile looks for these lines. */
#define REPLACE(name)                                           \
    __typeof__(name) simulated_##name __asm__("__wrap_" #name); \
    __typeof__(name) real_##name __asm__("__real_" #name)

/* Ends the simulation with a status that ucxtool never has. */
_Noreturn void simulation_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs the real main(), in the current task. */
int simulation_run_ucxtool(int argc, char **argv);

/* scheduler.c */

struct machine {
    char name[64];
    int64_t clock_offset; /* no two machines have the same time */
    struct identity identity;
    struct machine *next;
};

enum task_role {
    TASK_COORDINATOR,
    TASK_SUPERVISOR,
    TASK_RUNNER,
    TASK_SCENARIO, /* it brings a fault about */
};

/* A simulated process. */
struct task {
    pid_t pid;
    enum task_role role;
    struct machine *machine;
    struct task *parent, *first_child, *next_sibling; /* a child dies with its parent */
    int (*run)(void *argument); /* returns the exit status, or minus a signal */
    void *argument;
    void (*on_end)(void *argument); /* may be NULL */
    bool has_ended, was_stopped;
    bool has_lost_login; /* the ssh that started it has been killed */
    bool is_polling;
    int wait_status;
    struct socket *sockets;
    char **environment;
    FILE *out, *errors;
    /* The rest is the scheduler's own. */
    int64_t wake_at;
    uint64_t order;
    size_t queue_index;
    void *stack;
    ucontext_t *context;
};

/* Nanoseconds since the simulation began, and the task that is running. */
extern int64_t virtual_now;
extern struct task *current;

extern const char *const task_role_names[TASK_SCENARIO];

/* A name such as node3-1 is a rank of the machine node3. */
struct machine *machine_named(const char *name);

/* `parent` may be NULL. The task starts with the environment and the streams of the caller. */
struct task *task_start(struct task *parent, enum task_role role, struct machine *machine,
                        int (*run)(void *argument), void *argument);

/* Returns NULL for a number that no task has had. The first task has the number FIRST_PID. */
struct task *task_with_pid(pid_t pid);

enum {
    FIRST_PID = 1 << 23 /* above every real one */
};

/* Lets the others run until that time, or until this task is woken. */
void task_wait(int64_t until);
void task_sleep(int64_t ns);
void task_wake(struct task *task, int64_t at);
void task_kill(struct task *task);

/* Returns when every task has ended. It fails if one still runs at the time `limit`. */
void scheduler_run(int64_t limit);

/* sockets.c */

/* Gives each task one end of a connection, and returns their descriptors. */
void socket_pair(struct task *const tasks[static 2], int fds[static 2]);
FILE *socket_stream(int fd);
void sockets_close_all(struct task *task);

/* scenario.c */

enum effect {
    EFFECT_PORT,
    EFFECT_RATE,
    EFFECT_LATENCY,
    EFFECT_SLOWER,
    EFFECT_QUOTA,
    EFFECT_NOISE,
    EFFECT_OUTLIERS,
    EFFECT_WANDER,
    EFFECT_LOSS,
    EFFECT_DROPS,
    EFFECT_NOMINAL,
    EFFECT_COLD,
    EFFECT_LARGEST,
    EFFECT_STALL,
    EFFECT_CUT,
    EFFECT_FAIL,
    EFFECT_CORRUPT,
    EFFECT_CRASH,
    EFFECT_KILL,
    EFFECT_STOP,
    EFFECT_INTERRUPT,
    EFFECT_UNREACHABLE,
    EFFECT_LOGIN,
    EFFECT_DEVICES,
    EFFECT_NODE,
    EFFECT_GPUS,
    EFFECT_DOWN,
    EFFECT_MTU,
    EFFECT_COUNTER,
    EFFECT_FULL,
    EFFECT_CPU_WAIT,
    EFFECT_TRAFFIC,
    EFFECT_SLACK,
    EFFECT_LIMIT,
    EFFECT_COUNT,
};

struct rule {
    enum effect effect;
    double value;
    const char *text;
    const char *host, *from, *to, *device, *setting, *trait, *trigger; /* each may be NULL */
    bool is_shared;
    uint64_t size;
    int64_t delay, length, period;
    int64_t start; /* NEVER until its trigger has come */
    struct rule *next;
};

/* A link, or with no `to` a machine. What is NULL or 0 is not matched by a rule that names it. */
struct site {
    const struct machine *from, *to;
    const char *device;
    const cJSON *settings;
    uint64_t size;
    const char *traits; /* a list; see node_traits() */
};

void scenario_parse(char *text);

/* The rules of an effect, with the last one of the scenario first. */
const struct rule *scenario_rules(enum effect effect);
bool rule_covers(const struct rule *rule, const struct site *site);
bool rule_is_in_force(const struct rule *rule, int64_t at);

/* The first time after `at` at which it comes into force or goes out of force, or NEVER. */
int64_t rule_next_change(const struct rule *rule, int64_t at);

/* The rule that holds there now, or NULL; and its value. */
const struct rule *scenario_find(enum effect effect, const struct site *site);
double scenario_value(enum effect effect, const struct site *site, double otherwise);
const char *scenario_devices(const struct machine *machine);
int64_t scenario_next_change(void);

/* Starts the rules that wait for this frame. Returns whether there were any. */
bool scenario_see_frame(const char *body, size_t length);

/* Fails if the frame for which a rule waits has never come. */
void scenario_check_triggers(void);

bool rule_names_task(const struct rule *rule, const struct task *task);

/* When a task that is stopped now goes on, or else the time now. */
int64_t scenario_stopped_until(const struct task *task);
int64_t scenario_cpu_time(const struct task *task);

/* node.c */

/* A GPU or an adapter of a machine that has the effect "node". */
struct part {
    char kind[16], name[16], socket[4], path[128];
};

/* Adds the machine's GPUs and adapters. */
void node_add_parts(cJSON *capabilities, const struct machine *machine);

/* The GPU that memory such as "cuda:3" is on, or NULL. */
const struct part *node_gpu(const struct machine *machine, const char *memory);
cJSON *node_describe_gpu(const struct part *gpu, size_t index);

/* The adapter that UCX takes for the GPU from a list of devices, or NULL. */
const struct part *node_adapter(const struct part *gpu, const char *devices);

struct traits {
    char list[64];
};

/* What `with` can match on a link. It has no adapters if its data goes from GPU to GPU. */
struct traits node_traits(const struct part *const gpus[static 2],
                          const struct part *const adapters[static 2]);

/* runner.c */

/* The settings of the runners that the command which started first has, or NULL. */
const cJSON *runner_first_settings(void);

/* network.c */

extern uint64_t random_seed;

/* Operations that one runner starts, in one batch. */
struct flow {
    struct site site;
    struct task *ends[2];
    uint64_t count, window;
    uint64_t stride; /* between two marks, or 0 */
    unsigned trips;  /* of the data in one operation of a latency row; 0 in a bandwidth row */
    bool is_first;   /* of its row */
    /* The results. `paused` is the time in which nothing moved. */
    int64_t start, end, paused;
    uint64_t retransmits;
    cJSON *marks;
    /* The rest is the network's own. */
    int64_t moved, since, until;
    struct flow *next;
};

/* Returns when the flow is complete, or false as soon as its link fails or its peer is gone. */
bool flow_run(struct flow *flow);
void flow_cancel(struct flow *flow);

/* A number that changes whenever the flow gets on. */
uint64_t flow_progress(const struct flow *flow);

/* Has every flow look at the scenario again. */
void network_reconsider(void);
bool network_is_blocked(const struct site *site);
int64_t network_latency(const struct site *site);

/* The share of its time for which a CPU quota lets a runner of that machine run. */
double network_cpu_share(const struct machine *machine);
double network_port_rate(const struct machine *machine, const char *device);

#endif
