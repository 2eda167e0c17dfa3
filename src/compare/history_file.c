#include "src/compare/history_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/report/benchmarks.h"

int history_file_check(const char *path, struct error *err)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return fail(err, ERROR_USAGE, "--history takes a file, and not stdout");
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return file_check_writable(path, err);
    if (access(path, R_OK | W_OK) != 0)
        return fail(err, ERROR_SYSTEM, "cannot append to %s: %m", path);
    return 0;
}

/* Returns 0 or an errno. A line that cannot be written whole is taken back. */
static int append_line(int fd, const char *line)
{
    char last = '\n';
    flock(fd, LOCK_EX); /* where there are no locks, O_APPEND alone keeps two jobs apart */
    const off_t size = lseek(fd, 0, SEEK_END);
    if (size > 0 && pread(fd, &last, 1, size - 1) < 0)
        return errno;
    char *text = xasprintf("%s%s\n", last == '\n' ? "" : "\n", line);
    int problem = 0;
    for (size_t done = 0; problem == 0 && text[done] != '\0';) {
        const ssize_t count = write(fd, text + done, strlen(text + done));
        problem = count < 0 ? errno : 0;
        done += count < 0 ? 0 : (size_t)count;
    }
    free(text);
    if (problem != 0 && size >= 0 && ftruncate(fd, size) != 0)
        return problem;
    return problem == 0 && fd_sync(fd) != 0 ? errno : problem;
}

static int append_json(const char *path, const cJSON *json, struct error *err)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        return fail(err, ERROR_SYSTEM, "cannot append to %s: %m", path);
    char *line = cJSON_PrintUnformatted(json);
    int problem = append_line(fd, line);
    free(line);
    if (close(fd) != 0 && problem == 0)
        problem = errno;
    if (problem != 0)
        return fail(err, ERROR_SYSTEM, "cannot append to %s: %s", path, strerror(problem));
    return 0;
}

int history_file_append(const char *path, const struct report_data *comparison,
                        const struct archive *rounds, const struct matches *matches,
                        struct error *err)
{
    struct report_data run = {0};
    bool is_mixed = false;
    report_data_copy(&run, &rounds->each[0].data);
    result_list_close(&run.results);
    RECORD_SET(&run, started_at, comparison->started_at);
    if (comparison->has.label)
        RECORD_SET(&run, label, comparison->label);
    FOR_EACH (match, matches) {
        const struct result *typical = match_typical_row(match, NEW);
        if (typical == NULL)
            continue;
        struct result *row = RECORD_ADD(&run, results);
        result_copy(row, typical);
        row->has.metric = false; /* it was chosen for this comparison alone */
        is_mixed |= row->has.unit != benchmarks_are(&run);
    }
    cJSON *json = benchmarks_are(&run) ? benchmarks_to_json(&run) : report_data_to_json(&run);
    const int result = is_mixed ? fail(err, ERROR_USAGE,
                                       "--history cannot hold both a report and the numbers of "
                                       "another benchmark; compare them separately")
                                : append_json(path, json, err);
    cJSON_Delete(json);
    report_data_close(&run);
    return result;
}
