#include "lib/ucx/segment.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <uct/api/uct.h>

#define UCX_PREFIX "/ucx_shm_posix_"

/* The C library's version of a function that this file replaces. */
#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

/* By default peers open a POSIX segment through /proc, and never by its name. */
static bool needs_no_name(void)
{
    uct_component_h *components = NULL;
    unsigned count = 0;
    char setting[8] = "";
    if (uct_query_components(&components, &count) != UCS_OK)
        return false;
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        uct_md_config_t *config = NULL;
        if (uct_component_query(components[i], &attributes) != UCS_OK ||
            strcmp(attributes.name, "posix") != 0 ||
            uct_md_config_read(components[i], NULL, NULL, &config) != UCS_OK)
            continue;
        uct_config_get(config, "USE_PROC_LINK", setting, sizeof(setting));
        uct_config_release(config);
    }
    uct_release_component_list(components);
    return setting[0] == 'y';
}

static bool is_ucx_segment(const char *name)
{
    return strncmp(name, UCX_PREFIX, strlen(UCX_PREFIX)) == 0;
}

/*
 * A segment that needs no name is created outside /dev/shm, for two reasons. First, UCX writes
 * megabytes to a new segment before it removes the name, and a process that died in between would
 * leave them there. Second, a container's /dev/shm has 64 MB, enough for only a few workers.
 */
int shm_open(const char *name, int oflag, mode_t mode)
{
    const int nameless = (oflag & O_EXCL) != 0 && is_ucx_segment(name) && needs_no_name()
                             ? memfd_create(name + 1, MFD_CLOEXEC)
                             : -1;
    return nameless >= 0 ? nameless : REAL(shm_open)(name, oflag, mode);
}

int shm_unlink(const char *name)
{
    return REAL(shm_unlink)(name) == 0 || (errno == ENOENT && is_ucx_segment(name)) ? 0 : -1;
}

/* A pid has up to 22 bits. */
static key_t key_of(pid_t pid)
{
    return 0x55c00000 | pid;
}

/*
 * A segment can be marked for removal only once it is attached. Until then it has a key by which
 * segment_remove_orphans() can tell it from those of other programs.
 *
 * UCX would open its segments to the user's group, and UCC to everyone.
 */
int shmget(key_t key, size_t size, int shmflg)
{
    const int flags = shmflg & ~(S_IRWXG | S_IRWXO);
    if (key != IPC_PRIVATE)
        return REAL(shmget)(key, size, flags);
    const int id = REAL(shmget)(key_of(getpid()), size, flags | IPC_CREAT | IPC_EXCL);
    return id >= 0 || errno != EEXIST ? id : REAL(shmget)(key, size, flags);
}

void segment_remove_orphans(bool (*is_dead)(pid_t))
{
    union {
        struct shm_info all;
        struct shmid_ds one;
    } found;
    const int last = shmctl(0, SHM_INFO, &found.one);
    for (int index = 0; index <= last; index++) {
        const int id = shmctl(index, SHM_STAT, &found.one);
        const pid_t maker = id < 0 ? 0 : found.one.shm_cpid;
        if (maker > 0 && found.one.shm_perm.__key == key_of(maker) && is_dead(maker))
            shmctl(id, IPC_RMID, NULL);
    }
}
