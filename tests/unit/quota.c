/* It makes its own /proc and control groups in the working directory. */
#include "src/host/quota.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/unit/check.h"

static void put(const char *path, const char *text)
{
    char directory[256];
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        snprintf(directory, sizeof(directory), "%.*s", (int)(slash - path), path);
        mkdir(directory, 0700);
    }
    FILE *file = fopen(path, "we");
    CHECK_OF(path, file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

static bool finds(const char *process, size_t count, double cores, int64_t throttled_ns)
{
    struct texts groups = quota_find_groups(process);
    const bool is_right = groups.count == count && quota_cores(&groups) == cores &&
                          quota_throttled_ns(&groups) == throttled_ns;
    texts_close(&groups);
    return is_right;
}

static void check_version_2(void)
{
    put("two/cgroup", "0::/pod/job/step\n");
    put("two/mountinfo", "1 0 0:1 / / rw - ext4 /dev/root rw\n"
                         "2 1 0:2 / v\\0402 rw shared:9 - cgroup2 cgroup2 rw\n");
    put("v 2/pod/cpu.max", "25000 50000\n");
    put("v 2/pod/cpu.stat", "usage_usec 9\nnr_throttled 4\nthrottled_usec 700\n");
    put("v 2/pod/job/cpu.max", "max 100000\n");
    put("v 2/pod/job/cpu.stat", "nr_throttled 0\nthrottled_usec 0\n");
    put("v 2/pod/job/step/cpu.stat", "usage_usec 9\n");
    CHECK(finds("two", 2, 0.5, 700000));
    put("v 2/pod/job/cpu.max", "10000 100000\n");
    put("v 2/pod/job/cpu.stat.local", "throttled_usec 30\n");
    CHECK(finds("two", 2, 0.1, 30000));
    CHECK(isinf(quota_memory("two")) && isinf(quota_tasks("two")));
    put("v 2/pod/memory.max", "5000\n");
    put("v 2/pod/job/memory.max", "max\n");
    put("v 2/pod/job/pids.max", "100\n");
    put("v 2/pod/job/pids.current", "30\n");
    CHECK(quota_memory("two") == 5000 && quota_tasks("two") == 70);
}

static void check_version_1_in_a_container(void)
{
    put("one/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/c1/job\n0::/pod\n");
    put("one/mountinfo", "1 0 0:1 / v\\0402 rw - cgroup2 cgroup2 rw\n"
                         "2 0 0:2 / sets rw - cgroup cgroup rw,cpuset\n"
                         "3 0 0:3 /docker/c wrong rw - cgroup cgroup rw,cpu,cpuacct\n"
                         "4 0 0:3 /docker/c1 v1 rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("wrong/cpu.cfs_quota_us", "1000\n");
    put("v1/cpu.cfs_quota_us", "150000\n");
    put("v1/cpu.cfs_period_us", "100000\n");
    put("v1/cpu.stat", "nr_periods 9\nnr_throttled 2\nthrottled_time 1234\n");
    put("v1/job/cpu.cfs_quota_us", "-1\n");
    CHECK(finds("one", 2, 1.5, 1234));
    put("one/cgroup", "4:cpu,cpuacct:/docker/c1\n");
    CHECK(finds("one", 1, 1.5, 1234));
}

int main(void)
{
    check_version_2();
    check_version_1_in_a_container();
    put("odd/cgroup", "\n0\n0::/a\n");
    put("odd/mountinfo", "\n - cgroup2 \n");
    CHECK(finds("odd", 0, INFINITY, 0));
    CHECK(finds("missing", 0, INFINITY, 0));
    return 0;
}
