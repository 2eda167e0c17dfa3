#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "cmd/commands.h"
#include "cmd/group.h"
#include "cmd/options.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/measure/collective.h"

enum {
    OP = KEYS_COMMAND,
    ENGINE,
    DTYPE,
    REDUCE,
    ROOT,
    TRACE,
};

static const struct argp_option option_list[] = {
    {NULL, 0, NULL, 0, "What to measure:", 1},
    {"op", OP, "LIST", 0,
     "all_reduce, broadcast, all_gather, reduce_scatter, all_to_all, or their codes 0 to 4 "
     "(default: all, which leaves out all_to_all)",
     0},
    {"engine", ENGINE, "NAME", 0, "ucx, ucc or nccl (default: ucx, and nccl for GPU memory)", 0},
    {"dtype", DTYPE, "TYPE", 0, "float32 (the default), float64, int32, int64, float16 or bfloat16",
     0},
    {"reduce", REDUCE, "OP", 0, "sum (the default), min, max or prod", 0},
    {"root", ROOT, "R", 0, "the rank that broadcasts (default: 0)", 0},
    {"trace", TRACE, "FILE", 0, "write a line of JSON for each operation and rank", 0},
    {0},
};

struct arguments {
    struct collective_options options;
    struct group_arguments group;
};

/* "AllReduce", "all-reduce" and "ALL_REDUCE" are all the same. */
static bool spells(const char *text, const char *name)
{
    for (;; text++, name++) {
        text += strspn(text, "_- ");
        name += strspn(name, "_");
        if (tolower((unsigned char)*text) != *name || *name == '\0')
            return *text == '\0' && *name == '\0';
    }
}

static size_t choose(const char *text, const char *const *names, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (spells(text, names[i]))
            return i;
    error_set(err, ERROR_USAGE, "'%s' is none of", text);
    for (size_t i = 0; i < count; i++)
        error_append(err, "%s %s", i == 0 ? "" : ",", names[i]);
    return 0;
}

static void add_op(struct collective_options *options, size_t op)
{
    for (size_t i = 0; i < options->op_count; i++)
        if (options->ops[i] == op)
            return;
    options->ops[options->op_count++] = (enum coll_op)op;
}

static size_t choose_op(const char *text, struct error *err)
{
    const char *names[COLL_OPS];
    for (size_t op = 0; op < COLL_OPS; op++) {
        if (collectives[op]->alias != NULL && spells(text, collectives[op]->alias))
            return op;
        names[op] = collectives[op]->name;
    }
    return choose(text, names, COLL_OPS, err);
}

static void set_ops(struct collective_options *options, const char *list, struct error *err)
{
    options->op_count = 0;
    for (char item[64]; err->kind == ERROR_NONE && text_next_item(&list, item, sizeof(item));) {
        struct error no_code = {0};
        uint64_t code = 0;
        /* Scripts depend on which rows "all" gives, so a later operation must be named. */
        if (spells(item, "all"))
            for (size_t op = 0; op <= COLL_REDUCE_SCATTER; op++)
                add_op(options, op);
        else if (units_parse_bits(item, &code, &no_code) != 0)
            add_op(options, choose_op(item, err));
        else if (code < COLL_OPS)
            add_op(options, code);
        else
            error_set(err, ERROR_USAGE,
                      "unknown(%" PRIu64 ") is no collective; the codes are 0 to %d", code,
                      COLL_OPS - 1);
    }
}

static void set_engine(struct collective_options *options, const char *name, struct error *err)
{
    const char *names[ENGINE_COUNT];
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        names[i] = engines[i]->name;
    options->engine =
        spells(name, "rccl") ? &engine_nccl : engines[choose(name, names, ENGINE_COUNT, err)];
}

static void finish(struct arguments *arguments, struct error *err)
{
    struct collective_options *options = &arguments->options;
    if (options->engine == NULL)
        options->engine = memory_is_gpu(arguments->group.options.end.memory[SIDE_LOCAL])
                              ? &engine_nccl
                              : &engine_ucx;
    if (options->trace != NULL &&
        (job_names_stdout(options->trace) ||
         output_find_writer(&arguments->group.output, options->trace) != NULL))
        error_set(err, ERROR_USAGE, "--trace needs a file of its own, apart from the report");
    options->shows_progress = !arguments->group.output.quiet;
    plan_finish(&options->plan, err);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct collective_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->plan;
        state->child_inputs[1] = &arguments->group;
        plan_init(&options->plan);
        options->plan.window = 1;
        set_ops(options, "all", &err);
        break;
    case OP:
        set_ops(options, arg, &err);
        break;
    case ENGINE:
        set_engine(options, arg, &err);
        break;
    case DTYPE:
        options->type = (enum coll_type)choose(arg, coll_type_names, COLL_TYPES, &err);
        break;
    case REDUCE:
        options->reduce = (enum coll_reduce)choose(arg, coll_reduce_names, COLL_REDUCES, &err);
        break;
    case ROOT:
        units_parse_count(arg, 0, TEAM_MAX_RANKS - 1, &options->root, &err);
        break;
    case TRACE:
        options->trace = arg;
        break;
    case ARGP_KEY_END:
        finish(arguments, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static int prepare(const void *given, const struct session_options *end, uint32_t ranks,
                   struct report *report, struct error *err)
{
    const struct collective_options *options = given;
    if (report != NULL)
        json_set(report->root, "plan", plan_describe(&options->plan, end->sleeps, end->tuned));
    if (options->root >= ranks)
        return fail(err, ERROR_USAGE, "--root is %" PRIu64 ", but the ranks are 0 to %u",
                    options->root, ranks - 1);
    if (report != NULL && options->trace != NULL && file_check_writable(options->trace, err) != 0)
        return -1;
    return engine_check(options->engine, end->memory[SIDE_LOCAL], options->type, err);
}

static int run(const void *options, struct coordinator *coordinator, struct error *err)
{
    return collective_run(options, coordinator, err);
}

int cmd_coll(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_plan, 0,
         "How (by default at 8,64,512,4K,16K,64K,256K,1M,4M, with 5 repeats and a window of 1):",
         2},
        {&options_group, 0, NULL, 3},
        {0},
    };
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .doc = "Measure collectives among ranks, and check every rank's result. Rank 0 prints the "
               "report.",
        .children = children,
    };
    static const struct group_command command = {"coll", TEAM_MAX_RANKS, true, prepare, run};
    struct arguments arguments = {0};
    options_parse(&argp, argc, argv, &arguments);
    return group_finish(&arguments.group, &command, &arguments.options);
}
