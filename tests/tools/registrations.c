/* Preloaded, it writes a line to $REGISTRATIONS for each range that is registered with verbs. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void *ibv_reg_mr_iova2(void *domain, void *address, size_t length, uint64_t iova, unsigned access);

void *ibv_reg_mr_iova2(void *domain, void *address, size_t length, uint64_t iova, unsigned access)
{
    const char *path = getenv("REGISTRATIONS");
    FILE *log = path == NULL ? NULL : fopen(path, "ae");
    if (log != NULL) {
        fprintf(log, "%zu\n", length);
        fclose(log);
    }
    void *verbs = dlopen("libibverbs.so.1", RTLD_LAZY);
    return (__extension__(__typeof__(&ibv_reg_mr_iova2))
                dlsym(verbs, "ibv_reg_mr_iova2"))(domain, address, length, iova, access);
}
