#include "cmd/examples.h"

#include <string.h>

#include "lib/compiler.h"

static const struct {
    const char *command, *lines;
} examples[] = {
    {"bench", "  ucxtool bench node2                    # against 'ucxtool listen' there\n"
              "  ucxtool bench --ssh node2 -t bw -s 1M  # bandwidth, with no listener\n"
              "  ucxtool bench node2 --duration 10s     # for a set time, as iperf3 does\n"},
    {"listen", "  ucxtool listen              # serve bench, tune and info\n"
               "  ucxtool listen --dir /data  # and send, put and get\n"},
    {"info", "  ucxtool info              # this machine\n"
             "  ucxtool info --ssh node2  # and the path to node2\n"},
    {"key", "  ucxtool key                     # print the key\n"
            "  UCXTOOL_KEY=... ucxtool listen  # use it on another host\n"},
    {"sync", "  ucxtool sync data/ node2:/scratch/data     # copy what has changed\n"
             "  ucxtool sync -n --delete data/ node2:data  # show what would change\n"
             "  ucxtool sync model/ 'node[1-8]:model'      # to many hosts at once\n"},
    {"send", "  ucxtool send node2 file dir              # to 'ucxtool recv --dir .'\n"
             "  tar c dir | ucxtool send node2           # to 'ucxtool recv | tar x'\n"
             "  ucxtool send --ssh node2 file            # into the home there\n"},
    {"recv", "  ucxtool recv --dir incoming  # files and trees\n"
             "  ucxtool recv | tar x         # one payload, to stdout\n"},
    {"stream", "  ucxtool stream --listen >out  # on node2\n"
               "  ucxtool stream node2 <in      # on another host\n"},
    {"am", "  ucxtool am node2 echo --data hello     # one request\n"
           "  ucxtool am node2 upper --lines <words  # a request for each line\n"},
    {"put", "  ucxtool put node2 cache file                 # into the region 'cache'\n"
            "  ucxtool put node2 disk.img --offset 1G part  # into part of a file\n"},
    {"get", "  ucxtool get node2 model.bin -o .   # one file\n"
            "  ucxtool get node2 results --dir .  # a tree\n"},
    {"compare", "  ucxtool compare --run './old bench' './new bench'  # gate a change\n"
                "  ucxtool compare base.json new.json                 # two saved reports\n"},
    {"report", "  ucxtool report run.json                      # as a table\n"
               "  ucxtool report --format html *.json >p.html  # as plots\n"},
    {"coll", "  ucxtool coll --ranks 4                  # on this machine\n"
             "  srun -N 8 ucxtool coll --op all_reduce  # under a launcher\n"},
    {"mesh", "  ucxtool mesh --ssh --hosts 'node[1-8]'  # every link\n"
             "  srun ucxtool mesh --pattern quick       # every node, in seconds\n"},
    {"tune", "  ucxtool tune node2 -t bw -s 1M             # for one size, to a listener\n"
             "  ucxtool tune --write ucx.conf              # for all sizes, here\n"
             "  ucxtool tune --try RNDV_THRESH=8K,64K,inf  # among your own values\n"},
    {"cat", "  ucxtool cat --probe node2:8786                # does UCX connect there?\n"
            "  echo hi | ucxtool cat node2:5000 --replies 1  # one message each way\n"
            "  ucxtool cat --listen -p 5000 -m tag >out      # be the server\n"},
};

const char *examples_of(const char *command)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        if (strcmp(examples[i].command, command) == 0)
            return examples[i].lines;
    return "";
}
