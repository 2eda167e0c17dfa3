#include "src/report/words.h"

#include <math.h>

#include "lib/compiler.h"
#include "src/cluster/hostlist.h"
#include "tests/unit/check.h"

#define SAYS(phrase, expected) CHECK_OF((phrase).text, text_is((phrase).text, (expected)))

static void rows(void)
{
    SAYS(row_name("tag/lat/host-host/1048576"), "tag/lat/1 MiB");
    SAYS(row_name("put/bw/cuda-host/1000/w8"), "put/bw/cuda-host/1000 B/w8");
    SAYS(row_name("1/2/tag/bibw/host-host/4096/incast"), "1/2/tag/bibw/4 KiB/incast");
    SAYS(row_name("all_reduce/ucx/host/float32/n2/65536"), "all_reduce/ucx/host/float32/n2/64 KiB");
    SAYS(row_name("tag/transfer/host-host"), "tag/transfer/host-host");
    SAYS(row_name("BM_sort/threads/1024"), "BM_sort/threads/1024");
    SAYS(row_name("tag/lat/host-host/"), "tag/lat/host-host/");
    SAYS(row_name(""), "");
}

static void changes(void)
{
    SAYS(change_phrase(0.1, true), "10.0% worse");
    SAYS(change_phrase(0.33, false), "33.0% better");
    SAYS(change_phrase(-0.62, false), "62.0% worse");
    SAYS(change_phrase(-0.5, true), "50.0% better");
    SAYS(change_phrase(13.59, true), "1359% worse");
    SAYS(change_phrase(6000, true), ">9999% worse");
    SAYS(change_phrase(0, true), "no change");
    SAYS(change_phrase(NAN, true), "-");
    SAYS(change_range_phrase(0.02, -0.012, 0.053), "-1.2 to 5.3%");
    SAYS(change_range_phrase(-0.62, -0.7, -0.55), "55 to 70%");
    SAYS(change_range_phrase(0.1, NAN, NAN), "-");
}

/* Each list is as short as it can be, so it comes back as it was. */
static void hosts(void)
{
    static const char *const lists[] = {
        "a", "node[1-3,7], login", "n[0-1023]", "n[008-011], m1", "r1n[1-2].lab, r2n1.lab",
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct texts names = {0};
        struct error err = {0};
        CHECK_OF(lists[i], hostlist_expand(&names, lists[i], 2000, &err) == 0);
        SAYS(hosts_phrase(&names), lists[i]);
        texts_close(&names);
    }
}

int main(void)
{
    rows();
    changes();
    hosts();
    return 0;
}
