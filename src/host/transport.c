#include "src/host/transport.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/compiler.h"
#include "src/base/text.h"

#define SHM "posix,sysv,cma,knem,xpmem,shm,sm,mm"
#define RC "rc,rc_verbs,rc_mlx5,rc_v,rc_x"
#define DC "dc,dc_mlx5,dc_x"
#define UD "ud,ud_verbs,ud_mlx5,ud_v,ud_x"

/* The members include the aliases that UCX_TLS takes. */
static const struct {
    const char *name, *members;
} families[] = {
    {"shm", SHM}, {"sm", SHM}, {"rc", RC},
    {"dc", DC},   {"ud", UD},  {"rdma", RC "," DC "," UD ",ib,srd,gga_mlx5"},
};

bool transport_matches(const char *transport, const char *wanted)
{
    char name[64];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(transport, "/"), transport);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strcasecmp(families[i].name, wanted) == 0)
            return text_list_has(families[i].members, name);
    return strcasecmp(name, wanted) == 0 || strcasecmp(transport, wanted) == 0;
}
