/* Reads the lines that NCCL and RCCL write with NCCL_DEBUG=INFO and NCCL_DEBUG_SUBSYS=INIT,COLL. */
#ifndef SRC_MEASURE_NCCL_LOG_H
#define SRC_MEASURE_NCCL_LOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A call, or the end of a communicator's setup. */
struct log_entry {
    char name[32];    /* of the call, such as "AllReduce", or "" for a setup */
    char process[80]; /* HOST:PID */
    bool is_glued;    /* to the torn end of another entry, which may look like a part of HOST */
    uint64_t device, communicator, ranks;
    uint64_t count, type, reduce; /* of a call, with NCCL's own codes */
    uint64_t rank, id;            /* of a setup; the id is the same on its ranks, or 0 for none */
};

/* Set `next` to a line, which may have several entries, since ranks share a file. */
struct log_line {
    const char *next;
    size_t messages; /* of NCCL so far, of any kind */
};

/* Takes out a terminal's colour codes, which may stand anywhere. */
void nccl_log_strip_colours(char *line);

/* Ray prints one line for all that differ only in their numbers. */
bool nccl_log_is_folded(const char *line);

/* Finds the next entry that is whole. */
bool nccl_log_next(struct log_line *line, struct log_entry *entry);

/* The number of calls of which the line has any trace, whether they are whole or not. */
size_t nccl_log_count_traces(const char *line);

#endif
