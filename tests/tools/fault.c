/* Preloaded into ucxtool, it brings about the one fault that $FAULT names. All else is real. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include <ucp/api/ucp.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

enum {
    COLD_US = 400000
};

static bool fault_is(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault != NULL && strcmp(fault, name) == 0;
}

static void flip_middle(const void *buffer, size_t count)
{
    uint8_t *bytes = NULL;
    memcpy(&bytes, &buffer, sizeof(bytes));
    bytes[count / 2] &= 0xfe;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    static size_t last_count;
    if (fault_is("abort"))
        abort();
    if (fault_is("hang"))
        pause();
    if (fault_is("cold") && count != last_count)
        usleep(COLD_US);
    last_count = count;
    if (fault_is("slow"))
        usleep(2000);
    if (fault_is("flip"))
        flip_middle(buffer, count);
    return REAL(ucp_tag_send_nbx)(ep, buffer, count, tag, param);
}

/* In the tag mode, the only active messages are those by which the ends keep in step. */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    if (fault_is("far"))
        usleep(10000);
    return REAL(ucp_am_send_nbx)(ep, id, header, header_length, buffer, count, param);
}

/* "misplace" spoils nothing that is timed, since a timed window shares one place. */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    static uint64_t first_address;
    if (first_address == 0)
        first_address = remote_addr;
    if (fault_is("flip"))
        flip_middle(buffer, count);
    return REAL(ucp_put_nbx)(ep, buffer, count, fault_is("misplace") ? first_address : remote_addr,
                             rkey, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    static unsigned calls;
    if (fault_is("drop") && ++calls == 50)
        return NULL;
    return REAL(ucp_atomic_op_nbx)(ep, opcode, buffer, count, remote_addr, rkey, param);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    return fault_is("register") ? UCS_ERR_IO_ERROR : REAL(ucp_mem_map)(context, params, memh_p);
}

/* As a container's seccomp filter does. */
ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                          const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (!fault_is("cma"))
        return REAL(process_vm_writev)(pid, lvec, liovcnt, rvec, riovcnt, flags);
    errno = EPERM;
    return -1;
}
