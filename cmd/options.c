#include "cmd/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cmd/help.h"
#include "lib/clock.h"
#include "lib/compiler.h"
#include "lib/ucx/mailbox.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/negotiate.h"
#include "src/fs/excludes.h"
#include "src/fs/path_list.h"
#include "src/host/settings.h"

#define OWN_FORMATS "text, json, csv, markdown, html, junit or prometheus"

/* Below this, a stall cannot be told from a delay of the scheduler. */
#define SHORTEST_PERIOD_NS (10 * NS_PER_MS)

bool options_is_port(const char *argument)
{
    uint64_t port = 0;
    struct error ignored = {0};
    return units_parse_count(argument, 1, UINT16_MAX, &port, &ignored) == 0;
}

/* The values of what to measure. */

static void set_modes(struct arguments *arguments, const char *text, struct error *err)
{
    struct memory_choice memory;
    struct error no_memory = {0};
    if (plan_set_modes(&arguments->plan, text, err) == 0)
        return;
    /* To ucx_perftest, -m is the kind of memory. */
    if (memory_parse(text, &memory, &no_memory) == 0)
        error_hint(err, "for the kind of memory, give --mem %s", text);
    else if (strstr(text, "cuda") != NULL || strstr(text, "rocm") != NULL)
        error_hint(err, "for the kinds of memory, give --mem and --peer-mem");
}

static void set_tests(struct arguments *arguments, const char *text, struct error *err)
{
    if (plan_set_tests(&arguments->plan, text, err) == 0)
        return;
    /* To iperf3, -t is the time. */
    if (isdigit((unsigned char)text[0]))
        error_hint(err, "for that many seconds, run bench or mesh with --duration %.20s", text);
    else if (strchr(text, '_') != NULL)
        error_hint(err, "write ucx_perftest's tag_bw as -m tag -t bw; see ucxtool-equivalents(7)");
}

static void set_sizes(struct arguments *arguments, const char *text, struct error *err)
{
    if (plan_set_sizes(&arguments->plan, text, err) != 0 && text[0] == '-')
        error_hint(err, "to start a server, run 'ucxtool listen'");
}

static void set_batches(struct arguments *arguments, const char *text, struct error *err)
{
    plan_set_batches(&arguments->plan, text, err);
}

static void set_loads(struct arguments *arguments, const char *text, struct error *err)
{
    plan_set_loads(&arguments->plan, text, err);
}

static void set_rate(struct arguments *arguments, const char *text, struct error *err)
{
    units_parse_rate(text, &arguments->plan.rate, err);
}

/* To iperf3, -n and -w take a number of bytes. */
static void advise_on_count(const char *text, struct error *err)
{
    if (isdigit((unsigned char)text[0]) && strpbrk(text, "KMGkmg") != NULL)
        error_hint(err, EQUIVALENTS_PAGE);
}

static void advise_on_iters(const char *text, struct error *err)
{
    if (strcmp(text, "p") == 0)
        error_hint(err, "mpirun's -np is --ranks here");
    advise_on_count(text, err);
}

static void add_min_bandwidth(struct arguments *arguments, const char *text, struct error *err)
{
    plan_add_limit(&arguments->plan, LIMIT_BANDWIDTH, text, err);
}

static void add_max_latency(struct arguments *arguments, const char *text, struct error *err)
{
    plan_add_limit(&arguments->plan, LIMIT_P50, text, err);
}

static void add_max_p99(struct arguments *arguments, const char *text, struct error *err)
{
    plan_add_limit(&arguments->plan, LIMIT_P99, text, err);
}

static void set_profile(struct arguments *arguments, const char *text, struct error *err)
{
    profile_parse(text, &arguments->session.profile, err);
}

static void add_tunable(struct arguments *arguments, const char *text, struct error *err)
{
    tunables_add(&arguments->tune.tunables, text, err);
}

static void set_pattern(struct arguments *arguments, const char *text, struct error *err)
{
    struct mesh_options *mesh = &arguments->mesh;
    for (mesh->pattern = 0; mesh->pattern < PATTERN_COUNT; mesh->pattern++)
        if (strcasecmp(text, pattern_name(mesh->pattern)) == 0)
            return;
    error_set(err, ERROR_USAGE, "'%s' is not pairs, quick, incast, fanout or bisection", text);
}

/* The values of coll. */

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
        if (collectives[op].alias != NULL && spells(text, collectives[op].alias))
            return op;
        names[op] = collectives[op].name;
    }
    return choose(text, names, COLL_OPS, err);
}

static void set_ops(struct arguments *arguments, const char *list, struct error *err)
{
    struct collective_options *options = &arguments->coll;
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

static void set_engine(struct arguments *arguments, const char *text, struct error *err)
{
    const char *names[ENGINE_COUNT];
    for (size_t i = 0; i < ENGINE_COUNT; i++)
        names[i] = engines[i]->name;
    arguments->coll.engine =
        spells(text, "rccl") ? &engine_nccl : engines[choose(text, names, ENGINE_COUNT, err)];
}

static void set_dtype(struct arguments *arguments, const char *text, struct error *err)
{
    arguments->coll.type = (enum coll_type)choose(text, coll_type_names, COLL_TYPES, err);
}

static void set_reduce(struct arguments *arguments, const char *text, struct error *err)
{
    arguments->coll.reduce = (enum coll_reduce)choose(text, coll_reduce_names, COLL_REDUCES, err);
}

static void set_split(struct arguments *arguments, const char *text, struct error *err)
{
    struct collective_options *options = &arguments->coll;
    options->splits_by_mod = strncasecmp(text, "mod:", strlen("mod:")) == 0;
    if (options->splits_by_mod || strncasecmp(text, "div:", strlen("div:")) == 0)
        units_parse_count(strchr(text, ':') + 1, 1, TEAM_MAX_RANKS, &options->split_by, err);
    else
        error_set(err, ERROR_USAGE, "'%s' is neither mod:N nor div:N", text);
}

/* More paths may follow as operands, so this one joins them. It is a word of the command line. */
static void set_logs(struct arguments *arguments, const char *text, struct error *err)
{
    const union {
        const char *given;
        char *word;
    } path = {text};
    (void)err;
    arguments->operands[arguments->operand_count++] = path.word;
    arguments->coll.logs = arguments->operands;
}

/* The values of transfers. */

static void set_stripes(struct arguments *arguments, const char *text, struct error *err)
{
    uint64_t count = 0;
    units_parse_count(text, 1, JOB_MAX_STRIPES, &count, err);
    arguments->transfer.stripes = (uint32_t)count;
}

/* To scp, -P is the port. */
static void advise_on_pairs(const char *text, struct error *err)
{
    if (options_is_port(text))
        error_hint(err, "it counts connections, and a port goes in HOST:PORT or after -p");
}

static void set_tag(struct arguments *arguments, const char *text, struct error *err)
{
    units_parse_bits(text, &arguments->transfer.tag, err);
}

static void set_wanted_tag(struct arguments *arguments, const char *text, struct error *err)
{
    units_parse_masked(text, &arguments->transfer.tag, &arguments->transfer.tag_mask, err);
}

static void set_bwlimit(struct arguments *arguments, const char *text, struct error *err)
{
    units_parse_rate_limit(text, &arguments->transfer.most_bytes_per_s, err);
}

static void require_encryption(struct arguments *arguments, const char *text, struct error *err)
{
    (void)text, (void)err;
    arguments->session.encryption = ENCRYPTION_REQUIRED;
}

static void forgo_encryption(struct arguments *arguments, const char *text, struct error *err)
{
    (void)text, (void)err;
    arguments->session.encryption = ENCRYPTION_OFF;
}

static void add_exclude(struct arguments *arguments, const char *text, struct error *err)
{
    excludes_add(&arguments->excludes, text, false, err);
}

static void add_include(struct arguments *arguments, const char *text, struct error *err)
{
    excludes_add(&arguments->excludes, text, true, err);
}

static void add_exclude_file(struct arguments *arguments, const char *text, struct error *err)
{
    excludes_add_file(&arguments->excludes, text, err);
}

static void set_listed_paths(struct arguments *arguments, const char *text, struct error *err)
{
    free(arguments->listed_paths);
    arguments->transfer.sources.listed = arguments->listed_paths = path_list_read(text, err);
}

/* The values of cat. */

static void set_cat_mode(struct arguments *arguments, const char *text, struct error *err)
{
    arguments->cat.mode = mode_named(text);
    if (arguments->cat.mode == NULL || arguments->cat.mode->flow != FLOW_MESSAGES)
        error_set(err, ERROR_USAGE, "'%s' is not stream, tag or am", text);
}

static void set_cat_tag(struct arguments *arguments, const char *text, struct error *err)
{
    units_parse_masked(text, &arguments->cat.order.tag, &arguments->cat.order.tag_mask, err);
}

static void set_message_size(struct arguments *arguments, const char *text, struct error *err)
{
    uint64_t *size = &arguments->cat.order.message_size;
    if (units_parse_size(text, size, err) == 0 && (*size == 0 || *size > INBOX_LARGEST_MESSAGE))
        error_set(err, ERROR_USAGE, "'%s' is not from 1 byte to %s", text,
                  units_size(INBOX_LARGEST_MESSAGE).text);
}

static void refuse_key(struct arguments *arguments, const char *text, struct error *err)
{
    (void)arguments, (void)text;
    error_set(err, ERROR_USAGE, "cat has no key; for that, use 'ucxtool stream'");
}

/* The values of a listener. */

static void set_bind(struct arguments *arguments, const char *text, struct error *err)
{
    struct address *address = &arguments->listener.address;
    const uint16_t port = address->port;
    if (address_parse(address, text, err) == 0 && address->port == 0)
        address->port = port;
}

static void set_own_port(struct arguments *arguments, const char *text, struct error *err)
{
    uint64_t port = 0;
    units_parse_count(text, 0, UINT16_MAX, &port, err);
    arguments->listener.address.port = (uint16_t)port;
}

static void add_region(struct arguments *arguments, const char *text, struct error *err)
{
    service_add_region(&arguments->service, text, err);
}

static void add_handler(struct arguments *arguments, const char *text, struct error *err)
{
    service_add_handler(&arguments->service, text, err);
}

/* The values of a connection. */

static void set_peer_port(struct arguments *arguments, const char *text, struct error *err)
{
    struct address *address = &arguments->session.address;
    uint64_t port = 0;
    if (units_parse_count(text, 1, UINT16_MAX, &port, err) != 0)
        return;
    if (address->port != 0 && address->port != port)
        error_set(err, ERROR_USAGE, "two ports were given, %u and %" PRIu64, address->port, port);
    address->port = (uint16_t)port;
}

static void set_transports(struct arguments *arguments, const char *text, struct error *err)
{
    cJSON *settings = arguments->session.settings;
    if (settings_add_list(settings, "UCX_TLS", text, err) != 0)
        return;
    for (char *letter = json_get(settings, "UCX_TLS")->valuestring; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
}

static void add_setting(struct arguments *arguments, const char *text, struct error *err)
{
    settings_add(arguments->session.settings, text, err);
}

static void set_devices(struct arguments *arguments, const char *text, struct error *err)
{
    settings_add_list(arguments->session.own_settings[SIDE_LOCAL], "UCX_NET_DEVICES", text, err);
}

static void set_peer_devices(struct arguments *arguments, const char *text, struct error *err)
{
    settings_add_list(arguments->session.own_settings[SIDE_PEER], "UCX_NET_DEVICES", text, err);
}

static void set_data_ports(struct arguments *arguments, const char *range, struct error *err)
{
    const char *dash = strchrnul(range, '-');
    char text[32];
    uint64_t first = 0;
    uint64_t last = 0;
    struct error bad = {0};
    snprintf(text, sizeof(text), "%.*s", (int)(dash - range), range);
    if (units_parse_count(text, 1, UINT16_MAX, &first, &bad) != 0 ||
        units_parse_count(*dash == '-' ? dash + 1 : text, first, UINT16_MAX, &last, &bad) != 0) {
        error_set(err, ERROR_USAGE, "'%s' is not a range of ports; write one like 20000-20100",
                  range);
        return;
    }
    snprintf(text, sizeof(text), "%" PRIu64 "-%" PRIu64, first, last);
    json_set_text(arguments->session.own_settings[SIDE_LOCAL], "UCX_TCP_PORT_RANGE", text);
}

static void set_ssh_command(struct arguments *arguments, const char *text, struct error *err)
{
    arguments->session.ssh.enabled = true;
    if (setenv("UCXTOOL_SSH", text, 1) != 0)
        error_set(err, ERROR_SYSTEM, "out of memory");
}

/*
 * Other users can read a command line, so a value moves from there into the environment. A copy of
 * the shortened command line, as tune makes one, then still finds it.
 */
static void add_variable(struct arguments *arguments, const char *text, struct error *err)
{
    char *rest = strchrnul(text, '=');
    const size_t length = (size_t)(rest - text);
    char kept_as[256];
    bool is_name = length > 0 && !isdigit((unsigned char)text[0]);
    for (size_t i = 0; i < length; i++)
        is_name &= isalnum((unsigned char)text[i]) || text[i] == '_';
    if (!is_name) {
        error_set(err, ERROR_USAGE, "'%s' is not NAME or NAME=VALUE", text);
        return;
    }
    snprintf(kept_as, sizeof(kept_as), "UCXTOOL_PEER_ENV_%.*s", (int)length, text);
    if (*rest == '=' && setenv(kept_as, rest + 1, 1) != 0)
        error_set(err, ERROR_SYSTEM, "out of memory");
    explicit_bzero(rest, strlen(rest));
    const char *value = getenv(getenv(kept_as) != NULL ? kept_as : text);
    if (value == NULL)
        error_set(err, ERROR_USAGE, "%s is not set here; give NAME=VALUE", text);
    else if (!ssh_add_variable(&arguments->session.ssh, text, value))
        error_set(err, ERROR_USAGE, "the variables are longer than %d bytes together",
                  SSH_ENVIRONMENT_SIZE);
}

/* The values of compare. */

static void add_threshold(struct arguments *arguments, const char *text, struct error *err)
{
    rules_add(&arguments->comparison.rules, RULE_THRESHOLD, text, err);
}

static void add_only(struct arguments *arguments, const char *text, struct error *err)
{
    rules_add(&arguments->comparison.rules, RULE_ONLY, text, err);
}

static void add_ignored(struct arguments *arguments, const char *text, struct error *err)
{
    rules_add(&arguments->comparison.rules, RULE_IGNORE, text, err);
}

static void add_better(struct arguments *arguments, const char *text, struct error *err)
{
    rules_add(&arguments->comparison.rules, RULE_BETTER, text, err);
}

static void set_metric(struct arguments *arguments, const char *text, struct error *err)
{
    rules_set_metric(&arguments->comparison.rules, text, err);
}

/* The values of the output. */

static void set_format(struct arguments *arguments, const char *text, struct error *err)
{
    struct error unknown = {0};
    if (format_parse(text, &arguments->output.format, &unknown) != 0)
        error_set(err, ERROR_USAGE, "'%s' is not " OWN_FORMATS, text);
    else if (arguments->output.format == &format_gha)
        error_set(err, ERROR_USAGE, "only 'ucxtool report' prints gha, from a saved report");
}

static void set_any_format(struct arguments *arguments, const char *text, struct error *err)
{
    format_parse(text, &arguments->output.format, err);
}

static void set_json(struct arguments *arguments, const char *text, struct error *err)
{
    (void)text, (void)err;
    arguments->output.format = &format_json;
}

/* The offset of a member of struct arguments. It does not compile if that has another type. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a member's name cannot have them. */
#define AT(kind, member) \
    _Generic(((struct arguments *)NULL)->member, kind : offsetof(struct arguments, member))
/* NOLINTEND(bugprone-macro-parentheses) */

#define FLAG(member) .type = OPTION_FLAG, .offset = AT(bool, member)
#define EITHER(member) .type = OPTION_EITHER, .offset = AT(bool, member)
#define TEXT(member) .type = OPTION_TEXT, .offset = AT(const char *, member)
#define COUNT(member, least, most) \
    .type = OPTION_COUNT, .offset = AT(uint64_t, member), .min = (least), .max = (most)
#define SIZE(member) .type = OPTION_SIZE, .offset = AT(uint64_t, member)
#define DURATION(member) .type = OPTION_DURATION, .offset = AT(int64_t, member)
#define PERCENT(member) .type = OPTION_PERCENT, .offset = AT(double, member)
#define ADDRESS(member) .type = OPTION_ADDRESS, .offset = AT(struct address, member)
#define MEMORY(member)                                                 \
    .type = OPTION_MEMORY, .offset = AT(struct memory_choice, member), \
    .words = "host cuda cuda-managed rocm"
#define CPUS(member) .type = OPTION_CPUS, .offset = AT(const char *, member)
#define WRITTEN(member) TEXT(member), .writes = true
#define CALL(function) .type = OPTION_CALL, .set = (function)
#define GIVEN(member) .given = AT(bool, member)
#define BRIEF .brief = FOR_ALL

/* clang-format off */
const struct option_row option_table[] = {
    {.help = "What to measure:"},
    {"op", 0, "LIST", FOR_COLL, BRIEF, CALL(set_ops), GIVEN(coll.names_calls), .preset = "all",
     .words = "all_reduce broadcast all_gather reduce_scatter all_to_all sendrecv all",
     .help = "all_reduce, broadcast, all_gather, reduce_scatter, all_to_all, sendrecv, their codes "
             "0 to 5, or all, for the first four"},
    {"engine", 0, "NAME", FOR_COLL, BRIEF, CALL(set_engine), .words = "ucx ucc nccl",
     .help = "ucx, ucc or nccl (default: ucx, and nccl for GPU memory)"},
    {"dtype", 0, "TYPE", FOR_COLL, BRIEF, CALL(set_dtype), GIVEN(coll.names_calls), .preset = "float32",
     .words = "float32 float64 int32 int64 float16 bfloat16 int8",
     .help = "float32, float64, int32, int64, float16, bfloat16 or int8"},
    {"reduce", 0, "OP", FOR_COLL, CALL(set_reduce), GIVEN(coll.names_calls), .preset = "sum",
     .words = "sum min max prod avg", .help = "sum, min, max, prod or avg"},
    {"root", 0, "R", FOR_COLL, COUNT(coll.root, 0, TEAM_MAX_RANKS - 1), .preset = "0",
     GIVEN(coll.names_calls), .help = "the rank that broadcasts"},
    {"split", 0, "mod:N|div:N", FOR_COLL, BRIEF, CALL(set_split), GIVEN(coll.names_calls),
     .yields = true, .words = "mod: div:",
     .help = "run groups at once: of every Nth rank, or of N neighbours"},
    {"from", 0, "PATH...", FOR_COLL, BRIEF, CALL(set_logs), .yields = true,
     .help = "measure the calls in these NCCL or RCCL logs, or directories"},
    {"dry-run", 0, NULL, FOR_COLL, FLAG(coll.is_dry_run), .yields = true,
     .help = "with --from: print the mix of calls, and measure nothing"},
    {"trace", 0, "FILE", FOR_COLL, WRITTEN(coll.trace),
     .help = "write a line of JSON for each operation and rank"},
    {"pattern", 0, "NAME", FOR_MESH, BRIEF, CALL(set_pattern), .preset = "pairs",
     .words = "pairs quick incast fanout bisection",
     .help = "pairs (every link), quick (a ring, for a job prolog), incast (all into one), "
             "fanout (one to all) or bisection (half to half)"},
    {"root", 0, "RANK", FOR_MESH, COUNT(mesh.root, 0, MAX_RANKS - 1), GIVEN(has_root),
     .preset = "0", .help = "the receiver of an incast, or the sender of a fanout"},
    {"per-device", 0, NULL, FOR_MESH, BRIEF, FLAG(mesh.per_device),
     .help = "measure each rail by itself"},
    {"together", 0, NULL, FOR_MESH, FLAG(mesh.together), .yields = true,
     .help = "with --per-device: then use all rails at once, and name those that share a bottleneck"},
    {"tolerance", 0, "PERCENT", FOR_MESH, BRIEF, PERCENT(mesh.tolerance), .preset = "30%",
     .help = "a link is slow if its bandwidth is this far below a good link's"},
    {"mode", 'm', "LIST", FOR_PAIRS, BRIEF, CALL(set_modes), .preset = "tag",
     .words = "tag stream am put get atomic all",
     .help = "tag, stream, am, put, get, atomic or all"},
    {"test", 't', "LIST", FOR_PAIRS, BRIEF, CALL(set_tests), GIVEN(plan.tests_given),
     .preset = "lat,bw", .words = "lat bw bibw all", .help = "lat, bw, bibw or all"},
    {"sizes", 's', "LIST", FOR_MEASURING & ~FOR_MESH, BRIEF, CALL(set_sizes),
     GIVEN(plan.sizes_given), .preset = "8,64,512,4K,16K,64K,256K,1M,4M",
     .help = "sizes such as 8,4K,1M, or MIN:MAX[:FACTOR]"},
    {"sizes", 's', "LIST", FOR_MESH, BRIEF, CALL(set_sizes), GIVEN(plan.sizes_given),
     .help = "sizes such as 8,4K,1M, or MIN:MAX[:FACTOR] (default: latency at 8, bandwidth at 1M)"},
    {"window", 'w', "N", FOR_PAIRS, .brief = FOR_BENCH, COUNT(plan.window, 1, MAX_WINDOW),
     GIVEN(plan.window_given), .advise = advise_on_count, .preset = "32", .help = "messages in flight"},
    {"window", 'w', "N", FOR_COLL, BRIEF, COUNT(plan.window, 1, MAX_WINDOW),
     .advise = advise_on_count, .preset = "1", .help = "collectives that are timed together"},
    {"pairs", 'P', "N", FOR_PAIRS, .brief = FOR_BENCH, COUNT(plan.pairs, 1, MAX_RUNNERS),
     .preset = "1", .help = "pairs of processes that run at once"},
    {"threads", 'T', "N", FOR_BENCH | FOR_TUNE, COUNT(plan.threads, 1, MAX_THREADS), .yields = true,
     .preset = "1", .help = "threads in each process, each with its own worker"},
    {"shared-worker", 0, NULL, FOR_BENCH | FOR_TUNE, FLAG(session.params.shares_worker), .yields = true,
     .help = "all threads of a process use one worker"},
    {"batch", 0, "LIST", FOR_PAIRS, CALL(set_batches), .yields = true,
     .help = "time requests of this many blocks of each size, such as 64,4096"},
    {"scatter", 0, NULL, FOR_PAIRS, FLAG(plan.scatter), .yields = true,
     .help = "with --batch: put the blocks at random places of the pool"},
    {"pool", 0, "SIZE", FOR_PAIRS, SIZE(plan.pool), GIVEN(plan.pool_given), .yields = true,
     .help = "with --batch: the memory that holds the blocks at each end (default: one request)"},
    {"reverse", 'R', NULL, FOR_BENCH | FOR_TUNE, FLAG(plan.is_reversed), .yields = true,
     .help = "the peer sends, puts or gets, in place of this end"},
    {"rate", 0, "RATE", FOR_BENCH, CALL(set_rate), .yields = true,
     .help = "send no faster than this on each connection, such as 1Gb/s"},
    {"load", 0, "LIST", FOR_BENCH | FOR_TUNE, CALL(set_loads), .yields = true,
     .help = "measure latency idle and beside this much traffic, such as 50%,100% or 1Gb/s"},

    {.help = "How long:"},
    {"time", 0, "DURATION", FOR_MEASURING, DURATION(plan.time), GIVEN(plan.time_given),
     .preset = "50ms", .help = "measure each size this long in each repeat"},
    {"iters", 'n', "N", FOR_MEASURING, COUNT(plan.iterations, 1, PLAN_MAX_ITERATIONS),
     .advise = advise_on_iters, .help = "run N iterations, instead of a time"},
    {"warmup", 0, "N", FOR_MEASURING, COUNT(plan.warmup, 0, PLAN_MAX_ITERATIONS),
     GIVEN(plan.fixed_warmup), .help = "untimed iterations before each size (default: by time)"},
    {"repeats", 'r', "N", FOR_MEASURING & ~FOR_MESH, .brief = FOR_BENCH | FOR_COLL,
     COUNT(plan.repeats, 1, PLAN_MAX_REPEATS), GIVEN(plan.repeats_given), .preset = "5",
     .help = "measure N times, in new processes"},
    {"repeats", 'r', "N", FOR_MESH, COUNT(plan.repeats, 1, PLAN_MAX_REPEATS),
     GIVEN(plan.repeats_given), .preset = "1", .help = "measure N times, in new processes"},
    {"duration", 0, "DURATION", FOR_BENCH | FOR_MESH, BRIEF, DURATION(plan.duration),
     .min = SHORTEST_PERIOD_NS,
     .help = "run this long, and report intervals and stalls (by default of bandwidth at 1M)"},
    {"interval", 0, "DURATION", FOR_BENCH | FOR_MESH, DURATION(plan.interval),
     .min = SHORTEST_PERIOD_NS, .help = "the length of each interval (default: 1s)"},

    {.help = "Limits; a miss gives status 1:"},
    {"min-bandwidth", 0, "RATE[@SIZE]", FOR_BENCH | FOR_GROUPS, BRIEF, CALL(add_min_bandwidth),
     .help = "the least at SIZE (default: the largest size)"},
    {"max-latency", 0, "DURATION[@SIZE]", FOR_BENCH | FOR_GROUPS, .brief = FOR_BENCH,
     CALL(add_max_latency), .help = "the highest p50 at SIZE (default: the smallest)"},
    {"max-p99", 0, "DURATION[@SIZE]", FOR_BENCH | FOR_GROUPS, CALL(add_max_p99),
     .help = "the highest p99 at SIZE (default: the smallest)"},
    {"max-stall", 0, "DURATION", FOR_BENCH | FOR_MESH, DURATION(plan.max_stall),
     .min = SHORTEST_PERIOD_NS, .help = "the longest time in which nothing moves"},

    {.help = "As another library does:"},
    {"like", 0, "ucxx|nixl", FOR_BENCH | FOR_TUNE, .brief = FOR_TUNE, CALL(set_profile),
     .help = "use that library's error handling and UCX settings"},
    {"like", 0, "ucxx|nixl", FOR_MESH, CALL(set_profile), .yields = true,
     .help = "use that library's error handling and UCX settings"},
    {"error-handling", 0, "none|peer", FOR_BENCH | FOR_TUNE, EITHER(session.params.handles_peer_errors),
     GIVEN(session.error_handling_given), .preset = "none",
     .help = "whether UCX must notice a dead peer"},

    {.help = "The search:"},
    {"try", 0, "NAME=VALUE,...", FOR_TUNE, BRIEF, CALL(add_tunable),
     .help = "try these values of a UCX setting; may be repeated (default: the settings that "
             "matter)"},
    {"budget", 0, "DURATION", FOR_TUNE, BRIEF, DURATION(tune.budget), .preset = "2m",
     .help = "end within this time"},
    {"threshold", 0, "PERCENT", FOR_TUNE, BRIEF, PERCENT(tune.threshold), .preset = DEFAULT_THRESHOLD,
     .help = "how much slower any one row may get"},
    {"write", 0, "FILE", FOR_TUNE, BRIEF, WRITTEN(tune.conf_path),
     .help = "write the best settings to FILE, in the form of a ucx.conf"},
    {"both-ends", 0, NULL, FOR_TUNE, BRIEF, FLAG(tune.both_ends),
     .help = "every peer gets that FILE, so also write the settings that both ends must share"},

    {.help = "The comparison:"},
    {"threshold", 0, "PERCENT[@GLOB]", FOR_COMPARE, BRIEF, CALL(add_threshold), .preset = DEFAULT_THRESHOLD,
     .help = "the smallest change that matters, in all rows or in those whose id matches"},
    {"only", 0, "GLOB", FOR_COMPARE, BRIEF, CALL(add_only), .yields = true,
     .help = "judge only the rows whose id matches"},
    {"ignore", 0, "GLOB", FOR_COMPARE, BRIEF, CALL(add_ignored), .yields = true,
     .help = "show the rows whose id matches, but do not judge them"},
    {"metric", 0, "p50|mean|p99", FOR_COMPARE, BRIEF, CALL(set_metric), .yields = true,
     .help = "judge latency by this figure alone (default: p50, and a much worse tail)"},
    {"better", 0, "WAY[@GLOB]", FOR_COMPARE, CALL(add_better), .yields = true, .words = "higher lower",
     .help = "higher or lower: which way another benchmark's numbers are better"},
    {"allow-inconclusive", 0, NULL, FOR_COMPARE, FLAG(comparison.allows_inconclusive), .yields = true,
     .help = "pass a row that is not decided, even if it may be worse"},
    {"strict", 0, NULL, FOR_COMPARE, BRIEF, FLAG(comparison.strict),
     .help = "fail on an inconclusive row too"},
    {"trend", 0, NULL, FOR_COMPARE, BRIEF, FLAG(finds_trend),
     .help = "find where each row changed in many reports, oldest first"},
    {"since", 0, "LABEL", FOR_COMPARE, TEXT(comparison.since), .yields = true,
     .help = "with --trend: judge from that report on, which accepts an earlier change"},
    {"run", 0, NULL, FOR_COMPARE, BRIEF, FLAG(comparison.runs),
     .help = "run two shell commands in turns, each of which prints a report"},
    {"budget", 0, "DURATION", FOR_COMPARE, BRIEF, DURATION(comparison.budget),
     .help = "with --run: take at most this long in all"},
    {"rounds", 0, "N", FOR_COMPARE, BRIEF, COUNT(comparison.rounds, 1, MAX_ROUNDS),
     .help = "with --run: run each command at most N times (default: 24; bench and coll get more, "
             "for up to a minute)"},
    {"timeout", 0, "DURATION", FOR_COMPARE, BRIEF, DURATION(comparison.timeout),
     .help = "with --run: the time limit for one run of a command (default: none)"},
    {"whole", 0, NULL, FOR_COMPARE, BRIEF, FLAG(comparison.runs_whole),
     .help = "with --run: let one command end before the other starts"},
    {"history", 0, "FILE", FOR_COMPARE, WRITTEN(comparison.history), .yields = true,
     .help = "with --run: append the second command's measurements to FILE, for --trend"},

    {.help = "Ranks (by default those of srun, mpirun or torchrun):"},
    {"ranks", 0, "N", FOR_GROUPS, BRIEF, COUNT(group.ranks, 1, MAX_RANKS),
     .help = "start N ranks, on this machine or over --hosts"},
    {"hosts", 0, "LIST|@FILE", FOR_GROUPS, BRIEF, TEXT(group.hosts),
     .help = "start a rank on each host through ssh, such as on node[1-4]"},
    {"rank", 0, "R", FOR_GROUPS, COUNT(group.rank, 0, MAX_RANKS - 1), GIVEN(group.has_rank),
     .help = "be rank R of --ranks, which are each started by hand"},
    {"rendezvous", 0, "HOST:PORT", FOR_GROUPS, ADDRESS(group.rendezvous),
     .help = "where rank 0 waits for the others"},

    {.help = "The transfer:"},
    {"listen", 'l', NULL, FOR_STREAM | FOR_STREAM_LISTEN, BRIEF, FLAG(listens),
     .help = "wait for one client, with the options of 'ucxtool stream --listen --help'"},
    {"delete", 0, NULL, FOR_SYNC, BRIEF, FLAG(transfer.policy.deletes),
     .help = "delete what the source directories lack, unless it is excluded"},
    {"allow-empty-source", 0, NULL, FOR_SYNC, FLAG(transfer.policy.allows_empty_source),
     .help = "let --delete empty the destination"},
    {"skip-changing", 0, NULL, FOR_SYNC, FLAG(transfer.policy.skips_changing),
     .help = "leave out files that keep being rewritten, deliver the rest, and exit 7"},
    /* GIVEN sets the second flag of each of these two. */
    {"delete-before", 0, NULL, FOR_SYNC, FLAG(transfer.policy.deletes_first),
     GIVEN(transfer.policy.deletes), .help = "as --delete, but before any data moves, to make room"},
    {"archive", 'a', NULL, FOR_SYNC, BRIEF, FLAG(transfer.policy.keeps_owner),
     GIVEN(transfer.policy.keeps_group),
     .help = "keep groups, and as root owners; trees, symlinks, modes, times and holes are always "
             "kept, so -l, -p, -t, -S and -P change nothing"},
    {"hard-links", 'H', NULL, FOR_SYNC, BRIEF, FLAG(transfer.policy.keeps_hard_links),
     .help = "keep hard links"},
    {"owner", 'o', NULL, FOR_SYNC, FLAG(transfer.policy.keeps_owner), .help = "as root, keep owners"},
    {"group", 'g', NULL, FOR_SYNC, FLAG(transfer.policy.keeps_group), .help = "keep groups"},
    {"copy-links", 'L', NULL, FOR_SYNC, FLAG(transfer.policy.follows_links),
     .help = "copy what symlinks lead to"},
    {"copy-unsafe-links", 0, NULL, FOR_SYNC, FLAG(transfer.policy.follows_unsafe_links),
     .help = "the same, but only for those that lead out of the sources"},
    {"update", 'u', NULL, FOR_SYNC, FLAG(transfer.policy.keeps_newer),
     .help = "leave files alone that are newer in the destination"},
    {"files-from", 0, "FILE", FOR_SYNC, CALL(set_listed_paths),
     .help = "copy only the paths in FILE, which start in SOURCE"},
    {"recursive", 'r', NULL, FOR_SYNC, FLAG(transfer.policy.recurses),
     .help = "with --files-from, copy listed directories with all that is in them"},
    {"mkpath", 0, NULL, FOR_SYNC, FLAG(transfer.policy.makes_parents),
     .help = "make the missing parents of the destination"},
    /* With rsync, these four give the same tree as --delete, and the next ones change nothing in it. */
    {"del", 0, NULL, FOR_SYNC, FLAG(transfer.policy.deletes)},
    {"delete-during", 0, NULL, FOR_SYNC, FLAG(transfer.policy.deletes)},
    {"delete-delay", 0, NULL, FOR_SYNC, FLAG(transfer.policy.deletes)},
    {"delete-after", 0, NULL, FOR_SYNC, FLAG(transfer.policy.deletes)},
    {"human-readable", 'h', .commands = FOR_SYNC},
    {"compress", 'z', .commands = FOR_SYNC},
    {"compress-level", 0, "N", .commands = FOR_SYNC},
    {"compress-choice", 0, "NAME", .commands = FOR_SYNC},
    {"info", 0, "FLAGS", .commands = FOR_SYNC},
    {"stats", .commands = FOR_SYNC},
    {"whole-file", 'W', .commands = FOR_SYNC},
    {"no-whole-file", .commands = FOR_SYNC},
    {"delay-updates", .commands = FOR_SYNC},
    {"partial-dir", 0, "DIR", .commands = FOR_SYNC},
    {"no-inc-recursive", .commands = FOR_SYNC},
    {"no-i-r", .commands = FOR_SYNC},
    {"no-motd", .commands = FOR_SYNC},
    {"fsync", .commands = FOR_SYNC},
    {"secluded-args", 's', .commands = FOR_SYNC},
    {"protect-args", .commands = FOR_SYNC, .yields = true},
    {"links", 'l', .commands = FOR_SYNC},
    {"perms", 'p', .commands = FOR_SYNC},
    {"times", 't', .commands = FOR_SYNC},
    {"sparse", 'S', .commands = FOR_SYNC},
    {"progress", 'P', .commands = FOR_SYNC},
    {"partial", .commands = FOR_SYNC},
    {"hosts", 0, "LIST|@FILE", FOR_SEND, BRIEF, TEXT(transfer.hosts),
     .help = "send to many hosts, such as node[1-64], which relay the data"},
    {"as", 0, "NAME", FOR_SEND, BRIEF, TEXT(transfer.sources.as),
     .help = "store it under NAME; stdin needs this to go into a directory"},
    {"no-clobber", 0, NULL, FOR_SEND, BRIEF, FLAG(transfer.policy.no_clobber),
     .help = "refuse if any file would be replaced"},
    {"manifest", 0, "FILE", FOR_SEND, TEXT(transfer.sources.manifest),
     .help = "list each file's checksum in FILE, for 'xxhsum -c'"},
    {"no-file-checksum", 0, NULL, FOR_SEND, FLAG(transfer.policy.no_file_checksum),
     .help = "with -P: check each connection's part, and report no checksum of the whole file"},
    {"output", 'o', "FILE", FOR_GET | FOR_RECV, BRIEF, WRITTEN(transfer.output),
     .help = "write to FILE, which appears when complete (default: stdout)"},
    {"dir", 0, "DIR", FOR_GET, BRIEF, TEXT(transfer.directory),
     .help = "pull a tree or a file into DIR, with its modes and times"},
    {"dir", 0, "DIR", FOR_RECV, BRIEF, TEXT(transfer.directory),
     .help = "take files and trees into DIR, under their own names"},
    {"offset", 0, "SIZE", FOR_GET, BRIEF, SIZE(transfer.offset), GIVEN(transfer.has_offset),
     .preset = "0", .help = "start here"},
    {"offset", 0, "SIZE", FOR_PUT, BRIEF, SIZE(transfer.offset), GIVEN(transfer.has_offset),
     .help = "write in place from here (default: a region from 0; a file is replaced whole)"},
    {"length", 0, "SIZE", FOR_GET, BRIEF, SIZE(transfer.length), GIVEN(transfer.has_length),
     .help = "read this much (default: to the end)"},
    {"resume", 0, NULL, FOR_SEND, BRIEF, FLAG(transfer.policy.resumes),
     .help = "check what an earlier attempt left, and send only the rest"},
    {"resume", 0, NULL, FOR_GET, BRIEF, FLAG(transfer.policy.resumes),
     .help = "with --dir: check what an earlier attempt left, and get only the rest"},
    {"pairs", 0, "N", FOR_SYNC, CALL(set_stripes),
     .help = "use N connections (default: enough to fill the link)"},
    {"pairs", 'P', "N", FOR_SEND, BRIEF, CALL(set_stripes), .advise = advise_on_pairs,
     .help = "use N connections (default: enough to fill the link)"},
    {"pairs", 'P', "N", FOR_GET, BRIEF, CALL(set_stripes), .advise = advise_on_pairs,
     .help = "with --dir: use N connections (default: enough to fill the link)"},
    {"tag", 0, "N", FOR_SEND, CALL(set_tag), .preset = "0",
     .help = "the 64-bit tag that a recv may match"},
    {"tag", 0, "N[/MASK]", FOR_RECV, BRIEF, CALL(set_wanted_tag),
     .help = "refuse a sender whose tag differs in the bits of MASK"},
    {"data", 0, "TEXT", FOR_AM, BRIEF, TEXT(transfer.data),
     .help = "send TEXT instead of a file or stdin"},
    {"header", 0, "TEXT", FOR_AM, BRIEF, TEXT(transfer.header),
     .help = "give the handler TEXT in $UCXTOOL_HEADER"},
    {"lines", 0, NULL, FOR_AM, BRIEF, FLAG(transfer.policy.by_line),
     .help = "send each line as a message; the replies come in order"},
    {"bwlimit", 0, "RATE", FOR_SENDERS, BRIEF, CALL(set_bwlimit),
     .help = "send no faster than this, such as 100MB/s; a bare number is KiB/s"},
    {"no-encrypt", 0, NULL, FOR_TRANSFERS, BRIEF, CALL(forgo_encryption),
     .help = "send the data in clear text"},
    {"encrypt", 0, NULL, FOR_TRANSFERS, CALL(require_encryption),
     .help = "insist on encryption, even within one machine"},
    {"no-sync", 0, NULL, FOR_TRANSFERS, FLAG(transfer.policy.no_sync),
     .help = "succeed before what was written is on the disk"},

    {.help = "Which files:"},
    {"skip-unchanged", 0, NULL, FOR_TREES, .brief = FOR_SEND | FOR_GET,
     FLAG(transfer.policy.skips_unchanged), GIVEN(chooses_files),
     .help = "skip unchanged files, and send only the changed blocks of large ones"},
    {"checksum", 'c', NULL, FOR_TREES, .brief = FOR_SYNC,
     FLAG(transfer.policy.compares_contents), GIVEN(chooses_files),
     .help = "skip unchanged files, by their contents instead of their times"},
    {"exclude", 0, "PATTERN", FOR_TREES, BRIEF, CALL(add_exclude), GIVEN(chooses_files),
     .help = "leave out what matches, as rsync does; may be repeated"},
    {"include", 0, "PATTERN", FOR_TREES, .brief = FOR_SYNC, CALL(add_include), GIVEN(chooses_files),
     .help = "keep what matches, whatever a later --exclude says"},
    {"exclude-from", 0, "FILE", FOR_TREES, CALL(add_exclude_file), GIVEN(chooses_files),
     .help = "read patterns from FILE, one on each line"},
    {"omit-dir-times", 'O', NULL, FOR_TREES, FLAG(transfer.policy.omits_directory_times),
     GIVEN(chooses_files), .help = "do not set the times of directories"},
    {"omit-dir-modes", 0, NULL, FOR_TREES, FLAG(transfer.policy.omits_directory_modes),
     GIVEN(chooses_files), .help = "let existing directories keep their modes"},
    {"exact-modes", 0, NULL, FOR_TREES, FLAG(transfer.policy.exact_modes), GIVEN(chooses_files),
     .help = "keep modes even if that opens a copy to another group"},
    {"dry-run", 'n', NULL, FOR_TREES, BRIEF, FLAG(transfer.policy.is_dry_run),
     GIVEN(chooses_files), .help = "list what would change, and change nothing"},
    {"verbose", 'v', NULL, FOR_TREES, .brief = FOR_SYNC, FLAG(transfer.policy.lists_changes),
     GIVEN(chooses_files), .help = "list what has changed"},

    {.help = "Messages:"},
    {"probe", 0, NULL, FOR_CAT, BRIEF, FLAG(cat.order.probes),
     .help = "only connect, and report the time, the dialect and the transports"},
    {"mode", 'm', "stream|tag|am", FOR_CAT, BRIEF, CALL(set_cat_mode),
     .help = "the kind of messages (default: stream, or tag for ucxx)"},
    {"dialect", 0, "raw|ucxx", FOR_CAT, BRIEF, EITHER(cat.order.speaks_ucxx), .preset = "raw",
     .help = "ucxx is for UCXX, hip-ucxx and ucx-py"},
    {"replies", 0, "N", FOR_CAT, BRIEF, COUNT(cat.order.replies, 0, UINT32_MAX),
     GIVEN(cat.order.has_replies), .help = "end once N messages have come back"},
    {"lines", 0, NULL, FOR_CAT, BRIEF, FLAG(cat.order.by_line),
     .help = "send each line as a message"},
    {"message-size", 0, "SIZE", FOR_CAT, CALL(set_message_size),
     .help = "send messages of SIZE (default: each read is one)"},
    {"tag", 0, "N[/MASK]", FOR_CAT, BRIEF, CALL(set_cat_tag), GIVEN(cat.order.has_tag),
     .help = "the tag to send and to receive (default: send 0, receive any)"},
    {"am-id", 0, "N", FOR_CAT, COUNT(cat.order.am_id, 0, UINT16_MAX), GIVEN(has_am_id),
     .preset = "0", .help = "the id of active messages"},

    {.help = "Listening:"},
    {"listen", 'l', NULL, FOR_CAT, BRIEF, FLAG(listens), .help = "wait for one client"},
    {"port", 'p', "PORT", FOR_CAT, BRIEF, COUNT(cat_port, 0, UINT16_MAX), GIVEN(has_cat_port),
     .help = "the port; with --listen, 0 picks a free one"},
    {"bind", 0, "ADDR", FOR_CAT, BRIEF, ADDRESS(cat_bind),
     .help = "listen on this address (default: 127.0.0.1)"},
    {"port", 'p', "PORT", FOR_SERVERS, BRIEF, CALL(set_own_port), .preset = "13370",
     .help = "listen on this port; 0 picks a free one"},
    {"bind", 0, "ADDR", FOR_SERVERS, BRIEF, CALL(set_bind),
     .help = "listen on this address (default: every one)"},
    {"port-file", 0, "FILE", FOR_SERVERS | FOR_CAT, WRITTEN(listener.port_file),
     .help = "write the port to FILE once clients are accepted"},
    {"once", 0, NULL, FOR_LISTEN, BRIEF, FLAG(listener.once), .help = "exit after one client"},
    {"max-clients", 0, "N", FOR_LISTEN, COUNT(listener.max_clients, 1, LISTENER_MAX_CLIENTS),
     .preset = "64", .help = "refuse clients beyond N at a time"},

    {.help = "For transfers:"},
    {"dir", 0, "DIR", FOR_LISTEN, BRIEF, TEXT(service.directory),
     .help = "let send and put write under DIR, and get read from it"},
    {"read-only", 0, NULL, FOR_LISTEN, BRIEF, FLAG(service.read_only),
     .help = "allow only get under DIR"},
    {"require-encryption", 0, NULL, FOR_LISTEN, BRIEF, CALL(require_encryption),
     .help = "refuse transfers in clear text"},
    {"region", 0, "NAME=SIZE[:MEM]", FOR_LISTEN, BRIEF, CALL(add_region),
     .help = "hold memory for put and get; may be repeated"},
    {"handler", 0, "NAME=COMMAND", FOR_LISTEN, BRIEF, CALL(add_handler),
     .help = "run COMMAND for each message of am; may be repeated"},
    {"handler-timeout", 0, "DURATION", FOR_LISTEN, DURATION(service.handler_timeout),
     .preset = "1m", .help = "kill a handler that takes longer for one message"},

    {.help = "Through ssh:"},
    {"ssh", 0, NULL, FOR_SSH & FOR_CLIENTS, BRIEF, FLAG(session.ssh.enabled),
     .help = "start ucxtool there through ssh, with no listener; the data bypasses ssh"},
    {"ssh", 0, NULL, FOR_SYNC | FOR_GROUPS, FLAG(session.ssh.enabled),
     .help = "not needed, as other hosts are always reached through ssh"},
    {"ssh", 0, NULL, FOR_AM | FOR_STREAM, FLAG(session.ssh.enabled),
     .help = "refused, as this command needs a listener"},
    {"rsh", 'e', "COMMAND", FOR_SSH, .brief = FOR_SYNC | FOR_GROUPS | FOR_INFO,
     CALL(set_ssh_command), .yields = true,
     .help = "log in with this, such as 'ssh -p 2222' (default: $UCXTOOL_SSH, else ssh)"},
    {"peer-program", 0, "PATH", FOR_STARTERS, TEXT(session.ssh.program),
     .help = "the ucxtool there (default: this one's path, else the one on PATH)"},
    {"peer-env", 0, "NAME[=VALUE]", FOR_STARTERS, CALL(add_variable),
     .help = "set this variable there (default: to its value here)"},
    {"peer-dir", 0, "DIR", FOR_CLIENTS, .brief = FOR_SEND | FOR_PUT | FOR_GET,
     TEXT(session.ssh.directory), .help = "with --ssh: the directory there (default: the home)"},

    {.help = "Connection:"},
    {"port", 'p', "PORT", FOR_CLIENTS, .brief = FOR_INFO | FOR_PUT | FOR_AM | FOR_STREAM,
     CALL(set_peer_port), .help = "the listener's port, if HOST has none (default: 13370)"},
    {"transports", 0, "LIST", FOR_ENDS, BRIEF, CALL(set_transports), .yields = true,
     .words = "tcp shm rc dc ud ib",
     .help = "those that UCX may use, such as tcp, shm or rc"},
    {"tls", 0, "LIST", FOR_ENDS, CALL(set_transports), .words = "tcp shm rc dc ud ib",
     .help = "the same as --transports; it is not about encryption"},
    {"ucx", 0, "NAME=VALUE", FOR_ENDS, CALL(add_setting), .help = "a UCX setting; may be repeated"},
    {"tuned", 0, NULL, FOR_CLIENTS | FOR_GROUPS, FLAG(session.params.tuned),
     .help = "use faster settings than UCX's defaults, as transfers do"},
    {"device", 0, "LIST", FOR_ENDS, .brief = FOR_BENCH | FOR_INFO | FOR_SERVERS, CALL(set_devices),
     .help = "this end's network devices (default: every RDMA port, and the interface of the "
             "control connection)"},
    {"peer-device", 0, "LIST", FOR_CLIENTS | FOR_SYNC, CALL(set_peer_devices),
     .help = "the peer's network devices"},
    {"cpu", 0, "LIST", FOR_ENDS, CPUS(session.cpus[SIDE_LOCAL]),
     .help = "pin this end to these CPUs, such as 0-3,8"},
    {"peer-cpu", 0, "LIST", FOR_CLIENTS, CPUS(session.cpus[SIDE_PEER]),
     .help = "pin the peer to these CPUs"},
    {"mem", 0, "MEM", FOR_PATHS, .brief = FOR_MEASURING | FOR_INFO,
     MEMORY(session.memory[SIDE_LOCAL]), GIVEN(session.memory_given[SIDE_LOCAL]),
     .help = "where this end's buffers are: host, cuda[:N], cuda-managed[:N] or rocm[:N]"},
    {"peer-mem", 0, "MEM", FOR_CLIENTS, MEMORY(session.memory[SIDE_PEER]),
     GIVEN(session.memory_given[SIDE_PEER]),
     .help = "where the peer's buffers are (default: as --mem)"},
    {"staged", 0, NULL, FOR_CLIENTS, FLAG(session.staged),
     .help = "take GPU data through host buffers, even where UCX can reach it"},
    {"wait", 0, "spin|sleep", FOR_PATHS & ~FOR_TRANSFERS, EITHER(session.params.sleeps), .preset = "spin",
     .help = "how to wait for messages"},
    {"wait", 0, "spin|sleep", FOR_TRANSFERS, EITHER(session.params.sleeps), .preset = "sleep",
     .help = "how to wait for messages"},
    {"expect-transport", 0, "NAME", FOR_PATHS, TEXT(session.expected.transport),
     .words = "tcp shm rdma rc dc ud",
     .help = "exit 1 unless all data went over NAME: a UCX transport, or shm, rdma, rc, dc or ud"},
    {"expect-rails", 0, "N", FOR_BENCH, COUNT(session.expected.rails, 1, MAX_RUNNERS), .yields = true,
     .help = "exit 1 unless the largest messages went over N network devices or more"},
    {"expect-direct", 0, NULL, FOR_PATHS, FLAG(session.expected.direct),
     .help = "exit 1 unless GPU data is known to have bypassed host memory"},
    {"data-ports", 0, "MIN-MAX", FOR_ENDS, .brief = FOR_SERVERS, CALL(set_data_ports),
     .help = "the ports that UCX's tcp transport may open here"},
    {"timeout", 0, "DURATION", FOR_ENDS, .brief = FOR_CAT | FOR_INFO | FOR_AM | FOR_STREAM,
     DURATION(session.timeout), GIVEN(session.timeout_given), .preset = "30s",
     .help = "how long the peer may be silent or unreachable, or UCX stall"},

    {.help = "The key:"},
    {"key-file", 0, "FILE", FOR_KEYED & ~FOR_SYNC, .brief = FOR_SERVERS, TEXT(session.key.file),
     .help = "read the key from FILE (default: $UCXTOOL_KEY, else ~/.config/ucxtool/key)"},
    {"key-file", 0, "FILE", FOR_KEY, BRIEF, TEXT(session.key.file), .help = "print the key in FILE"},
    {"no-auth", 0, NULL, FOR_KEYED & ~FOR_SYNC, .brief = FOR_SERVERS, FLAG(session.key.no_auth),
     .help = "use no key; both ends must be given this"},
    {"key-file", 0, "FILE", FOR_SYNC, TEXT(session.key.file), .help = "has no effect, as ssh logs in"},
    {"no-auth", 0, NULL, FOR_SYNC, FLAG(session.key.no_auth), .help = "has no effect either"},
    {"key-file", 0, "FILE", FOR_CAT, CALL(refuse_key)},
    {"no-auth", 0, NULL, FOR_CAT, CALL(refuse_key)},

    {.help = "Output:"},
    {"format", 0, "FORMAT", FOR_OUTPUT, .brief = FOR_INFO | FOR_COMPARE, CALL(set_format),
     GIVEN(output.format_given), .words = "text json csv markdown html junit prometheus",
     .help = OWN_FORMATS " (default: text on a terminal, else json)"},
    {"format", 0, "FORMAT", FOR_REPORT, BRIEF, CALL(set_any_format), .preset = "text",
     .words = "text json csv markdown html junit prometheus gha", .help = FORMAT_NAMES},
    {"json", 0, NULL, FOR_OUTPUT | FOR_REPORT, BRIEF, CALL(set_json), GIVEN(output.format_given),
     .help = "the same as --format json"},
    {"json", 0, NULL, FOR_LISTEN, .help = "print the reports as JSON, as is the default"},
    {"test", 't', "LIST", FOR_REPORT, BRIEF, TEXT(report_tests), .words = "lat bw bibw",
     .help = "only the rows of these tests, such as lat or bw"},
    {"report", 0, "FILE", FOR_OUTPUT, .brief = FOR_MEASURING | FOR_COMPARE, WRITTEN(output.file),
     .help = "also write the JSON report to FILE"},
    {"metrics", 0, "FILE", FOR_OUTPUT, WRITTEN(output.metrics),
     .help = "also write metrics for Prometheus to FILE, even on failure"},
    {"label", 0, "TEXT", FOR_OUTPUT | FOR_LISTEN, TEXT(output.label),
     .help = "name this run in its report, such as by a commit"},
    {"quiet", 'q', NULL, FOR_OUTPUT | FOR_LISTEN, .brief = FOR_TRANSFERS | FOR_LISTEN,
     FLAG(output.quiet), .help = "leave out the report on stdout, and the progress"},

    {.help = "Help:"},
    {"help", '?', NULL, FOR_ALL, .type = OPTION_HELP, .help = "show the most common options"},
    {"help-all", 0, NULL, FOR_ALL, BRIEF, .type = OPTION_HELP_ALL, .yields = true,
     .help = "show every option"},
    {"usage", 0, NULL, FOR_ALL, .type = OPTION_USAGE, .help = "list the names of the options"},
    {"version", 'V', NULL, FOR_ALL, .type = OPTION_VERSION,
     .help = "print the versions of ucxtool and UCX"},
};
/* clang-format on */

const size_t option_count = COUNT_OF(option_table);

const struct option_row *option_find(const struct option_row *row, const struct subcommand *command)
{
    for (; row < option_table + option_count; row++)
        if (option_is_for(row, command))
            return row;
    return NULL;
}

const struct subcommand *const commands[] = {
    &command_bench,  &command_listen, &command_info, &command_key,  &command_sync, &command_send,
    &command_recv,   &command_stream, &command_am,   &command_put,  &command_get,  &command_compare,
    &command_report, &command_coll,   &command_mesh, &command_tune, &command_cat,  NULL};
