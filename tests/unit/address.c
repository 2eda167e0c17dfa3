#include "src/cluster/address.h"

#include <string.h>

#include "lib/compiler.h"
#include "tests/unit/check.h"

int main(void)
{
    static const struct {
        const char *text, *host; /* `host` is NULL if the text must be refused */
        uint16_t port;
    } examples[] = {
        {"node2", "node2", 0}, {"node2:99", "node2", 99}, {"127.0.0.1:65535", "127.0.0.1", 65535},
        {"::1", "::1", 0},     {"[::1]", "::1", 0},       {"[fe80::1%eth0]:7", "fe80::1%eth0", 7},
        {"", NULL, 0},         {":7", NULL, 0},           {"node2:", NULL, 0},
        {"node2:0", NULL, 0},  {"node2:65536", NULL, 0},  {"node2:http", NULL, 0},
        {"[::1", NULL, 0},     {"[::1]7", NULL, 0},       {"two words", NULL, 0},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct address address;
        struct error err = {0};
        const int result = address_parse(&address, examples[i].text, &err);
        if (examples[i].host == NULL)
            CHECK_OF(examples[i].text, result != 0 && err.kind == ERROR_USAGE);
        else
            CHECK_OF(examples[i].text, result == 0 && address.port == examples[i].port &&
                                           strcmp(address.host, examples[i].host) == 0);
    }
    return 0;
}
