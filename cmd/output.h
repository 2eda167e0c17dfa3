/* Where a command's report goes, in what form, and with which exit status the command ends. */
#ifndef CMD_OUTPUT_H
#define CMD_OUTPUT_H

#include "src/report/format.h"
#include "src/report/report.h"

/* Scripts depend on these numbers. */
enum status {
    STATUS_OK = 0,
    STATUS_CHECK = 1,
    STATUS_USAGE = 2,
    STATUS_PEER = 3,
    STATUS_REFUSED = 4,
    STATUS_INTEGRITY = 5,
    STATUS_SYSTEM = 6,
    STATUS_UNSETTLED = 7,
};

/* Prints the error, if any, and returns its status. An interrupted command ends by its signal. */
int status_of(const struct error *outcome);

/* Fails if any output to stdout could not be written. */
int status_flush_stdout(struct error *err);

struct output {
    const struct format *format;
    const char *file, *metrics, *label; /* each may be NULL */
    bool quiet;
    bool format_given;
    bool has_payload; /* on stdout, so the report is printed only on request, and on stderr */
    struct report report;
};

/* Applies the rules of --report and --metrics. */
void output_check(const struct output *output, struct error *err);

/* Returns "--report" or "--metrics" if that option names the file, or else NULL. */
const char *output_find_writer(const struct output *output, const char *path);

/* Fails if either option names `path`, which may be NULL. A `path` of "-" stands for `dash`. */
void output_refuse_overwrite(const struct output *output, const char *path, const char *dash,
                             struct error *err);

/* Notes that stdin and stdout carry the payload, and fails if either option names one of them. */
void output_carry_stdio(struct output *output, struct error *err);

/* Opens the report, and fails now if it could not be saved later. */
int output_begin(struct output *output, const char *command, struct error *err);

/* Delivers the report, the warnings and the error. Returns the exit status. */
int output_end(struct output *output, struct error *outcome);

#endif
