/* Routes over several RDMA rails, from texts written in the form that UCX prints. */
#include "lib/ucx/route.h"

#include <string.h>

#include "src/base/text.h"
#include "src/host/settings.h"
#include "tests/unit/check.h"

#define LANES                                                                             \
    "#  lane[0]:  5:rc_mlx5/mlx5_1:1.0 md[3] -> md[3]/ib/sysdev[255] amo#0 am rma_bw#0\n" \
    "#  lane[1]: 12:rc_mlx5/mlx5_10:1.0 md[4] -> md[4]/ib/sysdev[255] am_bw#0 rma_bw#1\n" \
    "#  lane[2]:  1:tcp/eth0.100.0 md[1] -> md[1]/tcp/sysdev[255] rma_bw#2 wireup\n"

#define THRESHOLDS                                                          \
    "#  tag_send: 0..<egr/short>..227..<egr/bcopy>..26306..<rndv>..(inf)\n" \
    "#  stream_send: 0..<egr/short>..227..<egr/bcopy>..(inf)\n"             \
    "#  am_send: 0..<egr/short>..227..<egr/bcopy>..(inf)\n"                 \
    "#  put[0]: 0..<short>..221..<bcopy>..(inf)\n#  put[1]: 0..<short>..221..<bcopy>..(inf)\n"

static void expect(const char *expected, const char *endpoint, const char *request,
                   struct route_query query)
{
    struct route route;
    char joined[256] = "";
    route_parse(&route, endpoint, request, &query);
    for (size_t i = 0; i < route.count; i++)
        text_append(joined, sizeof(joined), "%s%s", i == 0 ? "" : " ", route.names[i]);
    CHECK_OF(joined, strcmp(joined, expected) == 0);
}

static enum bounce bounce_of(enum route_operation operation, const char *endpoint,
                             const char *request)
{
    const struct route_query query = {operation, 1 << 20, 0, true};
    struct route route;
    route_parse(&route, endpoint, request, &query);
    return route.bounce;
}

static void check_bounces(void)
{
    CHECK(bounce_of(ROUTE_RMA, LANES, "put from cuda zero-copy rc_mlx5/mlx5_1:1") == BOUNCE_NO);
    CHECK(bounce_of(ROUTE_RMA, LANES, "put software emulation rc_mlx5/mlx5_1:1") == BOUNCE_YES);
    CHECK(bounce_of(ROUTE_TAG, LANES, "rendezvous zero-copy read from remote rc_mlx5/mlx5_1:1") ==
          BOUNCE_UNKNOWN);
    CHECK(bounce_of(ROUTE_TAG, LANES, "write to remote, frag host rc_mlx5/mlx5_1:1") == BOUNCE_YES);
    CHECK(bounce_of(ROUTE_RMA, LANES, "zero-copy tcp/eth0.100") == BOUNCE_YES);
    CHECK(bounce_of(ROUTE_RMA, LANES THRESHOLDS, "") == BOUNCE_UNKNOWN);
    expect("", LANES THRESHOLDS, "", (struct route_query){ROUTE_TAG, 1 << 20, 0, true});
}

/* Eight ports with four paths each, and NVLink as the last lane. */
static void check_many_lanes(void)
{
    static const char put[] =
        "put from cuda/GPU0 length 1048576 zero-copy cuda_ipc/cuda 9.0 MB/s 1 us";
    const struct route_query query = {ROUTE_RMA, 1 << 20, 0, true};
    char lanes[8192] = "";
    for (int i = 0; i < 32; i++)
        text_append(
            lanes, sizeof(lanes),
            "#  lane[%d]: %d:rc_mlx5/mlx5_%d:1.%d md[3] -> md[%d]/ib/sysdev[1] %srma_bw#%d\n", i,
            i / 4, i / 4, i % 4, 30 + i / 4, i == 0 ? "am " : "", i + 1);
    expect("", lanes, put, query);
    expect("", lanes, "tag length 9 rendezvous frag host cuda_ipc/cuda 9.0 MB/s 1 us", query);
    expect("rc_mlx5/mlx5_0:1", lanes, "tag from cuda/GPU0 length 0 no data 0.0 MB/s 1 us", query);
    CHECK(bounce_of(ROUTE_RMA, lanes, put) == BOUNCE_UNKNOWN);

    text_append(lanes, sizeof(lanes),
                "#  lane[32]: 9:cuda_ipc/cuda.0 md[9] -> md[9]/cuda_ipc/sysdev[1] rma_bw#0\n");
    expect("cuda_ipc/cuda", lanes, put, query);
    CHECK(bounce_of(ROUTE_RMA, lanes, put) == BOUNCE_NO);

    struct route route;
    route_parse(&route, lanes, "zero-copy 12% on rc_mlx5/mlx5_0:1/path0, 12% on rc_m", &query);
    CHECK(route.count == 8);

    text_append(lanes, sizeof(lanes),
                "#  put[0]: 0..<short>..(inf)\n#  put[28]: 0..<short>..(inf)\n");
    expect("rc_mlx5/mlx5_7:1", lanes, "",
           (struct route_query){ROUTE_RMA, 8, UINT64_C(1) << 37, false});
}

int main(void)
{
    static const char first[] = "rc_mlx5/mlx5_1:1";
    static const char second[] = "rc_mlx5/mlx5_10:1";
    static const char both[] = "rc_mlx5/mlx5_1:1 rc_mlx5/mlx5_10:1";
    const struct route_query any = {ROUTE_TAG, 1 << 20, 0, false};

    expect(both, LANES, "rendezvous zero-copy 50% on rc_mlx5/mlx5_1:1 and 5", any);
    expect(first, LANES THRESHOLDS, "", (struct route_query){ROUTE_TAG, 26305, 0, false});
    expect(both, LANES THRESHOLDS, "", (struct route_query){ROUTE_TAG, 26306, 0, false});
    expect(first, LANES THRESHOLDS, "", (struct route_query){ROUTE_AM, 1 << 20, 0, false});
    expect(second, LANES THRESHOLDS, "", (struct route_query){ROUTE_RMA, 8, 1 << 4, false});
    expect(first, LANES THRESHOLDS, "", (struct route_query){ROUTE_ATOMIC, 8, 1 << 3, false});

    expect(both, LANES, "read 50% on rc_mlx5/mlx5_1:1/path0 and 50% on rc_mlx5/mlx5_10:1 9 MB/s",
           any);
    expect(second, LANES, "zero-copy rc_mlx5/mlx5_10:1", any);
    expect("tcp/eth0.100", LANES, "copy-in tcp/eth0.100 9 MB/s", any);
    expect("", "# a form that is not known\n", "", any);

    check_bounces();
    check_many_lanes();

    CHECK(transport_matches(first, "RDMA") && transport_matches(first, "rc"));
    CHECK(transport_matches(first, "rc_mlx5") && transport_matches(first, first));
    CHECK(!transport_matches(first, "dc") && !transport_matches(first, "shm"));
    CHECK(!transport_matches("tcp/ib0", "rdma") && !transport_matches("cma/memory", "posix"));
    CHECK(transport_matches(first, "rc_x") && !transport_matches(first, "rc_v"));
    CHECK(device_matches("mlx5_1:1", "mlx5_1") && !device_matches("mlx5_10:1", "mlx5_1"));
    return 0;
}
