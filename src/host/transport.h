/* The names of UCX's transports and devices, and the names that stand for several. */
#ifndef SRC_HOST_TRANSPORT_H
#define SRC_HOST_TRANSPORT_H

#include <stdbool.h>

/*
 * Whether `transport`, such as "rc_mlx5" or "rc_mlx5/mlx5_0:1", is what `wanted` asks for: a
 * family (shm, rdma, rc, dc, ud), a name, or a name with its device. Ignores letter case.
 */
bool transport_matches(const char *transport, const char *wanted);

/* "mlx5_0" matches every port of that adapter. */
bool device_matches(const char *device, const char *wanted);

/* Returns "eth0" for "tcp/eth0", and NULL for any other transport. */
const char *transport_tcp_device(const char *transport);

#endif
