#include "src/host/transport.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/compiler.h"
#include "src/base/text.h"

#define SHM "posix,sysv,cma,knem,xpmem,shm,sm,mm"
#define RC "rc_verbs,rc_mlx5"
#define DC "dc_mlx5"
#define UD "ud_verbs,ud_mlx5"
#define RDMA RC "," DC "," UD ",srd,gga_mlx5"

/*
 * Includes the aliases that UCX_TLS accepts. The aliases of shm are also listed as its members, so
 * that a UCX_TLS list can be filtered by family.
 */
static const struct {
    const char *name, *members;
} families[] = {
    {"shm", SHM},
    {"sm", SHM},
    {"rc", RC},
    {"dc", DC},
    {"ud", UD},
    {"mm", "posix,sysv,xpmem"},
    {"rc_x", "rc_mlx5"},
    {"rc_v", "rc_verbs"},
    {"dc_x", "dc_mlx5"},
    {"ud_x", "ud_mlx5"},
    {"ud_v", "ud_verbs"},
    {"ib", RDMA},
    {"rdma", RDMA},
    {"cuda", "cuda_copy,cuda_ipc,gdr_copy"},
    {"rocm", "rocm_copy,rocm_ipc"},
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

const char *transport_tcp_device(const char *transport)
{
    return text_starts(transport, "tcp/") ? transport + strlen("tcp/") : NULL;
}

bool device_matches(const char *device, const char *wanted)
{
    return text_starts(device, wanted) && strchr(":", device[strlen(wanted)]) != NULL;
}
