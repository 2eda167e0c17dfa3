/*
 * UCX's tcp transport offers the first address of a device, and has no setting for another. Only
 * the control connection's address is known to work. That may be the device's second address, or
 * an address on lo. So ucxtool replaces getifaddrs(3), and a runner lists that address for the
 * device.
 */
#ifndef SRC_CLUSTER_DEVICE_ADDRESS_H
#define SRC_CLUSTER_DEVICE_ADDRESS_H

/* It takes effect for this process. An empty address changes nothing. */
void device_address_prefer(const char *device, const char *address);

#endif
