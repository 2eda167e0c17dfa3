#include "cmd/suggestions.h"

#include <string.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "src/base/text.h"

#define MEASURING "bench,tune,mesh,coll"
#define COPYING "send,get,put"

enum {
    LONGEST_NAME = 32
};

/* They come from iperf3, ucx_perftest, nccl-tests, netcat, scp and rsync. */
static const struct {
    const char *commands, *typed, *advice;
} suggestions[] = {
    {"top", "-s,--server,server,serve,daemon", "to serve clients, run 'ucxtool listen'"},
    {"top", "-c,--client,client,perftest,ucx_perftest,iperf,iperf3,test,ping,-t",
     "to measure a link, run 'ucxtool listen' on HOST, and then 'ucxtool bench HOST'"},
    {"top", "-l,--listen",
     "run 'ucxtool listen' to serve clients, or 'ucxtool stream --listen' for what nc -l does"},
    {"top", "cp,copy,scp,rsync,push,pull,-r,-a,-av,-avz,-avP,-P",
     "to copy files, run 'ucxtool sync SOURCE HOST:PATH'"},
    {"top", "nc,netcat,pipe",
     "run 'ucxtool stream' between two ucxtools, or 'ucxtool cat' for another program"},
    {"top", "equivalents", EQUIVALENTS_PAGE},
    {"top", "receive", "run 'ucxtool recv'"},
    {"top", "version,-v", "run 'ucxtool --version'"},
    {"bench,tune,listen", "--server", "the server is 'ucxtool listen', which needs no option"},
    {"listen", "-s", "the server is 'ucxtool listen', which needs no option"},
    {"listen", "-1,--one-off", "give --once"},
    {"listen,recv,stream,cat", "-B", "give --bind"},
    {"bench,tune", "-c,--client",
     "give the host by itself, as in 'ucxtool bench node2', and a CPU to --cpu"},
    {"bench,tune", "-R,--reverse",
     "for the other direction run it on the other host, or give -t bibw for both"},
    {"bench,tune", "--bidir", "give -t bibw"},
    {"tune", "--min-bandwidth,--max-latency,--max-p99", "limits are for 'ucxtool bench'"},
    {"bench", "-i", "give --duration with --interval"},
    {"mesh,coll", "--hostfile,--machinefile,-H", "give --ssh --hosts @FILE, or --ssh --hosts LIST"},
    {"mesh", "-f", "give --ssh --hosts @FILE"},
    {"coll", "-b,-e,-f", "give the sizes to -s, as in -s 8:1M:2"},
    {"coll", "-d", "give the type to --dtype, and a network device to --device"},
    {MEASURING, "-l,--length", "give the sizes to -s, as in -s 8,1M"},
    {MEASURING, "-d,-x,-B", "give the device to --device, and the transports to --tls"},
    {MEASURING, "-O", "give the messages in flight to -w, or the iterations to omit to --warmup"},
    {MEASURING, "--parallel,-T", "give -P"},
    {MEASURING ",listen,info", "-J", "give --json"},
    {"coll", "-g,-N", "a rank has one GPU; give --mem cuda, and --ranks or a launcher"},
    {COPYING, "-r,-R,--recursive", "a directory needs no option, except --dir for get"},
    {COPYING, "-a,--archive", "'ucxtool sync -a' keeps owners, and a directory needs no option"},
    {COPYING, "-z,-C,--compress", "nothing is compressed; leave it out"},
    {COPYING, "-i,-J,-F", "give ssh its options in $UCXTOOL_SSH"},
    {"sync", "-z,--compress", "nothing is compressed, so leave it out"},
    {"sync", "-h,--human-readable,--stats", "the report has those figures, so leave it out"},
    {"sync", "--del,--delete-after,--delete-before,--delete-delay,--delete-during",
     "give --delete"},
    {"sync", "--info", "a terminal shows the progress anyway, so leave it out"},
    {"sync", "-i,-o,-J,-F,--port", "give ssh's own options to -e, as in -e 'ssh -p 2222'"},
    {COPYING, "--delete", "'ucxtool sync --delete' does that"},
    {"stream,cat,recv", "-k", "it serves one client; 'ucxtool listen' serves many"},
    {"stream,cat", "-w", "give --timeout"},
    {"stream,cat", "-N,-n,-v", "leave it out"},
    {"stream,cat", "-z",
     "'ucxtool cat --probe' tries another program's port, and 'ucxtool info HOST' a listener"},
    {"recv", "-l,--listen", "it always listens; leave it out"},
};

static bool is_same(const char *name, const char *item)
{
    return strcmp(name, item) == 0;
}

const char *suggestions_find(const char *command, const char *typed)
{
    for (size_t i = 0; i < COUNT_OF(suggestions); i++)
        if (text_list_has(suggestions[i].commands, command[0] == '\0' ? "top" : command) &&
            text_list_matches(suggestions[i].typed, typed, is_same))
            return suggestions[i].advice;
    return NULL;
}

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

void closest_consider(struct closest *closest, const char *name)
{
    const bool is_longer_form = strlen(name) > 3 && text_starts(closest->typed, name);
    const size_t distance = is_longer_form ? 1 : distance_between(closest->typed, name);
    if (distance <= 1 + strlen(name) / 6 && (closest->best == NULL || distance < closest->distance))
        *closest = (struct closest){closest->typed, name, distance};
}
