#include "src/base/units.h"

#include <math.h>
#include <string.h>

#include "lib/compiler.h"
#include "tests/unit/check.h"

/* A value of 0 stands for text that must be refused. */
struct example {
    const char *text;
    double value;
};

static void check_outcome(const struct example *example, int result, double value,
                          const struct error *err)
{
    if (example->value == 0)
        CHECK_OF(example->text, result != 0 && err->kind == ERROR_USAGE &&
                                    strstr(err->message, example->text) != NULL);
    else
        CHECK_OF(example->text, result == 0 && value == example->value);
}

static void sizes(void)
{
    static const struct example examples[] = {
        {"4096", 4096},
        {"4k", 4096},
        {"4K", 4096},
        {"4KB", 4096},
        {"4KiB", 4096},
        {"4 KiB", 4096},
        {"0x1000", 4096},
        {" 4kb ", 4096},
        {"1.5M", 1572864},
        {"8B", 8},
        {"010", 10},
        {"5G", 5368709120},
        {"", 0},
        {"K", 0},
        {"-1", 0},
        {"1.5", 0},
        {"1,5M", 0},
        {"4KK", 0},
        {"4iB", 0},
        {"inf", 0},
        {"nan", 0},
        {"1e999", 0},
        {"99999999999T", 0},
        {"0x", 0},
        {"0xffffffffffffffffff", 0},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct error err = {0};
        uint64_t bytes = 0;
        const int result = units_parse_size(examples[i].text, &bytes, &err);
        check_outcome(&examples[i], result, (double)bytes, &err);
    }
}

static void durations(void)
{
    static const struct example examples[] = {
        {"250ns", 250},   {"5us", 5e3}, {"50ms", 5e7}, {"50 MS", 5e7}, {"2s", 2e9},
        {"1m", 6e10},     {"3", 3e9},   {".5", 5e8},   {"0", 0},       {"-1s", 0},
        {"5 parsecs", 0}, {"1e30", 0},  {"ms", 0},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct error err = {0};
        int64_t ns = 0;
        const int result = units_parse_duration(examples[i].text, &ns, &err);
        check_outcome(&examples[i], result, (double)ns, &err);
    }
}

static void rates(void)
{
    static const struct example examples[] = {
        {"10GB/s", 1e10},
        {"10GiB/s", 10737418240},
        {"100Gb/s", 1.25e10},
        {"100Gbps", 1.25e10},
        {"100gbps", 1.25e10},
        {"200 Mbit/s", 2.5e7},
        {"1.5MBps", 1.5e6},
        {"8kB/s", 8e3},
        {"1B/s", 1},
        {"10gb/s", 0},
        {"10", 0},
        {"10G", 0},
        {"10GB", 0},
        {"0GB/s", 0},
        {"GB/s", 0},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct error err = {0};
        double rate = 0;
        const int result = units_parse_rate(examples[i].text, &rate, &err);
        check_outcome(&examples[i], result, rate, &err);
    }
}

static void figures(void)
{
    CHECK(strcmp(units_size(4096).text, "4 KiB") == 0);
    CHECK(strcmp(units_size(4097).text, "4097 B") == 0);
    CHECK(strcmp(units_duration(999.7).text, "1.00 us") == 0);
    CHECK(strcmp(units_duration(99.96).text, "100 ns") == 0);
    CHECK(strcmp(units_duration((double)NAN).text, "-") == 0);
    CHECK(strcmp(units_rate(12.34e9).text, "12.3 GB/s") == 0);
    CHECK(strcmp(units_bit_rate(12.5e9).text, "100 Gb/s") == 0);
}

static void check_bits(void)
{
    static const char *const bad[] = {
        "", "-1", " 1", "0x", "1k", "1.5", "18446744073709551616", "0x10000000000000000"};
    struct error err = {0};
    uint64_t bits = 0;
    CHECK(units_parse_bits("18446744073709551615", &bits, &err) == 0 && bits == UINT64_MAX);
    CHECK(units_parse_bits("0XFfffffff00000001", &bits, &err) == 0 &&
          bits == UINT64_C(0xffffffff00000001));
    CHECK(units_parse_bits("010", &bits, &err) == 0 && bits == 10);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_OF(bad[i], units_parse_bits(bad[i], &bits, &err) != 0);
}

int main(void)
{
    check_bits();
    sizes();
    durations();
    rates();
    figures();
    return 0;
}
