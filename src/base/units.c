#include "src/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/compiler.h"
#include "src/base/text.h"

#define LARGEST 9007199254740992.0 /* 2^53: up to here a double is exact */

/* A number that is not negative, and the word after it. */
struct quantity {
    double value;
    char unit[16];
};

static bool parse_quantity(const char *text, struct quantity *quantity)
{
    text += strspn(text, " \t");
    if (!isdigit((unsigned char)text[text[0] == '.' ? 1 : 0]))
        return false;
    char *end = NULL;
    if (strncasecmp(text, "0x", 2) == 0)
        quantity->value = (double)strtoull(text, &end, 16);
    else
        quantity->value = strtod(text, &end);
    end += strspn(end, " \t");
    if (strlen(end) >= sizeof(quantity->unit))
        return false;
    snprintf(quantity->unit, sizeof(quantity->unit), "%s", end);
    text_trim(quantity->unit);
    return true;
}

/* Removes K, M, G or T from the front of `*unit`, and returns its power of 1000 or 1024. */
static int take_prefix(const char **unit)
{
    static const char prefixes[] = "KMGT";
    const char *found = **unit == '\0' ? NULL : strchr(prefixes, toupper((unsigned char)**unit));
    if (found == NULL)
        return 0;
    (*unit)++;
    return (int)(found - prefixes) + 1;
}

int units_parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count,
                      struct error *err)
{
    struct quantity number;
    if (!parse_quantity(text, &number) || number.unit[0] != '\0' ||
        number.value != floor(number.value) || number.value < (double)min ||
        number.value > (double)max)
        return fail(err, ERROR_USAGE, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64,
                    text, min, max);
    *count = (uint64_t)number.value;
    return 0;
}

int units_parse_bits(const char *text, uint64_t *bits, struct error *err)
{
    char *end = NULL;
    errno = 0;
    *bits = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0)
        return fail(err, ERROR_USAGE, "'%s' is not a number of up to 64 bits, like 42 or 0xff00",
                    text);
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    struct quantity size = {0};
    const bool is_number = parse_quantity(text, &size);
    const char *unit = size.unit;
    const int power = take_prefix(&unit);
    if (!is_number || (*unit != '\0' && strcasecmp(unit, "B") != 0 &&
                       (power == 0 || (strcasecmp(unit, "iB") != 0 && strcasecmp(unit, "i") != 0))))
        return fail(err, ERROR_USAGE, "'%s' is not a size; write one like 4096, 4K or 1.5M", text);
    const double value = ldexp(size.value, 10 * power);
    if (value >= LARGEST)
        return fail(err, ERROR_USAGE, "the size '%s' is too large", text);
    if (power == 0 && value != floor(value))
        return fail(err, ERROR_USAGE, "'%s' is not a whole number of bytes", text);
    *bytes = (uint64_t)llround(value);
    return 0;
}

int units_parse_masked(const char *text, uint64_t *bits, uint64_t *mask, struct error *err)
{
    const char *slash = strchrnul(text, '/');
    char first[128];
    snprintf(first, sizeof(first), "%.*s", (int)(slash - text), text);
    *mask = UINT64_MAX;
    if (units_parse_bits(first, bits, err) != 0)
        return -1;
    return *slash == '/' ? units_parse_bits(slash + 1, mask, err) : 0;
}

int units_parse_duration(const char *text, int64_t *ns, struct error *err)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {
        {"", 1e9},   {"ns", 1},  {"us", 1e3}, {"\u00b5s", 1e3}, {"\u03bcs", 1e3},
        {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9},    {"h", 3600e9},
    };
    const double year = 365 * 24 * 3600e9;
    struct quantity duration;
    const bool is_number = parse_quantity(text, &duration);
    for (size_t i = 0; is_number && i < COUNT_OF(units); i++) {
        if (strcasecmp(duration.unit, units[i].name) != 0)
            continue;
        const double value = duration.value * units[i].ns;
        if (value < 1 || value > year)
            return fail(err, ERROR_USAGE, "the duration '%s' is not between 1ns and a year", text);
        *ns = llround(value);
        return 0;
    }
    return fail(err, ERROR_USAGE, "'%s' is not a duration; write one like 5us, 50ms, 2s or 1m",
                text);
}

/* Returns the bytes per second that `unit` stands for, or 0 if it is not a unit of rate. */
static double bytes_in_rate_unit(const char *unit, bool *lower_case_b)
{
    static const char *const spellings[] = {"bit", "bits", "byte", "bytes", "b"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        const size_t length = strlen(spellings[i]);
        if (strncasecmp(unit, spellings[i], length) != 0 ||
            (strcasecmp(unit + length, "/s") != 0 && strcasecmp(unit + length, "ps") != 0))
            continue;
        *lower_case_b = length == 1 && unit[0] == 'b' && unit[1] == '/';
        const bool bits = length == 1 ? unit[0] == 'b' : spellings[i][1] == 'i';
        return bits ? 1.0 / 8 : 1;
    }
    return 0;
}

int units_parse_rate(const char *text, double *bytes_per_s, struct error *err)
{
    struct quantity rate = {0};
    const bool is_number = parse_quantity(text, &rate);
    const char *unit = rate.unit;
    const int power = take_prefix(&unit);
    const bool binary = power > 0 && tolower((unsigned char)*unit) == 'i';
    bool lower_case_b = false;
    const double bytes = bytes_in_rate_unit(unit + (binary ? 1 : 0), &lower_case_b);
    if (!is_number || bytes == 0)
        return fail(err, ERROR_USAGE,
                    "'%s' is not a rate; write one with its unit, like 10GB/s or 100Gb/s", text);
    if (lower_case_b && power > 0 && islower((unsigned char)rate.unit[0]))
        return fail(err, ERROR_USAGE,
                    "the rate '%s' is ambiguous; write GB/s for bytes or Gb/s for bits", text);
    *bytes_per_s = rate.value * bytes * pow(binary ? 1024 : 1000, power);
    if (!(*bytes_per_s > 0) || !isfinite(*bytes_per_s))
        return fail(err, ERROR_USAGE, "the rate '%s' is out of range", text);
    return 0;
}

bool units_rate_is_in_bits(const char *text)
{
    struct quantity rate = {0};
    bool lower_case_b = false;
    parse_quantity(text, &rate);
    const char *unit = rate.unit;
    const bool binary = take_prefix(&unit) > 0 && tolower((unsigned char)*unit) == 'i';
    return bytes_in_rate_unit(unit + (binary ? 1 : 0), &lower_case_b) < 1;
}

int units_parse_rate_limit(const char *text, double *bytes_per_s, struct error *err)
{
    struct quantity rate = {0};
    const bool is_number = parse_quantity(text, &rate);
    const char *unit = rate.unit;
    const int power = unit[0] == '\0' ? 1 : take_prefix(&unit);
    if (is_number && (unit[0] == '\0' || strcmp(unit, "iB") == 0 || strcmp(unit, "B") == 0))
        *bytes_per_s = rate.value * pow(unit[0] == 'B' ? 1000 : 1024, power);
    else if (units_parse_rate(text, bytes_per_s, err) != 0)
        return -1;
    if (*bytes_per_s != 0 && !(*bytes_per_s >= 100 && *bytes_per_s < 1e18))
        return fail(err, ERROR_USAGE, "the rate '%s' is out of range; the least is 100B/s", text);
    return 0;
}

int units_parse_percent(const char *text, double *fraction, struct error *err)
{
    struct quantity share;
    const bool is_number = parse_quantity(text, &share);
    if (is_number && share.unit[0] == '\0' && share.value != 0)
        return fail(err, ERROR_USAGE,
                    "'%s' could be a fraction or a percentage; write one like 5%%", text);
    if (!is_number || (share.unit[0] != '\0' && strcmp(share.unit, "%") != 0) || share.value >= 100)
        return fail(err, ERROR_USAGE, "'%s' is not a percentage under 100, like 5%%", text);
    *fraction = share.value / 100;
    return 0;
}

struct figure units_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t power = 0;
    for (; bytes != 0 && bytes % 1024 == 0 && power + 1 < COUNT_OF(names); power++)
        bytes /= 1024;
    struct figure figure;
    snprintf(figure.text, sizeof(figure.text), "%" PRIu64 " %s", bytes, names[power]);
    return figure;
}

/* Formats three significant digits, in the largest unit that fits. The units step by 1000. */
static struct figure scaled(double value, const char *const names[static 4])
{
    struct figure figure = {"-"};
    size_t power = 0;
    for (; value >= 999.5 && power < 3; power++)
        value /= 1000;
    if (fabs(value) >= 1e9 && isfinite(value))
        snprintf(figure.text, sizeof(figure.text), "%.2e %s", value, names[power]);
    else if (isfinite(value))
        snprintf(figure.text, sizeof(figure.text), "%.*f %s", (value < 99.95) + (value < 9.995),
                 value, names[power]);
    return figure;
}

struct figure units_bytes(double bytes)
{
    static const char *const names[] = {"kB", "MB", "GB", "TB"};
    return bytes >= 0 && bytes < 1000 ? units_size((uint64_t)bytes) : scaled(bytes / 1000, names);
}

struct figure units_duration(double ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s"};
    return scaled(ns, names);
}

struct figure units_rate(double bytes_per_s)
{
    static const char *const names[] = {"B/s", "kB/s", "MB/s", "GB/s"};
    return scaled(bytes_per_s, names);
}

struct figure units_bit_rate(double bytes_per_s)
{
    static const char *const names[] = {"kb/s", "Mb/s", "Gb/s", "Tb/s"};
    return scaled(bytes_per_s * 8 / 1000, names);
}

struct figure units_frequency(double per_s)
{
    static const char *const names[] = {"/s", "k/s", "M/s", "G/s"};
    return scaled(per_s, names);
}

struct figure units_change(double fraction)
{
    struct figure figure = {"-"};
    if (fraction >= 100)
        return (struct figure){">+9999%"};
    if (fraction >= -1)
        snprintf(figure.text, sizeof(figure.text), "%+.*f%%", fabs(fraction) < 0.9995,
                 100 * fraction);
    return figure;
}
