/*
 * What ucxtool changes in UCX, where UCX has no setting and no hook:
 *
 *   fopen()                   It gets no ucx.conf that another user may have written.
 *   getenv()                  It gets other defaults for the settings that it reads as it loads.
 *   shmget()                  Its System V segments are private, and can be found after a kill.
 *   shm_open(), shm_unlink()  Its POSIX segments have no name, and take no room in /dev/shm.
 *   getifaddrs()              Its tcp transport offers an address that is known to work.
 *
 * Only the calls that UCX and UCC make are redirected, in those libraries' own tables of imports.
 * The program and every other library get the real functions.
 */
#ifndef LIB_UCX_OVERRIDES_H
#define LIB_UCX_OVERRIDES_H

#include <ifaddrs.h>
#include <netdb.h>
#include <stdbool.h>
#include <sys/types.h>

/* Takes a list of NAME=VALUE that ends in NULL, or NULL. A real variable wins over it. */
void overrides_set_defaults(const char *const *assignments);

/*
 * UCX offers the first address of a device, but only the control connection's is known to work.
 * That may be the device's second address, or an address on lo. This makes UCX offer `address` for
 * `device` in this process. An empty address changes nothing.
 */
void device_address_prefer(const char *device, const char *address);

/* The addresses as UCX sees them. Free them with freeifaddrs(). */
int overrides_getifaddrs(struct ifaddrs **list);

/* The entry of `list` that UCX takes for the device and the family, or NULL. */
const struct ifaddrs *overrides_first_address(const struct ifaddrs *list, const char *device,
                                              int family);

/* Returns the entry's numeric address, or "" if it has none. `entry` may be NULL. */
const char *overrides_address_text(const struct ifaddrs *entry, char text[static NI_MAXHOST]);

/* Removes the System V segments of ucxtool processes that died before marking them for removal. */
void segment_remove_orphans(bool (*is_dead)(pid_t));

#endif
