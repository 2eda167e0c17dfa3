/* Runs the tasks one at a time, in the order of the virtual times at which they wake. */
#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/text.h"
#include "tests/simulation/simulation.h"

/* These exist only in a build with AddressSanitizer, which must know which stack is in use. */
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

enum {
    STACK_SIZE = 1 << 20,
    GUARD_SIZE = 64 << 10,
    MOST_STACKS = 1 << 14,
};

int64_t virtual_now;
struct task *current;
const char *const task_role_names[TASK_SCENARIO] = {"coordinator", "supervisor", "runner"};

static struct task **tasks;
static size_t task_count;

/* A binary heap of the tasks that have not ended, with the first to wake at index 1. */
static struct task *queue[MOST_STACKS + 1];
static size_t queue_length;
static uint64_t next_order;

static void *spare_stacks[MOST_STACKS];
static size_t spare_count;

static ucontext_t scheduler_context;
static const void *scheduler_stack;
static size_t scheduler_stack_size;

struct machine *machine_named(const char *name)
{
    static struct machine *machines;
    static int64_t count;
    const size_t length = strcspn(name, "-");
    for (struct machine *machine = machines; machine != NULL; machine = machine->next)
        if (strncmp(machine->name, name, length) == 0 && machine->name[length] == '\0')
            return machine;
    struct machine *machine = xcalloc(1, sizeof(*machine));
    text_append(machine->name, sizeof(machine->name), "%.*s", (int)length, name);
    machine->clock_offset = (1 + ++count * 7919 % 1000) * NS_PER_S;
    machine->identity.boot = machine->name;
    machine->next = machines;
    return machines = machine;
}

static bool is_before(const struct task *left, const struct task *right)
{
    return left->wake_at != right->wake_at ? left->wake_at < right->wake_at
                                           : left->order < right->order;
}

/* Puts the task where it belongs, starting from the free place at `index`. */
static void settle(struct task *task, size_t index)
{
    for (; index > 1 && is_before(task, queue[index / 2]); index /= 2)
        (queue[index] = queue[index / 2])->queue_index = index;
    for (size_t child = 2 * index; child <= queue_length; index = child, child *= 2) {
        child += child < queue_length && is_before(queue[child + 1], queue[child]);
        if (!is_before(queue[child], task))
            break;
        (queue[index] = queue[child])->queue_index = index;
    }
    (queue[index] = task)->queue_index = index;
}

static void reschedule(struct task *task, int64_t at)
{
    task->wake_at = at > virtual_now ? at : virtual_now;
    task->order = next_order++;
    settle(task, task->queue_index);
}

void task_wake(struct task *task, int64_t at)
{
    if (!task->has_ended && at < task->wake_at)
        reschedule(task, at);
}

static void begin_switch(const void *stack, size_t size)
{
    if (__sanitizer_start_switch_fiber != NULL)
        __sanitizer_start_switch_fiber(NULL, stack, size);
}

static void end_switch(const void **former_stack, size_t *size)
{
    if (__sanitizer_finish_switch_fiber != NULL)
        __sanitizer_finish_switch_fiber(NULL, former_stack, size);
}

static void return_to_scheduler(void)
{
    begin_switch(scheduler_stack, scheduler_stack_size);
    swapcontext(current->context, &scheduler_context);
    end_switch(NULL, NULL);
}

void task_wait(int64_t until)
{
    reschedule(current, until);
    return_to_scheduler();
}

void task_sleep(int64_t ns)
{
    for (const int64_t until = virtual_now + ns; virtual_now < until;)
        task_wait(until);
}

static void log_end(const struct task *task)
{
    const char *path = getenv("SIMULATION_LOG");
    FILE *log = path != NULL && task->role < TASK_RUNNER ? fopen(path, "ae") : NULL;
    if (log == NULL)
        return;
    fprintf(log, "%s %s %d %.1f\n", task_role_names[task->role], task->machine->name,
            WIFSIGNALED(task->wait_status) ? 128 + WTERMSIG(task->wait_status)
                                           : WEXITSTATUS(task->wait_status),
            (double)virtual_now / NS_PER_S);
    fclose(log);
}

static void end_task(struct task *task, int wait_status)
{
    task->has_ended = true;
    task->wait_status = wait_status;
    struct task *last = queue[queue_length--];
    if (last != task)
        settle(last, task->queue_index);
    spare_stacks[spare_count++] = task->stack;
    log_end(task);
    if (task->on_end != NULL)
        task->on_end(task->argument);
    sockets_close_all(task);
}

/* A child is always younger than its parent. */
static void end_family(struct task *task, int wait_status)
{
    end_task(task, wait_status);
    for (size_t i = (size_t)(task->pid - FIRST_PID); task->first_child != NULL && i < task_count;
         i++)
        if (!tasks[i]->has_ended && tasks[i]->parent != NULL && tasks[i]->parent->has_ended)
            end_task(tasks[i], W_EXITCODE(0, SIGKILL));
}

void task_kill(struct task *task)
{
    if (!task->has_ended)
        end_family(task, W_EXITCODE(0, SIGKILL));
}

static void enter_task(void)
{
    end_switch(&scheduler_stack, &scheduler_stack_size);
    const int status = current->run(current->argument);
    end_family(current, status < 0 ? W_EXITCODE(0, -status) : W_EXITCODE(status, 0));
    return_to_scheduler();
}

/* The context is kept above the stack. */
static void give_stack(struct task *task)
{
    char *memory = spare_count > 0 ? spare_stacks[--spare_count] : NULL;
    if (memory == NULL) {
        memory = mmap(NULL, STACK_SIZE + sizeof(ucontext_t), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED || queue_length == MOST_STACKS ||
            mprotect(memory, GUARD_SIZE, PROT_NONE) != 0)
            simulation_fail("there is no room for another task");
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, STACK_SIZE);
    task->stack = memory;
    task->context = (ucontext_t *)(void *)(memory + STACK_SIZE);
    getcontext(task->context);
    task->context->uc_stack = (stack_t){.ss_sp = task->stack, .ss_size = STACK_SIZE};
    makecontext(task->context, enter_task, 0);
    /* AddressSanitizer would otherwise clear its marks of the whole stack at each switch. */
    task->context->uc_stack.ss_size = 0;
}

struct task *task_start(struct task *parent, enum task_role role, struct machine *machine,
                        int (*run)(void *argument), void *argument)
{
    struct task *task = xmalloc(sizeof(*task));
    *task = (struct task){.pid = FIRST_PID + (pid_t)task_count,
                          .role = role,
                          .parent = parent,
                          .machine = machine,
                          .run = run,
                          .argument = argument,
                          .environment = environ,
                          .out = stdout,
                          .errors = stderr};
    if (parent != NULL) {
        task->next_sibling = parent->first_child;
        parent->first_child = task;
    }
    tasks = array_grow(tasks, task_count, sizeof(struct task *));
    tasks[task_count++] = task;
    give_stack(task);
    task->queue_index = ++queue_length;
    reschedule(task, virtual_now);
    return task;
}

struct task *task_with_pid(pid_t pid)
{
    return pid >= FIRST_PID && (size_t)(pid - FIRST_PID) < task_count ? tasks[pid - FIRST_PID]
                                                                      : NULL;
}

static void resume(struct task *task)
{
    current = task;
    environ = task->environment;
    stdout = task->out;
    stderr = task->errors;
    begin_switch(task->stack, STACK_SIZE);
    swapcontext(&scheduler_context, task->context);
    end_switch(NULL, NULL);
    task->environment = environ;
}

/* A task that is stopped for good, or that waits to bring a fault about, holds nobody up. */
static const struct task *find_unfinished(void)
{
    for (size_t i = 1; i <= queue_length; i++)
        if (queue[i]->role != TASK_SCENARIO && scenario_stopped_until(queue[i]) != NEVER &&
            queue[i]->role != TASK_RUNNER)
            return queue[i];
    return NULL;
}

void scheduler_run(int64_t limit)
{
    while (queue_length > 0 && queue[1]->wake_at <= limit) {
        struct task *task = queue[1];
        virtual_now = task->wake_at;
        const int64_t goes_on_at = scenario_stopped_until(task);
        task->was_stopped |= goes_on_at > virtual_now;
        if (goes_on_at > virtual_now)
            reschedule(task, goes_on_at);
        else
            resume(task);
    }
    const struct task *hung = find_unfinished();
    if (hung != NULL)
        simulation_fail("the %s on %s hangs", task_role_names[hung->role], hung->machine->name);
}
