#include "src/compare/advice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"

/* The number of repeats that a row needs is only an estimate, so the advice asks for more. */
#define ROUNDS_MARGIN 1.5

#define FIELD(member) RECORD_PATH(result, member)

enum {
    COMMAND_SIZE = 360
};

/* Returns a text or a number of a row, or "" if the row lacks it. */
static struct phrase field_text(const struct result *row, const char *path)
{
    const struct record_value value = record_find(result_type(), row, path);
    if (value.member == NULL)
        return (struct phrase){""};
    return value.kind == RECORD_TEXT ? phrase_of("%s", *(char *const *)value.member)
                                     : phrase_of("%.0f", record_number(value));
}

static void add_criteria(struct advice *advice, const struct comparison *comparison)
{
    text_append(advice->text, sizeof(*advice), "ucxtool compare --run%s%s",
                comparison->runs_whole ? " --whole" : "", comparison->strict ? " --strict" : "");
    rules_describe(&comparison->rules, advice->text, sizeof(*advice));
}

/* A command that is too long to show whole, or has a key in it, is not shown. */
static void add_command(struct advice *advice, const char *command, const char *placeholder)
{
    char quoted[COMMAND_SIZE + 40] = "";
    text_append_quoted(quoted, sizeof(quoted), command);
    const bool fits = strlen(quoted) + 1 < sizeof(quoted) && strchr(command, '\n') == NULL;
    text_append(advice->text, sizeof(*advice), " %s",
                fits && !secrets_are_in(command) ? quoted : placeholder);
}

struct advice advice_after_rounds(const struct comparison *comparison,
                                  const struct matches *matches, size_t rounds, double seconds)
{
    struct advice advice;
    double needed = 2 * (double)rounds;
    FOR_EACH (match, matches)
        if (match->judgement.verdict == VERDICT_INCONCLUSIVE)
            needed = fmax(needed, ROUNDS_MARGIN * match->judgement.repeats_needed);
    needed = fmin(fmax(needed, 8), MAX_ROUNDS);
    snprintf(advice.text, sizeof(advice), "raise --threshold, or allow about %.0f min with: ",
             ceil(seconds * needed / (double)rounds / 60));
    add_criteria(&advice, comparison);
    text_append(advice.text, sizeof(advice), " --rounds %.0f", needed);
    add_command(&advice, comparison->sources[BASE], "COMMAND_A");
    add_command(&advice, comparison->sources[NEW], "COMMAND_B");
    return advice;
}

/* The rows that are to be measured again: all of bench, or all of coll. */
struct row_choice {
    const struct result **each;
    size_t count;
};

static bool is_coll(const struct result *row)
{
    return text_is(row->test, "coll");
}

/* A latency row always has a window of 1, and a request of blocks has none by default. */
static bool has_chosen_window(const struct result *row)
{
    return row->has.batch ? row->window < row->batch : !text_is(row->test, "lat");
}

/* Lists the values that the rows have for a field. */
static void list_values(char list[static COMMAND_SIZE], const struct row_choice *choice,
                        const char *path)
{
    struct texts values = {0};
    for (size_t i = 0; i < choice->count && values.count < COMMAND_SIZE; i++)
        if (text_is(path, FIELD(load))
                ? choice->each[i]->has.load
                : !text_is(path, FIELD(window)) || has_chosen_window(choice->each[i]))
            texts_add_unique(&values, field_text(choice->each[i], path).text);
    texts_join(&values, ",", list, COMMAND_SIZE);
    texts_close(&values);
}

static void add_option(char *command, const char *option, const char *value)
{
    text_append(command, COMMAND_SIZE, "%s%s ", option[0] == '\0' ? "" : " ", option);
    text_append_shell_word(command, COMMAND_SIZE, value);
}

/* An option is left out if its value is the usual one. */
static void add_row_options(char *command, const struct row_choice *choice)
{
    const struct result *first = choice->each[0];
    const struct {
        const char *name, *path, *usual;
    } options[] = {
        {"--ranks", FIELD(ranks), ""},
        {"--op", FIELD(op), ""},
        {"--engine", FIELD(engine), "ucx"},
        {"--dtype", FIELD(dtype), "float32"},
        {"-m", FIELD(mode), "tag"},
        {"-t", FIELD(test), is_coll(first) || first->has.batch ? first->test : "lat,bw"},
        {"-P", FIELD(pairs), "1"},
        {"--peer-mem", FIELD(peer_mem), or_empty(first->mem)},
        {"-s", FIELD(size_bytes), ""},
        {"-w", FIELD(window),
         is_coll(first)     ? "1"
         : first->has.batch ? ""
                            : "32"},
        {"--mem", FIELD(mem), "host"},
        {"--batch", FIELD(batch), ""},
        {"-T", FIELD(threads), "1"},
        {"--load", FIELD(load), ""},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        char list[COMMAND_SIZE];
        list_values(list, choice, options[i].path);
        if (list[0] != '\0' && strcmp(list, options[i].usual) != 0)
            add_option(command, options[i].name, list);
    }
    if (first->pool_bytes > first->batch * first->size_bytes)
        add_option(command, "--pool", field_text(first, FIELD(pool_bytes)).text);
    if (choice->each[choice->count - 1]->has.rate_bytes_per_s)
        text_append(command, COMMAND_SIZE, " --rate %.0fB/s",
                    choice->each[choice->count - 1]->rate_bytes_per_s);
    text_append(command, COMMAND_SIZE, "%s%s%s", first->scatter ? " --scatter" : "",
                first->shared_worker ? " --shared-worker" : "", first->reverse ? " -R" : "");
}

/* A report has the settings that ucxtool chose too, so this takes only those that differ. */
static void add_settings(char *command, const struct report_data *own,
                         const struct report_data *other)
{
    const cJSON *setting = NULL;
    const cJSON *settings = measurement_settings(own);
    cJSON_ArrayForEach (setting, settings) {
        const char *value = json_as_text(setting);
        char assignment[COMMAND_SIZE];
        snprintf(assignment, sizeof(assignment), "%s=%s", setting->string, value);
        if (strcmp(setting->string, "UCX_TLS") == 0)
            add_option(command, "--tls", value);
        else if (!own->plan.tuned && !json_is(measurement_settings(other), setting->string, value))
            add_option(command, "--ucx", assignment);
    }
    text_append(command, COMMAND_SIZE, "%s%s", own->plan.tuned ? " --tuned" : "",
                text_is(own->plan.wait, "sleep") ? " --wait sleep" : "");
}

static void add_remeasurement(struct advice *advice, const struct row_choice *choice,
                              const struct report_data *own, const struct report_data *other)
{
    const char *server = own->hosts.count > 1 ? own->hosts.each[1].hostname : "";
    char command[COMMAND_SIZE];
    snprintf(command, sizeof(command), "ucxtool %s", is_coll(choice->each[0]) ? "coll" : "bench");
    if (!is_coll(choice->each[0]) && server[0] != '\0' && server[0] != '-' &&
        !text_is(own->hosts.each[0].hostname, server))
        add_option(command, "", server);
    add_row_options(command, choice);
    add_settings(command, own, other);
    if (strlen(command) + 1 < sizeof(command))
        add_command(advice, command, "COMMAND");
    else
        text_append(advice->text, sizeof(*advice), " COMMAND");
}

struct advice advice_for_files(const struct comparison *comparison, const struct matches *matches,
                               const struct archive sides[static COMPARE_SIDES])
{
    const struct report_data *base = measurement_first_with_rows(&sides[BASE]);
    const struct report_data *new = measurement_first_with_rows(&sides[NEW]);
    struct advice advice = {"to decide, run the base's build and the new one in turns: "};
    struct row_choice choice = {0};
    /* The rows of that report are the first matches. Only those of bench and coll take turns. */
    for (size_t i = 0; i < base->results.count; i++) {
        const struct result *row = &base->results.each[i];
        if (matches->each[i].judgement.verdict == VERDICT_INCONCLUSIVE &&
            !text_is(row->test, "transfer") && !row->has.from && !row->has.unit &&
            !row->has.stride && !row->has.calls &&
            (choice.count == 0 || is_coll(row) == is_coll(choice.each[0])))
            *LIST_ADD(&choice) = row;
    }
    add_criteria(&advice, comparison);
    if (choice.count == 0) {
        text_append(advice.text, sizeof(advice), " BASE_COMMAND NEW_COMMAND");
    } else {
        add_remeasurement(&advice, &choice, base, new);
        add_remeasurement(&advice, &choice, new, base);
    }
    free(choice.each);
    return advice;
}
