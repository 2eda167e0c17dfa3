#include "src/cluster/hostlist.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "tests/unit/check.h"

static const struct {
    const char *list, *hosts; /* NULL if it is refused */
} lists[] = {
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
    {"10.0.0.1 slots=2 u@10.0.0.2", "10.0.0.1 10.0.0.1 u@10.0.0.2"},
    {"n10 2 u@n1", "n10 n10 u@n1"},
    {"a.site 2 all.q@a 0,1:0,2", "a.site a.site"},
    {"a np=2 mics=1 port=2222 bigmem", "a:2222 a:2222"},
    {"::1 port=2222", "[::1]:2222"},
    {"a np=2 b np=2", NULL},
    {"a np=2,b", NULL},
    {"a bigmem np=2", NULL},
    {"a,b np=2 bigmem", "a a b b"},
    {"a gpus=0,3", NULL},
    {"a slots 2", NULL},
    {"[gpu:children]", NULL},
    {"u@", NULL},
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
    {"a+b", NULL},
    {"a np 2", NULL},
    {"a cpus:2", NULL},
    {"a ifhn= slots=2", NULL},
    {"a slts=2;", NULL},
    {"a 2 all.q UNDEFINED", "a a"},
    {"gpu,cpu", "gpu cpu"},
};

static void check_lists(void)
{
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct error err = {0};
        char text[256];
        struct texts hosts;
        const int result = hostlist_expand(&hosts, lists[i].list, 8, &err);
        if (lists[i].hosts == NULL)
            CHECK_OF(lists[i].list, result != 0 && err.kind == ERROR_USAGE);
        else
            CHECK_OF(lists[i].list,
                     result == 0 &&
                         strcmp(texts_join(&hosts, " ", text, sizeof(text)), lists[i].hosts) == 0);
        texts_close(&hosts);
    }
}

static void check_files(void)
{
    static const struct {
        const char *content, *hosts; /* NULL if line 2 is refused */
    } cases[] = {
        {"\xef\xbb\xbfn[1-2]\tslots=2 \t\r\n\r\n# c\r\nm # d", "n1 n1 n2 n2 m"},
        {"a\rb\r", "a b"},
        {"a np=2 bigmem\nb np=1\n", "a a b"},
        {"// x\na // see http://wiki\n", "a"},
        {"a\r\nssh://b\r\n", NULL},
        {"a\n 2\n", NULL},
        {"a\n  #include\"more\"\n", NULL},
        {"a\nb slots=8\n", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *content = cases[i].content;
        struct error err = {0};
        char text[256];
        struct texts hosts;
        const int fd = memfd_create("hosts", 0);
        CHECK(write(fd, content, strlen(content)) == (ssize_t)strlen(content));
        snprintf(text, sizeof(text), "@%s", fd_path(fd).text);
        const int result = hostlist_read(&hosts, text, 8, &err);
        if (cases[i].hosts == NULL)
            CHECK_OF(content, result != 0 && strstr(err.message, ", line 2)") != NULL);
        else
            CHECK_OF(content, result == 0 && strcmp(texts_join(&hosts, " ", text, sizeof(text)),
                                                    cases[i].hosts) == 0);
        close(fd);
        texts_close(&hosts);
    }
}

int main(void)
{
    check_lists();
    check_files();
    return EXIT_SUCCESS;
}
