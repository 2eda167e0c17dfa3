/*
 * A scenario is lines, or parts between semicolons, of words. Each line has effects, and may limit
 * them to a place and a time. A later line overrides an earlier one. For example:
 *
 *     port=40Mb/s noise=2%; host=node3 cut at=1s for=1.5s every=4s; from=node1 to=node2 slower=10
 *
 * Where
 *   host=GLOB           those machines, and their links with others, in both directions
 *   from=GLOB to=GLOB   the links between two different machines, in one direction
 *   device=GLOB  size=SIZE  setting=NAME=VALUE    runners that use that device, size or setting
 *   with=TRAIT          GPU data: gpuN, at either end; far, if a GPU is not on the switch of its
 *                       adapter, or of the other GPU of its machine; crossing, between two rails
 *   shared              of two commands that run at once, the first one's setting counts for both
 * When
 *   at=TIME  for=TIME  every=TIME    `at` counts from the start, or from the first frame of
 *   on=TYPE                          that type, such as "connect"
 * Speeds
 *   port=RATE       of a machine's devices, each way (default: 100Gb/s)
 *   rate=RATE       of a bottleneck that all those links share
 *   latency=TIME    one way (default: 2us)
 *   slower=FACTOR   each operation takes that many times as long
 *   noise=PERCENT   the deviation of each batch's speed
 *   wander=PERCENT  the same of all links together, which changes every 100 ms
 *   outliers=PERCENT   of the batches, which are five times slower
 *   loss=PERCENT    of the packets; a loss that no later packet shows costs 200 ms
 *   drops=PERCENT   of the packets of a stream, which full queues lose at no cost
 *   nominal=RATE    that a device claims to have (default: 100Gb/s)
 *   cold=TIME       the first message of a row is that late
 * Faults of links
 *   stall           UCX moves nothing
 *   cut             the same, and the control connection is cut too
 *   largest=SIZE    a larger message never arrives
 *   fail            UCX reports an error
 *   corrupt         the data is wrong
 * Faults of machines, where WHO is coordinator, supervisor, runner or all
 *   kill=WHO  stop=WHO    SIGKILL, and SIGSTOP until the time is over
 *   quota=PERCENT   a CPU quota lets a runner have that share of its time, which slows its links
 *   crash           a runner aborts when it is to measure
 *   interrupt       the command gets SIGTERM
 *   unreachable     ssh fails
 *   login=TIME      ssh takes that long (default: 10ms)
 *   devices=LIST    a login arrives on the first (default: eth0)
 *   node=FILE       it also has the GPUs and adapters in that file, such as doubles/node.txt
 *   gpus=LIST       only these of the GPUs
 *   down  mtu=N     of a device (default: 9000)
 *   counter=NAME    this counter of a device rises by 20
 *   full=NAME       this counter of a device stays at its maximum
 *   cpu_wait=PERCENT   of the time, as a runner reports it
 *   traffic=RATE    of other programs, which a device's counters show
 * The simulation
 *   slack=TIME      timers go off only at multiples of this, which saves work in a long run
 *   limit=TIME      a process that still runs then counts as hung (default: 1h)
 *
 * The command runs on the machine "head".
 */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/base/units.h"
#include "tests/simulation/simulation.h"

enum value_kind {
    NO_VALUE,
    TEXT,
    NUMBER,
    RATE,
    TIME,
    PERCENT,
    SIZE,
};

static const struct {
    const char *name;
    enum value_kind kind;
} effects[EFFECT_COUNT] = {
    [EFFECT_PORT] = {"port", RATE},
    [EFFECT_RATE] = {"rate", RATE},
    [EFFECT_LATENCY] = {"latency", TIME},
    [EFFECT_SLOWER] = {"slower", NUMBER},
    [EFFECT_QUOTA] = {"quota", PERCENT},
    [EFFECT_NOISE] = {"noise", PERCENT},
    [EFFECT_OUTLIERS] = {"outliers", PERCENT},
    [EFFECT_WANDER] = {"wander", PERCENT},
    [EFFECT_LOSS] = {"loss", PERCENT},
    [EFFECT_DROPS] = {"drops", PERCENT},
    [EFFECT_NOMINAL] = {"nominal", RATE},
    [EFFECT_COLD] = {"cold", TIME},
    [EFFECT_LARGEST] = {"largest", SIZE},
    [EFFECT_STALL] = {"stall", NO_VALUE},
    [EFFECT_CUT] = {"cut", NO_VALUE},
    [EFFECT_FAIL] = {"fail", NO_VALUE},
    [EFFECT_CORRUPT] = {"corrupt", NO_VALUE},
    [EFFECT_CRASH] = {"crash", NO_VALUE},
    [EFFECT_KILL] = {"kill", TEXT},
    [EFFECT_STOP] = {"stop", TEXT},
    [EFFECT_INTERRUPT] = {"interrupt", NO_VALUE},
    [EFFECT_UNREACHABLE] = {"unreachable", NO_VALUE},
    [EFFECT_LOGIN] = {"login", TIME},
    [EFFECT_DEVICES] = {"devices", TEXT},
    [EFFECT_NODE] = {"node", TEXT},
    [EFFECT_GPUS] = {"gpus", TEXT},
    [EFFECT_DOWN] = {"down", NO_VALUE},
    [EFFECT_MTU] = {"mtu", NUMBER},
    [EFFECT_COUNTER] = {"counter", TEXT},
    [EFFECT_FULL] = {"full", TEXT},
    [EFFECT_CPU_WAIT] = {"cpu_wait", PERCENT},
    [EFFECT_TRAFFIC] = {"traffic", RATE},
    [EFFECT_SLACK] = {"slack", TIME},
    [EFFECT_LIMIT] = {"limit", TIME},
};

static struct rule *rules[EFFECT_COUNT];
static size_t awaited_triggers;

static double parse_value(enum value_kind kind, const char *text)
{
    struct error err = {0};
    double real = 0;
    int64_t ns = 0;
    uint64_t bytes = 0;
    char *end = NULL;
    if (kind == RATE)
        units_parse_rate(text, &real, &err);
    else if (kind == PERCENT)
        units_parse_percent(text, &real, &err);
    else if (kind == TIME)
        units_parse_duration(text, &ns, &err);
    else if (kind == SIZE)
        units_parse_size(text, &bytes, &err);
    else if (kind == NUMBER)
        real = strtod(text, &end);
    if (err.kind != ERROR_NONE || (end != NULL && *end != '\0') ||
        (kind == NO_VALUE) != (text[0] == '\0'))
        simulation_fail("the scenario has the bad value '%s'", text);
    return real + (double)ns + (double)bytes;
}

static bool parse_scope(struct rule *scope, const char *name, const char *value)
{
    static const char *const names[] = {"host", "from", "to", "device", "setting", "with", "on"};
    static const char *const time_names[] = {"at", "for", "every"};
    const char **const texts[] = {&scope->host,    &scope->from,  &scope->to,     &scope->device,
                                  &scope->setting, &scope->trait, &scope->trigger};
    int64_t *const times[] = {&scope->delay, &scope->length, &scope->period};
    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *texts[i] = value;
            return true;
        }
    }
    for (size_t i = 0; i < sizeof(time_names) / sizeof(*time_names); i++) {
        if (strcmp(name, time_names[i]) == 0) {
            *times[i] = (int64_t)parse_value(TIME, value);
            return true;
        }
    }
    if (strcmp(name, "size") == 0)
        scope->size = (uint64_t)parse_value(SIZE, value);
    scope->is_shared |= strcmp(name, "shared") == 0;
    return strcmp(name, "size") == 0 || strcmp(name, "shared") == 0;
}

static void parse_line(char *line)
{
    struct rule scope = {0};
    const char *values[EFFECT_COUNT] = {NULL};
    for (char *word = NULL; (word = strsep(&line, " ")) != NULL;) {
        const char *name = strsep(&word, "=");
        enum effect effect = 0;
        if (name[0] == '\0' || parse_scope(&scope, name, or_empty(word)))
            continue;
        while (effect < EFFECT_COUNT && strcmp(name, effects[effect].name) != 0)
            effect++;
        if (effect == EFFECT_COUNT)
            simulation_fail("the scenario has the unknown word '%s'", name);
        values[effect] = or_empty(word);
    }
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) {
        if (values[effect] == NULL)
            continue;
        struct rule *rule = xmalloc(sizeof(*rule));
        *rule = scope;
        rule->effect = effect;
        rule->text = values[effect];
        rule->value = parse_value(effects[effect].kind, rule->text);
        rule->start = rule->trigger != NULL ? NEVER : rule->delay;
        rule->next = rules[effect];
        rules[effect] = rule;
        awaited_triggers += rule->trigger != NULL;
    }
}

void scenario_parse(char *text)
{
    while (text != NULL)
        parse_line(strsep(&text, ";\n"));
}

const struct rule *scenario_rules(enum effect effect)
{
    return rules[effect];
}

static bool matches(const char *pattern, const struct machine *machine)
{
    return pattern == NULL || (machine != NULL && fnmatch(pattern, machine->name, 0) == 0);
}

static bool has_setting(const cJSON *settings, const char *assignment)
{
    char name[64] = "";
    const char *equals = strchrnul(assignment, '=');
    text_append(name, sizeof(name), "%.*s", (int)(equals - assignment), assignment);
    return *equals != '\0' && json_is(settings, name, equals + 1);
}

bool rule_covers(const struct rule *rule, const struct site *site)
{
    const bool names_machines = rule->host != NULL || rule->from != NULL || rule->to != NULL;
    return !(names_machines && site->from == site->to) &&
           (matches(rule->host, site->from) || matches(rule->host, site->to)) &&
           matches(rule->from, site->from) && matches(rule->to, site->to) &&
           (rule->device == NULL || fnmatch(rule->device, or_empty(site->device), 0) == 0) &&
           (rule->trait == NULL || text_list_has(or_empty(site->traits), rule->trait)) &&
           (rule->size == 0 || rule->size == site->size) &&
           (rule->setting == NULL ||
            has_setting(rule->is_shared ? runner_first_settings() : site->settings, rule->setting));
}

static int64_t phase_of(const struct rule *rule, int64_t at)
{
    return rule->period == 0 ? at - rule->start : (at - rule->start) % rule->period;
}

bool rule_is_in_force(const struct rule *rule, int64_t at)
{
    return at >= rule->start && (rule->length == 0 || phase_of(rule, at) < rule->length);
}

int64_t rule_next_change(const struct rule *rule, int64_t at)
{
    if (at < rule->start)
        return rule->start;
    const int64_t span = rule_is_in_force(rule, at) ? rule->length : rule->period;
    return span == 0 ? NEVER : at + span - phase_of(rule, at);
}

const struct rule *scenario_find(enum effect effect, const struct site *site)
{
    const struct rule *rule = rules[effect];
    while (rule != NULL && !(rule_is_in_force(rule, virtual_now) && rule_covers(rule, site)))
        rule = rule->next;
    return rule;
}

double scenario_value(enum effect effect, const struct site *site, double otherwise)
{
    const struct rule *rule = scenario_find(effect, site);
    return rule == NULL ? otherwise : rule->value;
}

const char *scenario_devices(const struct machine *machine)
{
    const struct rule *rule = scenario_find(EFFECT_DEVICES, &(struct site){.from = machine});
    return rule == NULL ? "eth0" : rule->text;
}

int64_t scenario_next_change(void)
{
    int64_t next = NEVER;
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++)
        for (const struct rule *rule = rules[effect]; rule != NULL; rule = rule->next)
            next = MIN(next, rule_next_change(rule, virtual_now));
    return next;
}

bool scenario_see_frame(const char *body, size_t length)
{
    const size_t before = awaited_triggers;
    for (enum effect effect = 0; effect < EFFECT_COUNT && awaited_triggers > 0; effect++) {
        for (struct rule *rule = rules[effect]; rule != NULL; rule = rule->next) {
            char opening[64] = "";
            if (rule->start != NEVER)
                continue;
            text_append(opening, sizeof(opening), "{\"type\":\"%s\"", rule->trigger);
            if (length < strlen(opening) || memcmp(body, opening, strlen(opening)) != 0)
                continue;
            rule->start = virtual_now + rule->delay;
            awaited_triggers--;
        }
    }
    return awaited_triggers != before;
}

void scenario_check_triggers(void)
{
    if (awaited_triggers > 0)
        simulation_fail("a frame that the scenario waits for has never come");
}

bool rule_names_task(const struct rule *rule, const struct task *task)
{
    return task->role != TASK_SCENARIO && matches(rule->host, task->machine) &&
           (strcmp(rule->text, "all") == 0 || strcmp(rule->text, task_role_names[task->role]) == 0);
}

int64_t scenario_stopped_until(const struct task *task)
{
    for (const struct rule *rule = rules[EFFECT_STOP]; rule != NULL; rule = rule->next)
        if (rule_is_in_force(rule, virtual_now) && rule_names_task(rule, task))
            return rule_next_change(rule, virtual_now);
    return virtual_now;
}

/* A task spins whenever it is not stopped. */
int64_t scenario_cpu_time(const struct task *task)
{
    int64_t ns = virtual_now;
    for (const struct rule *rule = rules[EFFECT_STOP]; rule != NULL; rule = rule->next) {
        if (virtual_now < rule->start || !rule_names_task(rule, task))
            continue;
        const int64_t periods = rule->period == 0 ? 0 : (virtual_now - rule->start) / rule->period;
        ns -= periods * rule->length +
              MIN(phase_of(rule, virtual_now), rule->length == 0 ? NEVER : rule->length);
    }
    return ns;
}
