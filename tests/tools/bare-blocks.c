/*
 * The least that a program must do to move requests of blocks over UCX, for scripts/bench-perftest.
 * It uses nothing of ucxtool, and prints the blocks a second.
 *
 * usage: bare-blocks put|get SIZE BLOCKS REQUESTS CPU PEER_CPU
 */
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

struct end {
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    ucp_mem_h memory;
    ucp_rkey_h key;
    char *pool;
    uint64_t peer_pool;
};

static void require(bool holds, const char *activity)
{
    if (holds)
        return;
    fprintf(stderr, "bare-blocks: cannot %s\n", activity);
    exit(EXIT_FAILURE);
}

/* Returns what the other end has sent in the same call. It lasts until the next. */
static void *swap(int fd, const void *bytes, size_t length)
{
    static _Alignas(uint64_t) char received[65536];
    require(send(fd, bytes, length, 0) > 0 && recv(fd, received, sizeof(received), 0) > 0,
            "reach the other end");
    return received;
}

static struct end open_end(int fd, size_t length)
{
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features = UCP_FEATURE_RMA};
    const ucp_mem_map_params_t mapping = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                        UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                          .length = length,
                                          .flags = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t pool = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    struct end end;
    ucp_context_h context = NULL;
    ucp_address_t *address = NULL;
    void *key = NULL;
    size_t address_length = 0;
    size_t key_length = 0;
    require(ucp_init(&features, NULL, &context) == UCS_OK &&
                ucp_worker_create(context, &(ucp_worker_params_t){0}, &end.worker) == UCS_OK &&
                ucp_worker_get_address(end.worker, &address, &address_length) == UCS_OK &&
                ucp_mem_map(context, &mapping, &end.memory) == UCS_OK &&
                ucp_mem_query(end.memory, &pool) == UCS_OK &&
                ucp_rkey_pack(context, end.memory, &key, &key_length) == UCS_OK,
            "start UCX");
    end.pool = memset(pool.address, 0xa5, length);
    memcpy(&end.peer_pool, swap(fd, &end.pool, sizeof(end.pool)), sizeof(end.peer_pool));
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = swap(fd, address, address_length)};
    require(ucp_ep_create(end.worker, &peer, &end.endpoint) == UCS_OK &&
                ucp_ep_rkey_unpack(end.endpoint, swap(fd, key, key_length), &end.key) == UCS_OK,
            "connect");
    return end;
}

static void flush(const struct end *end)
{
    ucs_status_ptr_t request = ucp_ep_flush_nbx(end->endpoint, &(ucp_request_param_t){0});
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            ucp_worker_progress(end->worker);
        ucp_request_free(request);
    }
    require(status == UCS_OK, "flush");
}

static void move(const struct end *end, bool reads, size_t size, size_t blocks, size_t requests)
{
    ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FLAG_MULTI_SEND, .memh = end->memory};
    if (UCP_API_VERSION >= UCP_VERSION(1, 16))
        params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    for (; requests > 0; requests--) {
        for (size_t at = 0; at < blocks * size; at += size) {
            ucs_status_ptr_t request =
                (reads ? ucp_get_nbx(end->endpoint, end->pool + at, size, end->peer_pool + at,
                                     end->key, &params)
                       : ucp_put_nbx(end->endpoint, end->pool + at, size, end->peer_pool + at,
                                     end->key, &params));
            if (request == NULL)
                continue;
            require(UCS_PTR_IS_PTR(request), "post a block");
            ucp_request_free(request);
        }
        flush(end);
    }
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    int fds[2];
    cpu_set_t cpus = {0};
    require(argc == 7 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) == 0, "start");
    const bool reads = strcmp(argv[1], "get") == 0;
    const size_t size = strtoul(argv[2], NULL, 10);
    const size_t blocks = strtoul(argv[3], NULL, 10);
    const size_t requests = strtoul(argv[4], NULL, 10);
    const bool is_target = fork() == 0;
    close(fds[!is_target]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    CPU_SET(strtoul(argv[5 + is_target], NULL, 10), &cpus);
    require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "use that CPU");
    const struct end end = open_end(fds[is_target], size * blocks);
    if (is_target)
        for (;;)
            ucp_worker_progress(end.worker);

    move(&end, reads, size, blocks, requests / 10 + 1);
    const double start = seconds();
    move(&end, reads, size, blocks, requests);
    printf("%.1f\n", (double)(blocks * requests) / (seconds() - start));
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
