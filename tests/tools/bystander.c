/*
 * A preloaded library that is not UCX. It calls the functions that ucxtool changes for UCX, and
 * prints on stderr what each one did.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

static const char *yes_or_no(int is_true)
{
    return is_true ? "yes" : "no";
}

__attribute__((constructor)) static void call_all(void)
{
    FILE *conf = fopen("ucx.conf", "r");
    fprintf(stderr, "reads the file: %s\n", yes_or_no(conf != NULL));
    if (conf != NULL)
        fclose(conf);

    struct shmid_ds segment = {0};
    const int id = shmget(IPC_PRIVATE, 1, IPC_CREAT | 0660);
    shmctl(id, IPC_STAT, &segment);
    shmctl(id, IPC_RMID, NULL);
    fprintf(stderr, "keeps the mode: %s\n", yes_or_no(segment.shm_perm.mode == 0660));

    char name[64];
    snprintf(name, sizeof(name), "/ucx_shm_posix_bystander_%d", getpid());
    close(shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600));
    const int first = shm_unlink(name);
    const int second = shm_unlink(name);
    fprintf(stderr, "has a name: %s\n", yes_or_no(first == 0 && second != 0));

    Dl_info info = {.dli_fname = ""};
    dladdr(__extension__(void *) getifaddrs, &info);
    fprintf(stderr, "gets real addresses: %s\n", yes_or_no(strstr(info.dli_fname, ".so") != NULL));
}
