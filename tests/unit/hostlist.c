#include "src/launch/hostlist.h"

#include <string.h>

#include "lib/compiler.h"
#include "tests/unit/check.h"

int main(void)
{
    static const struct {
        const char *list, *hosts; /* NULL if it is refused */
    } cases[] = {
        {"a, b\tc,,", "a b c"},
        {"n[08-10,7]x,m", "n08x n09x n10x n7x m"},
        {"r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2"},
        {"[::1]:22,me@h", "[::1]:22 me@h"},
        {"a slots=2 max_slots=9 b", "a a b"},
        {"", ""},
        {"n[3-1]", NULL},
        {"n[]", NULL},
        {"n[1-]", NULL},
        {"n[1,,2]", NULL},
        {"n[1-999999999]", NULL},
        {"n[1-3][1-3]", NULL},
        {"slots=2", NULL},
        {"n[1-2] slots = 2", "n1 n1 n2 n2"},
        {"a,b Slots=2 c 3", "a a b b c c c"},
        {"a max-slots=2 b cpu=2 max_slots=3", "a a b b"},
        {"a 2 all.q@a UNDEFINED", "a a"},
        {"a port=2222 user=u", "u@a:2222"},
        {"a:2 binding=user:0,2 ifhn=a-ib", "a:2"},
        {"a np=2 gpus=1 bigmem", "a a"},
        {"a ppn=2 gpus=4", "a a"},
        {"a 2 main@a UNDEFINED", "a a"},
        {"a slotz=2", NULL},
        {"[gpu]", NULL},
        {"a:2222 port=22", NULL},
        {"u@a user=v", NULL},
        {"a slots=2 3", NULL},
        {"a slots=0", NULL},
        {"a slots=", NULL},
        {"a:2:ifhn=a-ib", NULL},
        {"a:ppn=4", NULL},
        {"rank 0=a slot=1", NULL},
        {"node1,2", NULL},
        {"a*2", NULL},
        {"a -b", NULL},
        {"a ^b", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {0};
        char text[256];
        cJSON *hosts = cJSON_CreateArray();
        const int result = hostlist_expand(hosts, cases[i].list, 8, &err);
        if (cases[i].hosts == NULL)
            CHECK_OF(cases[i].list, result != 0 && err.kind == ERROR_USAGE);
        else
            CHECK_OF(cases[i].list, result == 0 && strcmp(json_join(hosts, " ", text, sizeof(text)),
                                                          cases[i].hosts) == 0);
        cJSON_Delete(hosts);
    }
    return EXIT_SUCCESS;
}
