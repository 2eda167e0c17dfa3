/* Writes the listener's reports and its children's stderr. A slow reader never blocks it. */
#ifndef SRC_LISTEN_LISTENER_OUTPUT_H
#define SRC_LISTEN_LISTENER_OUTPUT_H

#include "lib/error.h"
#include "src/base/json.h"
#include "src/base/output_queue.h"

struct listener_output {
    struct output_queue *reports; /* NULL if there are to be none */
    uint64_t told_lost;
    bool is_dropping;
    int children_stderr[2]; /* a pipe, which the listener polls and reads */
};

/* The output must be closed even if this fails. */
int listener_output_open(struct listener_output *output, bool is_quiet, struct error *err);

/*
 * Waits for the remaining reports to be read, for as long as the reader makes progress within
 * `patience`. Logs what is lost.
 */
void listener_output_close(struct listener_output *output, int64_t patience);

/* Prints the report as one line, and logs its error. It may add a warning to the report. */
void listener_output_publish(struct listener_output *output, cJSON *report);

/* Call it in a new child. */
void listener_output_redirect(const struct listener_output *output);

/* Passes on what the children have written. */
void listener_output_forward(const struct listener_output *output);

#endif
