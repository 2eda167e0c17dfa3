/* Sizes, durations and rates, as people write and read them. Bad text is an ERROR_USAGE. */
#ifndef SRC_BASE_UNITS_H
#define SRC_BASE_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

int units_parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count,
                      struct error *err);
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);

/* Parses any 64-bit value, in decimal or in hexadecimal with 0x. */
int units_parse_bits(const char *text, uint64_t *bits, struct error *err);

/* Parses BITS or BITS/MASK. Without a mask, every bit counts. */
int units_parse_masked(const char *text, uint64_t *bits, uint64_t *mask, struct error *err);

/* These two refuse zero. */
int units_parse_duration(const char *text, int64_t *ns, struct error *err);
int units_parse_rate(const char *text, double *bytes_per_s, struct error *err);

/* Whether a valid rate is written in bits. */
bool units_rate_is_in_bits(const char *text);

/* A rate, or as for rsync a size each second whose unit is KiB by default. 0 is no limit. */
int units_parse_rate_limit(const char *text, double *bytes_per_s, struct error *err);

/* Parses a percentage with its % sign, from 0% to under 100%. */
int units_parse_percent(const char *text, double *fraction, struct error *err);

/* Returned by value, so that `units_size(n).text` can be an argument. NAN gives "-". */
struct figure {
    char text[32];
};

struct figure units_size(uint64_t bytes); /* exact */
struct figure units_bytes(double bytes);  /* rounded, in powers of 1000 */
struct figure units_duration(double ns);
struct figure units_rate(double bytes_per_s);
struct figure units_bit_rate(double bytes_per_s);
struct figure units_frequency(double per_s);
struct figure units_change(double fraction); /* a signed percentage */

#endif
