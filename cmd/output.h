/* Where a command's report goes, and in what form. */
#ifndef CMD_OUTPUT_H
#define CMD_OUTPUT_H

#include <argp.h>

#include "src/report/format.h"
#include "src/report/report.h"

struct output {
    const struct format *format;
    const char *file, *metrics, *label; /* each may be NULL */
    bool quiet;
    bool format_given;
    bool has_payload; /* on stdout, so the report is printed only on request, and on stderr */
    struct report report;
};

/* Input: struct output, zeroed. */
extern const struct argp options_output;

/* Returns "--report" or "--metrics" if that option names the file, or else NULL. */
const char *output_find_writer(const struct output *output, const char *path);

/*
 * Ends the program with a usage error if either option names `path`, which may be NULL. A `path` of
 * "-" stands for `dash`.
 */
void output_refuse_overwrite(const struct output *output, const struct argp_state *state,
                             const char *path, const char *dash);

/* Opens the report, and fails now if it could not be saved later. */
int output_begin(struct output *output, const char *command, struct error *err);

/* Delivers the report, the warnings and the error. Returns the exit status. */
int output_end(struct output *output, struct error *outcome);

#endif
