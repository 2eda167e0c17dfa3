/*
 * An older UCX, such as 1.13, lists the tcp devices in the order of /sys/class/net, which differs
 * between hosts, and pairs the devices of two hosts by their places in that list. When the pairs
 * cross, all the traffic of two rails takes one of them. So ucxtool replaces the function through
 * which UCP gets the list, and sorts the list by name, as a newer UCX does.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <uct/api/uct.h>

typedef ucs_status_t query_function(uct_md_h, uct_tl_resource_desc_t **, unsigned *);

static int compare_devices(const void *left, const void *right)
{
    const uct_tl_resource_desc_t *a = left;
    const uct_tl_resource_desc_t *b = right;
    return strcmp(a->dev_name, b->dev_name);
}

__attribute__((visibility("default"))) ucs_status_t
uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p,
                          unsigned *num_resources_p)
{
    query_function *const real =
        __extension__(query_function *) dlsym(RTLD_NEXT, "uct_md_query_tl_resources");
    const ucs_status_t status = real(md, resources_p, num_resources_p);
    /* The memory domain of tcp has no other transport. */
    if (status == UCS_OK && *num_resources_p > 1 && strcmp((*resources_p)->tl_name, "tcp") == 0)
        qsort(*resources_p, *num_resources_p, sizeof(**resources_p), compare_devices);
    return status;
}
