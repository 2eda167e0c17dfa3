#include "src/host/quota.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"

/* The fields at the start of a line of mountinfo. */
enum {
    MOUNT_ROOT = 3,
    MOUNT_POINT,
    MOUNT_FIELDS,
};

/* A controller, and the file that has its quota in each version. That has "max" or -1 for none. */
struct controller {
    const char *name, *v2_file, *v1_file;
    const char *used_file; /* what counts against the quota already, or NULL */
};

/* Its quota is the microseconds of each period that the group may use. */
static const struct controller cpu = {"cpu", "cpu.max", "cpu.cfs_quota_us", NULL};

static struct texts read_lines(const char *directory, const char *name)
{
    struct texts lines = {0};
    char path[PATH_MAX];
    char *line = NULL;
    size_t size = 0;
    snprintf(path, sizeof(path), "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return lines;
    while (getline(&line, &size, file) > 0) {
        line[strcspn(line, "\n")] = '\0';
        texts_add(&lines, line);
    }
    free(line);
    fclose(file);
    return lines;
}

static bool lists(const char *list, const struct controller *controller)
{
    for (char item[64]; text_next_item(&list, item, sizeof(item));)
        if (strcmp(item, controller->name) == 0)
            return true;
    return false;
}

/* Returns whether the controller is of version 1, which takes it away from version 2. */
static bool find_own_group(const char *process, const struct controller *controller,
                           char group[static PATH_MAX])
{
    struct texts lines = read_lines(process, "cgroup");
    bool is_v1 = false;
    group[0] = '\0';
    for (size_t i = 0; i < lines.count && !is_v1; i++) {
        char *rest = lines.each[i];
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest == NULL)
            continue;
        is_v1 = lists(controllers, controller);
        if (is_v1 || controllers[0] == '\0')
            snprintf(group, PATH_MAX, "%s", rest);
    }
    texts_close(&lines);
    return is_v1;
}

/* mountinfo writes a space or a backslash as a backslash and three octal digits. */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from != '\0'; from++) {
        *to = *from;
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)strtol((char[]){from[1], from[2], from[3], '\0'}, NULL, 8);
            from += 3;
        }
        to++;
    }
    *to = '\0';
    return text;
}

static bool mounts_controller(const char *line, const struct controller *controller, bool is_v1)
{
    if (!is_v1)
        return strstr(line, " - cgroup2 ") != NULL;
    return strstr(line, " - cgroup ") != NULL && lists(strrchr(line, ' ') + 1, controller);
}

static const char *read_quota(const char *directory, const struct controller *controller,
                              char text[static 64])
{
    if (file_read_start(text, 64, "%s/%s", directory, controller->v2_file)[0] != '\0')
        return text;
    return file_read_start(text, 64, "%s/%s", directory, controller->v1_file);
}

/* A container's mount shows only the groups from the mount's root down. */
static void add_groups(struct texts *groups, const struct controller *controller, char *mount,
                       const char *group)
{
    char *fields[MOUNT_FIELDS];
    char directory[2 * PATH_MAX];
    char quota[64];
    for (size_t i = 0; i < MOUNT_FIELDS; i++)
        fields[i] = strsep(&mount, " ");
    if (mount == NULL)
        return;
    const char *root = unescape(fields[MOUNT_ROOT]);
    const char *point = unescape(fields[MOUNT_POINT]);
    const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (!text_starts(group, root) || (group[hidden] != '/' && group[hidden] != '\0'))
        return;
    const char *below = strcmp(group, root) == 0 ? "" : group + hidden;
    snprintf(directory, sizeof(directory), "%s%s/", point, below);
    for (char *slash; (slash = strrchr(directory, '/')) != NULL &&
                      (size_t)(slash - directory) >= strlen(point);) {
        *slash = '\0';
        if (read_quota(directory, controller, quota)[0] != '\0')
            texts_add(groups, directory);
    }
}

static struct texts find_groups(const char *process, const struct controller *controller)
{
    char group[PATH_MAX];
    const bool is_v1 = find_own_group(process, controller, group);
    struct texts mounts = read_lines(process, "mountinfo");
    struct texts groups = {0};
    for (size_t i = 0; i < mounts.count && groups.count == 0; i++)
        if (mounts_controller(mounts.each[i], controller, is_v1))
            add_groups(&groups, controller, mounts.each[i], group);
    texts_close(&mounts);
    return groups;
}

struct texts quota_find_groups(const char *process)
{
    return find_groups(process, &cpu);
}

static double find_room(const char *process, const struct controller *controller)
{
    struct texts groups = find_groups(process, controller);
    double room = INFINITY;
    FOR_EACH (directory, &groups) {
        char text[64];
        char used[64] = "";
        const double quota = strtod(read_quota(*directory, controller, text), NULL);
        if (controller->used_file != NULL)
            file_read_start(used, sizeof(used), "%s/%s", *directory, controller->used_file);
        if (quota > 0)
            room = fmin(room, quota - strtod(used, NULL));
    }
    texts_close(&groups);
    return room;
}

/* What a group uses is mostly the page cache, which gives way. */
double quota_memory(const char *process)
{
    return find_room(process,
                     &(struct controller){"memory", "memory.max", "memory.limit_in_bytes", NULL});
}

double quota_tasks(const char *process)
{
    return find_room(process, &(struct controller){"pids", "pids.max", "pids.max", "pids.current"});
}

double quota_cores(const struct texts *groups)
{
    double cores = INFINITY;
    FOR_EACH (directory, groups) {
        char text[64];
        char *period = NULL;
        const double quota = strtod(read_quota(*directory, &cpu, text), &period);
        if (quota <= 0)
            continue;
        /* Version 2 has the period after the quota. */
        const double period_us =
            strtod(*period != '\0'
                       ? period
                       : file_read_start(text, sizeof(text), "%s/cpu.cfs_period_us", *directory),
                   NULL);
        if (period_us > 0)
            cores = fmin(cores, quota / period_us);
    }
    return cores;
}

/* Returns -1 if the file does not have the figure. Each version has its own key and unit. */
static int64_t read_throttled_ns(const char *directory, const char *name)
{
    static const char v1_key[] = "throttled_time ";
    static const char v2_key[] = "throttled_usec ";
    char text[1024];
    file_read_start(text, sizeof(text), "%s/%s", directory, name);
    const char *in_ns = strstr(text, v1_key);
    const char *in_us = strstr(text, v2_key);
    if (in_ns != NULL)
        return strtoll(in_ns + strlen(v1_key), NULL, 10);
    return in_us == NULL ? -1 : strtoll(in_us + strlen(v2_key), NULL, 10) * NS_PER_US;
}

int64_t quota_throttled_ns(const struct texts *groups)
{
    int64_t sum = 0;
    FOR_EACH (directory, groups) {
        /* Since Linux 6.6 this file counts the quotas of all ancestors too, even hidden ones. */
        const int64_t with_ancestors = read_throttled_ns(*directory, "cpu.stat.local");
        if (with_ancestors >= 0)
            return sum + with_ancestors;
        const int64_t own = read_throttled_ns(*directory, "cpu.stat");
        sum += own > 0 ? own : 0;
    }
    return sum;
}
