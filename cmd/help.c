#include "cmd/help.h"

#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "lib/ucx/library.h"
#include "src/base/alloc.h"
#include "src/base/text.h"
#include "src/base/version.h"

void help_print_version(FILE *out)
{
    fprintf(out, "ucxtool %s (UCX %s)\n", UCXTOOL_VERSION, inventory_ucx_version());
}

char *help_describe(const struct option_row *option)
{
    if (option->preset == NULL)
        return xstrdup(option->help);
    return xasprintf("%s (default: %s)", option->help, option->preset);
}

enum {
    HELP_COLUMN = 29, /* where the help of an option starts */
    HELP_WIDTH = 79,
};

/* Prints words from the column `indent`, where the cursor is, and then ends the line. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = indent; *text != '\0'; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_option(const struct option_row *option)
{
    char *help = help_describe(option);
    int column = option->letter == '\0' ? printf("      ") : printf("  -%c, ", option->letter);
    column += printf("--%s", option->name);
    if (option->argument != NULL)
        column += printf("=%s", option->argument);
    if (column + 2 > HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(help, HELP_COLUMN);
    free(help);
}

static void print_forms(const struct subcommand *command)
{
    const char *form = or_empty(command->operands);
    for (const char *lead = "Usage:";; lead = "  or: ") {
        const int length = (int)strcspn(form, "\n");
        printf("%s ucxtool %s [OPTION...]%s%.*s\n", lead, command->name, length > 0 ? " " : "",
               length, form);
        if (form[length] == '\0')
            return;
        form += length + 1;
    }
}

static void print_introduction(const struct subcommand *command)
{
    print_forms(command);
    print_wrapped(command->description, 0);
    printf("\nExamples:\n%s", command->examples);
}

static void print_common_options(const struct subcommand *command)
{
    printf("\nThe most common options:\n");
    FOR_EACH_OPTION (option, command)
        if ((option->brief & command->bit) != 0)
            print_option(option);
}

static void print_all_options(const struct subcommand *command)
{
    const char *heading = NULL;
    for (size_t i = 0; i < option_count; i++) {
        const struct option_row *option = &option_table[i];
        if (option->name == NULL)
            heading = option->help;
        if (!option_is_for(option, command) || option->help == NULL)
            continue;
        if (heading != NULL)
            printf("\n%s\n", heading);
        heading = NULL;
        print_option(option);
    }
    if (command->bit != FOR_BENCH)
        return;
    printf("\nModes:\n");
    for (size_t i = 0; i < MODE_COUNT; i++)
        printf("  %-8s %s\n", modes[i]->name, modes[i]->summary);
}

static void print_names(const struct subcommand *command)
{
    char names[4096] = "";
    FOR_EACH_OPTION (option, command) {
        if (option->help == NULL)
            continue;
        const char letter[] = {'-', (char)option->letter, '|', '\0'};
        text_append(names, sizeof(names), "[%s--%s%s%s] ", option->letter == '\0' ? "" : letter,
                    option->name, option->argument == NULL ? "" : "=", or_empty(option->argument));
    }
    print_wrapped(names, printf("Options: "));
}

void help_print(const struct subcommand *command, enum option_type what)
{
    if (what == OPTION_VERSION) {
        help_print_version(stdout);
    } else if (what == OPTION_USAGE) {
        print_forms(command);
        print_names(command);
    } else if (what == OPTION_HELP) {
        print_introduction(command);
        print_common_options(command);
    } else {
        print_introduction(command);
        print_all_options(command);
    }
}

enum {
    FOR_COPYING = FOR_SEND | FOR_GET | FOR_PUT,
    FOR_STREAMS = FOR_STREAM | FOR_STREAM_LISTEN,
    BEFORE_COMMAND = FOR_ALL + 1,
};

/* They come from iperf3, ucx_perftest, nccl-tests, netcat, scp and rsync. */
static const struct {
    unsigned commands;
    const char *typed, *advice;
} suggestions[] = {
    {BEFORE_COMMAND, "-s,--server,server,serve,daemon", "to serve clients, run 'ucxtool listen'"},
    {BEFORE_COMMAND, "-c,--client,client,perftest,ucx_perftest,iperf,iperf3,test,ping,-t",
     "to measure a link, run 'ucxtool listen' on HOST, and then 'ucxtool bench HOST'"},
    {BEFORE_COMMAND, "-l,--listen",
     "run 'ucxtool listen' to serve clients, or 'ucxtool stream --listen' for what nc -l does"},
    {BEFORE_COMMAND, "cp,copy,scp,rsync,push,pull,-r,-a,-av,-avz,-avP,-P",
     "to copy files, run 'ucxtool sync SOURCE HOST:PATH'"},
    {BEFORE_COMMAND, "nc,netcat,pipe",
     "run 'ucxtool stream' between two ucxtools, or 'ucxtool cat' for another program"},
    {BEFORE_COMMAND, "equivalents", EQUIVALENTS_PAGE},
    {BEFORE_COMMAND, "receive", "run 'ucxtool recv'"},
    {BEFORE_COMMAND, "version,-v", "run 'ucxtool --version'"},
    {FOR_BENCH | FOR_TUNE | FOR_LISTEN, "--server",
     "the server is 'ucxtool listen', which needs no option"},
    {FOR_LISTEN, "-s", "the server is 'ucxtool listen', which needs no option"},
    {FOR_LISTEN, "-1,--one-off", "give --once"},
    {FOR_LISTEN | FOR_RECV | FOR_STREAMS | FOR_CAT, "-B", "give --bind"},
    {FOR_BENCH | FOR_TUNE, "-c,--client",
     "give the host by itself, as in 'ucxtool bench node2', and a CPU to --cpu"},
    {FOR_BENCH, "-b,--bitrate", "give --rate, as in --rate 100Mb/s"},
    {FOR_BENCH | FOR_TUNE, "--bidir", "give -t bibw"},
    {FOR_TUNE, "--min-bandwidth,--max-latency,--max-p99", "limits are for 'ucxtool bench'"},
    {FOR_BENCH, "-i", "give --duration with --interval"},
    {FOR_MESH | FOR_COLL, "--hostfile,--machinefile,-H", "give --hosts @FILE, or --hosts LIST"},
    {FOR_MESH, "-f", "give --hosts @FILE"},
    {FOR_COLL, "-b,-f", "give the sizes to -s, as in -s 8:1M:2"},
    {FOR_COLL, "-d", "give the type to --dtype, and a network device to --device"},
    {FOR_MEASURING, "-l,--length", "give the sizes to -s, as in -s 8,1M"},
    {FOR_MEASURING, "-d,-x,-B", "give the device to --device, and the transports to --transports"},
    {FOR_MEASURING, "-O",
     "give the messages in flight to -w, or the iterations to omit to --warmup"},
    {FOR_MEASURING, "--parallel,-T", "give -P"},
    {FOR_MEASURING | FOR_LISTEN | FOR_INFO, "-J", "give --json"},
    {FOR_COLL, "-g,-N", "a rank has one GPU; give --mem cuda, and --ranks or a launcher"},
    {FOR_COPYING, "-r,-R,--recursive", "a directory needs no option, except --dir for get"},
    {FOR_COPYING, "-a,--archive",
     "'ucxtool sync -a' keeps owners, and a directory needs no option"},
    {FOR_COPYING, "-z,-C,--compress", "nothing is compressed; leave it out"},
    {FOR_COPYING, "-i,-J,-F", "give ssh's own options to -e, as in -e 'ssh -i KEY'"},
    {FOR_SYNC, "-i,-J,-F,--port", "give ssh's own options to -e, as in -e 'ssh -p 2222'"},
    {FOR_SYNC, "--rsync-path", "give --peer-program"},
    {FOR_COPYING, "--delete", "'ucxtool sync --delete' does that"},
    {FOR_STREAMS | FOR_CAT | FOR_RECV, "-k", "it serves one client; 'ucxtool listen' serves many"},
    {FOR_STREAMS | FOR_CAT, "-w", "give --timeout"},
    {FOR_STREAMS | FOR_CAT, "-N,-n,-v", "leave it out"},
    {FOR_STREAMS | FOR_CAT, "-z",
     "'ucxtool cat --probe' tries another program's port, and 'ucxtool info HOST' a listener"},
    {FOR_RECV, "-l,--listen", "it always listens; leave it out"},
};

#define RSYNC_LETTERS "iKkDAXxbRdmyCEIJNUBTfFM0468"

/* clang-format off */
const char *const help_rsync_options[] = {
    "acls", "append", "append-verify", "backup", "backup-dir", "chmod", "chown", "copy-dirlinks",
    "delete-excluded", "devices", "existing", "filter", "ignore-existing", "ignore-times",
    "include-from", "inplace", "itemize-changes", "link-dest", "max-size", "min-size",
    "numeric-ids", "one-file-system", "port", "prune-empty-dirs", "relative",
    "remove-source-files", "rsync-path", "size-only", "specials", "xattrs", NULL,
};
/* clang-format on */

static bool is_same(const char *name, const char *item)
{
    return strcmp(name, item) == 0;
}

static const char *find_advice(unsigned command, const char *typed)
{
    for (size_t i = 0; i < COUNT_OF(suggestions); i++)
        if ((suggestions[i].commands & command) != 0 &&
            text_list_matches(suggestions[i].typed, typed, is_same))
            return suggestions[i].advice;
    return NULL;
}

const char *help_advice_for(const char *typed)
{
    return find_advice(BEFORE_COMMAND, typed);
}

enum {
    LONGEST_NAME = 32
};

/* Counts the letters to add, drop or change. A swap of two neighbours counts as one. */
static size_t distance_between(const char *left, const char *right)
{
    const size_t rows = strnlen(left, LONGEST_NAME);
    const size_t columns = strnlen(right, LONGEST_NAME);
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            cost[i][j] = i == 0 || j == 0 ? i + j
                                          : MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
                                                cost[i - 1][j - 1] + (left[i - 1] != right[j - 1]));
            if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

/* Keeps the name that is closest to a typed one. It starts with `best` NULL. */
struct closest {
    const char *typed, *best;
    size_t distance;
};

static void closest_consider(struct closest *closest, const char *name)
{
    const bool is_longer_form = strlen(name) > 3 && text_starts(closest->typed, name);
    const size_t distance = is_longer_form ? 1 : distance_between(closest->typed, name);
    if (distance <= 1 + strlen(name) / 6 && (closest->best == NULL || distance < closest->distance))
        *closest = (struct closest){closest->typed, name, distance};
}

void help_refuse_command(const char *typed, struct error *err)
{
    const char *advice = help_advice_for(typed);
    struct closest closest = {.typed = typed};
    for (size_t i = 0; commands[i] != NULL; i++)
        closest_consider(&closest, commands[i]->name);
    error_set(err, ERROR_USAGE, "'%s' is not a command", typed);
    if (advice != NULL)
        error_hint(err, "%s", advice);
    else if (closest.best != NULL)
        error_hint(err, "did you mean '%s'?", closest.best);
    else
        error_hint(err, "'ucxtool --help' lists the commands; 'ucxtool bench HOST' measures a "
                        "link, and 'ucxtool sync' copies files");
}

static bool is_of_rsync(const char *typed)
{
    if (typed[1] != '-')
        return strchr(RSYNC_LETTERS, typed[1]) != NULL;
    for (size_t i = 0; help_rsync_options[i] != NULL; i++)
        if (strcmp(typed + 2, help_rsync_options[i]) == 0)
            return true;
    return false;
}

void help_refuse_option(const struct subcommand *command, const char *typed, const char *word,
                        struct error *err)
{
    const char *advice = find_advice(command->bit, typed);
    const bool is_long = typed[1] == '-';
    if (command->bit == FOR_SYNC && is_of_rsync(typed)) {
        error_set(err, ERROR_USAGE, "rsync's option %s is not supported", typed);
        if (advice != NULL)
            error_hint(err, "%s", advice);
        error_hint(err, "ucxtool-sync(1) lists the differences");
        return;
    }
    struct closest closest = {.typed = is_long ? typed + 2 : word + 1};
    if (strlen(closest.typed) > 2)
        FOR_EACH_OPTION (option, command)
            closest_consider(&closest, option->name);
    if (is_long)
        error_set(err, ERROR_USAGE, "unrecognized option '%s'", typed);
    else
        error_set(err, ERROR_USAGE, "invalid option -- '%s'", typed + 1);
    if (advice == NULL && closest.best != NULL)
        error_hint(err, "did you mean --%s?", closest.best);
    else
        error_hint(err, "%s", advice != NULL ? advice : EQUIVALENTS_PAGE);
}
