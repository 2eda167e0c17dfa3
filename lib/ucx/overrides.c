#include "lib/ucx/overrides.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <uct/api/uct.h>

#include "lib/compiler.h"
#include "lib/ucx/conf.h"

static FILE *override_fopen(const char *path, const char *mode)
{
    const bool is_conf = mode[0] == 'r' && strcmp(basename(path), "ucx.conf") == 0;
    return is_conf ? conf_open(path) : fopen(path, mode);
}

static const char *const *defaults;

void overrides_set_defaults(const char *const *assignments)
{
    defaults = assignments;
}

static const char *override_getenv(const char *name)
{
    const char *value = getenv(name);
    const size_t length = strlen(name);
    for (size_t i = 0; value == NULL && defaults != NULL && defaults[i] != NULL; i++)
        if (strncmp(defaults[i], name, length) == 0 && defaults[i][length] == '=')
            value = defaults[i] + length + 1;
    return value;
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
static int override_shmget(key_t key, size_t size, int open_flags)
{
    const int flags = open_flags & ~(S_IRWXG | S_IRWXO);
    if (key != IPC_PRIVATE)
        return shmget(key, size, flags);
    const int id = shmget(key_of(getpid()), size, flags | IPC_CREAT | IPC_EXCL);
    return id >= 0 || errno != EEXIST ? id : shmget(key, size, flags);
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

/* By default peers open a POSIX segment through /proc, and never by its name. */
static bool segment_needs_no_name(void)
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

/*
 * A segment that needs no name is created outside /dev/shm, for two reasons. First, UCX writes
 * megabytes to a new segment before it removes the name, and a process that died in between would
 * leave them there. Second, a container's /dev/shm has 64 MB, enough for only a few workers.
 */
static int override_shm_open(const char *name, int flags, mode_t mode)
{
    const bool is_nameless = (flags & O_EXCL) != 0 && segment_needs_no_name();
    const int fd = is_nameless ? memfd_create(name + 1, MFD_CLOEXEC) : -1;
    return fd >= 0 ? fd : shm_open(name, flags, mode);
}

static int override_shm_unlink(const char *name)
{
    return shm_unlink(name) == 0 || errno == ENOENT ? 0 : -1;
}

static struct {
    char device[IF_NAMESIZE], address[NI_MAXHOST];
} preferred;

void device_address_prefer(const char *device, const char *address)
{
    snprintf(preferred.device, sizeof(preferred.device), "%s", device);
    snprintf(preferred.address, sizeof(preferred.address), "%s", address);
}

/* UCX cannot use a link-local address. */
static bool is_usable(const struct ifaddrs *entry, int family)
{
    struct sockaddr_in6 ipv6;
    if (entry->ifa_addr == NULL || entry->ifa_addr->sa_family != family)
        return false;
    if (family != AF_INET6)
        return family == AF_INET;
    memcpy(&ipv6, entry->ifa_addr, sizeof(ipv6));
    return !IN6_IS_ADDR_LINKLOCAL(&ipv6.sin6_addr);
}

const struct ifaddrs *overrides_first_address(const struct ifaddrs *list, const char *device,
                                              int family)
{
    while (list != NULL && !(is_usable(list, family) && strcmp(list->ifa_name, device) == 0))
        list = list->ifa_next;
    return list;
}

const char *overrides_address_text(const struct ifaddrs *entry, char text[static NI_MAXHOST])
{
    text[0] = '\0';
    if (entry != NULL && is_usable(entry, AF_INET))
        getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in), text, NI_MAXHOST, NULL, 0,
                    NI_NUMERICHOST);
    else if (entry != NULL && is_usable(entry, AF_INET6))
        getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in6), text, NI_MAXHOST, NULL, 0,
                    NI_NUMERICHOST);
    return text;
}

/* UCX skips a device whose only IPv4 address has a label, such as eth0:1. */
static void remove_labels(struct ifaddrs *list)
{
    for (struct ifaddrs *each = list; each != NULL; each = each->ifa_next) {
        char *colon = strchr(each->ifa_name, ':');
        char device[IF_NAMESIZE];
        if (colon == NULL)
            continue;
        snprintf(device, sizeof(device), "%.*s", (int)(colon - each->ifa_name), each->ifa_name);
        if (overrides_first_address(list, device, AF_INET) == NULL)
            *colon = '\0';
    }
}

/* Lists the preferred address for the preferred device, in place of its others of that family. */
static void move_preferred(struct ifaddrs *list)
{
    static char hidden[] = "";
    char text[NI_MAXHOST];
    struct ifaddrs *entry = list;
    while (entry != NULL && strcmp(overrides_address_text(entry, text), preferred.address) != 0)
        entry = entry->ifa_next;
    if (entry == NULL)
        return;
    for (struct ifaddrs *each = list; each != NULL; each = each->ifa_next)
        if (is_usable(each, entry->ifa_addr->sa_family) &&
            strcmp(each->ifa_name, preferred.device) == 0)
            each->ifa_name = hidden;
    entry->ifa_name = preferred.device;
    entry->ifa_flags &= ~(unsigned)IFF_LOOPBACK;
}

int overrides_getifaddrs(struct ifaddrs **list)
{
    if (getifaddrs(list) != 0)
        return -1;
    remove_labels(*list);
    if (preferred.device[0] != '\0' && preferred.address[0] != '\0')
        move_preferred(*list);
    return 0;
}

typedef void any_function(void);

static const struct {
    const char *name;
    any_function *replacement;
} overrides[] = {
    {"fopen", (any_function *)override_fopen},
    {"fopen64", (any_function *)override_fopen},
    {"getenv", (any_function *)override_getenv},
    {"shmget", (any_function *)override_shmget},
    {"shm_open", (any_function *)override_shm_open},
    {"shm_unlink", (any_function *)override_shm_unlink},
    {"getifaddrs", (any_function *)overrides_getifaddrs},
};

/* A loaded library. Every processor that UCX runs on has 64 bits, and relocations with addends. */
struct library {
    const char *path;
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t read_only_start, read_only_end; /* the pages that the loader has protected */
};

static void *pointer_to(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static uintptr_t page_of(uintptr_t address)
{
    return address & ~(getauxval(AT_PAGESZ) - 1);
}

/* Returns 0 if the library has no such entry. */
static uintptr_t dynamic_value(const struct library *library, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* On most processors, the loader has already added the base to these addresses. */
static const void *dynamic_table(const struct library *library, Elf64_Sxword tag)
{
    const uintptr_t address = dynamic_value(library, tag);
    return pointer_to(address < library->base ? library->base + address : address);
}

/* This runs before main(), and to go on after a failure would let UCX obey any ucx.conf. */
static void protect(const struct library *library, uintptr_t slot, int protection)
{
    if (slot < library->read_only_start || slot >= library->read_only_end ||
        mprotect(pointer_to(page_of(slot)), getauxval(AT_PAGESZ), protection) == 0)
        return;
    dprintf(STDERR_FILENO, "ucxtool: cannot redirect the calls of %s: %m\n", library->path);
    _exit(ERROR_SYSTEM); /* the kind gives the exit status */
}

/* Each relocation that names a function has a slot, through which the library calls it. */
static void redirect_slots(const struct library *library, Elf64_Sxword table, Elf64_Sxword size)
{
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    const Elf64_Rela *relocations = dynamic_table(library, table);
    const size_t count = dynamic_value(library, size) / sizeof(*relocations);
    for (const Elf64_Rela *each = relocations; each < relocations + count; each++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(each->r_info)];
        const uintptr_t slot = library->base + each->r_offset;
        if (symbol->st_name == 0 || symbol->st_shndx != SHN_UNDEF)
            continue;
        for (size_t i = 0; i < COUNT_OF(overrides); i++) {
            if (strcmp(names + symbol->st_name, overrides[i].name) != 0)
                continue;
            protect(library, slot, PROT_READ | PROT_WRITE);
            *(any_function **)pointer_to(slot) = overrides[i].replacement;
            protect(library, slot, PROT_READ);
        }
    }
}

static bool is_of_ucx(const char *path)
{
    static const char *const names[] = {"libucs", "libuct", "libucm", "libucc"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(basename(path), names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

static int redirect_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size, (void)context;
    struct library library = {.path = info->dlpi_name, .base = info->dlpi_addr};
    for (const Elf64_Phdr *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        const uintptr_t start = library.base + part->p_vaddr;
        if (part->p_type == PT_DYNAMIC)
            library.dynamic = pointer_to(start);
        if (part->p_type == PT_GNU_RELRO) {
            library.read_only_start = page_of(start);
            library.read_only_end = page_of(start + part->p_memsz);
        }
    }
    if (library.dynamic != NULL && is_of_ucx(library.path)) {
        redirect_slots(&library, DT_JMPREL, DT_PLTRELSZ);
        redirect_slots(&library, DT_RELA, DT_RELASZ);
    }
    return 0;
}

/* UCX reads its files in a constructor. This runs once it is loaded, and before any constructor. */
static void redirect_all(void)
{
    dl_iterate_phdr(redirect_library, NULL);
}

__attribute__((section(".preinit_array"), used)) static any_function *const preinit = redirect_all;
