#include "lib/ucx/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/string.h>
#include <uct/api/uct.h>

#include "lib/compiler.h"
#include "lib/ucx/conf.h"

_Static_assert((int)UCS_MEMORY_TYPE_LAST <= (int)INVENTORY_MAX_MEMORY_TYPES,
               "UCX has more memory types than an inventory holds");

/* UCT_MD_FLAG_REG_DMABUF, which UCX 1.13 does not have. */
#define DOMAIN_TAKES_DMA_BUF (UINT64_C(1) << 10)

static const struct {
    const char *transport, *field, *setting;
} wire_fields[INVENTORY_MAX_SIZES] = {
    {"tcp", "TX_SEG_SIZE", "UCX_TCP_TX_SEG_SIZE"},
    {"tcp", "RX_SEG_SIZE", "UCX_TCP_RX_SEG_SIZE"},
    {"posix", "MM_SEG_SIZE", "UCX_POSIX_SEG_SIZE"},
    {"posix", "MM_FIFO_SIZE", "UCX_POSIX_FIFO_SIZE"},
    {"posix", "MM_FIFO_ELEM_SIZE", "UCX_POSIX_FIFO_ELEM_SIZE"},
    {"sysv", "MM_SEG_SIZE", "UCX_SYSV_SEG_SIZE"},
    {"sysv", "MM_FIFO_SIZE", "UCX_SYSV_FIFO_SIZE"},
    {"sysv", "MM_FIFO_ELEM_SIZE", "UCX_SYSV_FIFO_ELEM_SIZE"},
};

static const char *const type_names[] = {
    [UCT_DEVICE_TYPE_NET] = "network",
    [UCT_DEVICE_TYPE_SHM] = "shm",
    [UCT_DEVICE_TYPE_ACC] = "accelerator",
    [UCT_DEVICE_TYPE_SELF] = "self",
};

static int add_sizes(struct inventory *inventory, uct_md_h domain, const char *transport,
                     struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(wire_fields); i++) {
        if (strcmp(wire_fields[i].transport, transport) != 0 ||
            inventory->size_count == INVENTORY_MAX_SIZES)
            continue;
        uct_iface_config_t *config = NULL;
        if (uct_md_iface_config_read(domain, transport, NULL, NULL, &config) != UCS_OK)
            return fail(err, ERROR_USAGE, "a setting of the %s transport is invalid", transport);
        char text[32];
        size_t value = 0;
        if (uct_config_get(config, wire_fields[i].field, text, sizeof(text)) == UCS_OK &&
            ucs_str_to_memunits(text, &value) == UCS_OK)
            inventory->sizes[inventory->size_count++] =
                (struct wire_size){wire_fields[i].setting, value};
        uct_config_release(config);
    }
    return 0;
}

static void add_memory_types(const char *names[static UCS_MEMORY_TYPE_LAST], uint64_t bitmap)
{
    for (unsigned type = 0; type < UCS_MEMORY_TYPE_LAST; type++)
        if (((bitmap >> type) & 1U) != 0)
            names[type] = ucs_memory_type_names[type];
}

static int add_domain(struct inventory *inventory, uct_md_h domain, struct error *err)
{
    uct_md_attr_t attributes = {0};
    if (uct_md_query(domain, &attributes) == UCS_OK)
        add_memory_types(inventory->memory_types, attributes.cap.detect_mem_types);

    uct_tl_resource_desc_t *found = NULL;
    unsigned count = 0;
    if (uct_md_query_tl_resources(domain, &found, &count) != UCS_OK)
        return 0;
    for (unsigned i = 0; i < count && inventory->resource_count < INVENTORY_MAX_RESOURCES; i++) {
        struct resource *resource = &inventory->resources[inventory->resource_count++];
        snprintf(resource->transport, sizeof(resource->transport), "%s", found[i].tl_name);
        snprintf(resource->device, sizeof(resource->device), "%s", found[i].dev_name);
        resource->type = type_names[MIN(found[i].dev_type, UCT_DEVICE_TYPE_SELF)];
    }
    if (count > 0 && found[0].dev_type == UCT_DEVICE_TYPE_NET &&
        strcmp(found[0].tl_name, "tcp") != 0) {
        inventory->rdma_takes_dma_buf |= (attributes.cap.flags & DOMAIN_TAKES_DMA_BUF) != 0;
        add_memory_types(inventory->rdma_memory_types, attributes.cap.reg_mem_types);
    }
    const int result = count == 0 ? 0 : add_sizes(inventory, domain, found[0].tl_name, err);
    uct_release_tl_resource_list(found);
    return result;
}

/* A domain that does not open is left out, as UCX itself leaves it out. */
static int add_component(struct inventory *inventory, uct_component_h component, struct error *err)
{
    uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    if (uct_component_query(component, &attributes) != UCS_OK || attributes.md_resource_count == 0)
        return 0;
    const unsigned count = attributes.md_resource_count;
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attributes.md_resources = calloc(count, sizeof(*attributes.md_resources));
    if (attributes.md_resources == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");

    int result = 0;
    uct_md_config_t *config = NULL;
    if (uct_component_query(component, &attributes) == UCS_OK &&
        uct_md_config_read(component, NULL, NULL, &config) == UCS_OK) {
        for (unsigned i = 0; i < count && result == 0; i++) {
            uct_md_h domain = NULL;
            if (uct_md_open(component, attributes.md_resources[i].md_name, config, &domain) !=
                UCS_OK)
                continue;
            result = add_domain(inventory, domain, err);
            uct_md_close(domain);
        }
        uct_config_release(config);
    }
    free(attributes.md_resources);
    return result;
}

int inventory_read(struct inventory *inventory, struct error *err)
{
    memset(inventory, 0, sizeof(*inventory));
    add_memory_types(inventory->memory_types, 1U << UCS_MEMORY_TYPE_HOST);
    if (conf_check(err) != 0)
        return -1;

    uct_component_h *components = NULL;
    unsigned count = 0;
    const ucs_status_t status = uct_query_components(&components, &count);
    if (status != UCS_OK)
        return fail(err, ERROR_SYSTEM, "UCX cannot list its transports: %s",
                    ucs_status_string(status));
    int result = 0;
    for (unsigned i = 0; i < count && result == 0; i++)
        result = add_component(inventory, components[i], err);
    uct_release_component_list(components);
    return result;
}

void library_limit_modules(const char *list)
{
    char value[8] = "";
    if (ucs_global_opts_get_value("MODULES", value, sizeof(value)) == UCS_OK &&
        strcmp(value, "all") == 0)
        ucs_global_opts_set_value("MODULES", list);
}

const char *library_path(void)
{
    Dl_info info;
    return dladdr(dlsym(RTLD_DEFAULT, "ucs_status_string"), &info) == 0 ? "" : info.dli_fname;
}

const char *inventory_module_fault(const char *runtime)
{
    char library[PATH_MAX];
    char module[PATH_MAX];
    snprintf(library, sizeof(library), "%s", library_path());
    snprintf(module, sizeof(module), "%.4000s/ucx/libuct_%s.so.0", dirname(library), runtime);
    return access(module, F_OK) != 0 || dlopen(module, RTLD_LAZY) != NULL ? NULL : dlerror();
}

const char *inventory_ucx_version(void)
{
    return ucp_get_version_string();
}

/*
 * This is global because UCX passes no context to a log handler. It is set once, before UCX starts.
 */
static struct {
    log_sink *sink;
    void *context;
} redirection;

__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
on_log(const char *file, unsigned line, const char *function, ucs_log_level_t level,
       const ucs_log_component_config_t *component, const char *format, va_list args)
{
    (void)file, (void)line, (void)function, (void)component;
    if (level > UCS_LOG_LEVEL_WARN)
        return UCS_LOG_FUNC_RC_CONTINUE;

    char text[512];
    va_list copy;
    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    text[strcspn(text, "\n")] = '\0';
    redirection.sink(text, redirection.context);

    /* If the user asked for a detailed UCX log, these lines stay in it too. */
    const bool detailed = ucs_global_opts.log_component.log_level > UCS_LOG_LEVEL_WARN;
    return detailed || level == UCS_LOG_LEVEL_FATAL ? UCS_LOG_FUNC_RC_CONTINUE
                                                    : UCS_LOG_FUNC_RC_STOP;
}

void log_redirect(log_sink *sink, void *context)
{
    redirection.sink = sink;
    redirection.context = context;
    ucs_log_push_handler(on_log);
}

bool log_is_allocation_failure(const char *line)
{
    return strstr(line, "Failed to allocate memory pool") != NULL;
}

void log_set_silent(bool is_silent)
{
    static ucs_log_level_t usual;
    ucs_log_level_t *level = &ucs_global_opts.log_component.log_level;
    if (is_silent)
        usual = *level;
    *level = is_silent ? UCS_LOG_LEVEL_FATAL : usual;
}
