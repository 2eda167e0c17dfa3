/*
 * UCX's settings, and the names of transports and devices in them. A set of settings is a JSON
 * object of strings, under their full names such as "UCX_TLS".
 */
#ifndef SRC_HOST_SETTINGS_H
#define SRC_HOST_SETTINGS_H

#include "lib/error.h"
#include "src/report/record.h"

#define SETTING_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Takes NAME=VALUE, where NAME may leave out "UCX_". */
int settings_add(cJSON *settings, const char *assignment, struct error *err);

/* Sets a comma-separated list, without the spaces around its items. */
int settings_add_list(cJSON *settings, const char *name, const char *list, struct error *err);

/*
 * Refuses a name that is not a UCX setting, and a setting that names a file or a module. With
 * `trusts`, it accepts settings that name a file or a module, and the engines' variables. A setting
 * that `allowed` has with the same value is always accepted.
 */
int settings_check_remote(const cJSON *settings, bool trusts, const cJSON *allowed,
                          struct error *err);

/* Those of UCX's files and this process's variables, as a new object. Appends the files' paths. */
cJSON *settings_in_force(struct texts *files);

/* The same without the files that belong to UCX's installation. */
cJSON *settings_of_user(void);

/* This process's variables for NCCL, RCCL, ROCm's runtime and UCC, as a new object. */
cJSON *settings_of_engines(void);

/* Puts them in this process's environment. */
void settings_export(const cJSON *settings);

/* Writes them as NAME=VALUE, with spaces between them. Returns `text`. */
const char *settings_format(const cJSON *settings, char *text, size_t size);

/*
 * Whether `transport`, such as "rc_mlx5" or "rc_mlx5/mlx5_0:1", is what `wanted` asks for: a
 * family (shm, rdma, rc, dc, ud), a name, or a name with its device. Ignores letter case.
 */
bool transport_matches(const char *transport, const char *wanted);

/* Whether some release of UCX has that transport or alias, which a host may lack all the same. */
bool transport_is_known(const char *name);

/* "mlx5_0" matches every port of that adapter. */
bool device_matches(const char *device, const char *wanted);

/* Returns "eth0" for "tcp/eth0", and NULL for any other transport. */
const char *transport_tcp_device(const char *transport);

/* The same for tcp and for every transport of RDMA. */
const char *transport_network_device(const char *transport);

#endif
