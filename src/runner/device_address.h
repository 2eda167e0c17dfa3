/*
 * UCX's tcp transport offers the first address of a device, and has no setting for another. The
 * address that is known to work is that of the control connection, which may be the device's
 * second, or be kept on lo. So a runner has its own getifaddrs(3), in whose list the device has
 * that one.
 */
#ifndef SRC_RUNNER_DEVICE_ADDRESS_H
#define SRC_RUNNER_DEVICE_ADDRESS_H

/* It takes effect for this process. An empty address changes nothing. */
void device_address_prefer(const char *device, const char *address);

#endif
