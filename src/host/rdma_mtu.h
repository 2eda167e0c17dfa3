/* The MTU of an RDMA port, which sysfs does not tell. */
#ifndef SRC_HOST_RDMA_MTU_H
#define SRC_HOST_RDMA_MTU_H

#include <stdint.h>

/* Asks libibverbs for the active MTU. Returns bytes, or 0 without that library or that port. */
uint32_t rdma_mtu(const char *adapter, uint8_t port);

#endif
