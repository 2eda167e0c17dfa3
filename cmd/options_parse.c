#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/examples.h"
#include "cmd/options.h"
#include "cmd/status.h"
#include "cmd/suggestions.h"
#include "src/base/log.h"
#include "src/base/text.h"

enum {
    MAX_OPTIONS = 128,
    MAX_PARSERS = 32,
};

/* A command's options, as getopt_long(3) takes them. */
struct known_options {
    struct option longs[MAX_OPTIONS + 1];
    size_t count;
    char shorts[2 * MAX_OPTIONS];
};

static void add_option(struct known_options *known, const struct argp_option *option)
{
    if (option->key > 0 && option->key <= '~' && isalnum(option->key))
        text_append(known->shorts, sizeof(known->shorts), "%c%s", option->key,
                    option->arg != NULL ? ":" : "");
    if (option->name != NULL && known->count < MAX_OPTIONS)
        known->longs[known->count++] = (struct option){
            option->name, option->arg != NULL ? required_argument : no_argument, NULL, 1};
}

static void add_options(struct known_options *known, const struct argp *argp)
{
    const struct argp *parsers[MAX_PARSERS] = {argp};
    for (size_t next = 0, count = 1; next < count; next++) {
        for (const struct argp_option *option = parsers[next]->options;
             option != NULL && (option->name != NULL || option->doc != NULL || option->key != 0);
             option++)
            add_option(known, option);
        for (const struct argp_child *child = parsers[next]->children;
             child != NULL && child->argp != NULL && count < MAX_PARSERS; child++)
            parsers[count++] = child->argp;
    }
}

/* An abbreviation, and what argp adds itself, are left for argp to judge. */
static bool is_left_to_argp(const struct known_options *known, const char *typed)
{
    bool is_left = text_list_has("-?,-V", typed) || text_starts("--help", typed) ||
                   text_starts("--usage", typed) || text_starts("--version", typed);
    for (size_t i = 0; i < known->count && typed[1] == '-'; i++)
        is_left |= text_starts(known->longs[i].name, typed + 2);
    return is_left;
}

/* Finds the first option that the command does not have. Returns the argument with it, or NULL. */
static const char *find_unknown(const struct known_options *known, int argc, char **argv,
                                char *typed, size_t size)
{
    opterr = 0;
    optind = 0;
    for (int at = 1, key = 0;
         (key = getopt_long(argc, argv, known->shorts, known->longs, NULL)) != -1; at = optind) {
        if (key == ':' && optopt == 's' && argc == 2)
            fprintf(stderr, "%s: -s gives the sizes; to start a server, run 'ucxtool listen'\n",
                    argv[0]);
        if (key != '?')
            continue;
        if (text_starts(argv[at], "--"))
            snprintf(typed, size, "%.*s", (int)strcspn(argv[at], "="), argv[at]);
        else
            snprintf(typed, size, "-%c", optopt);
        return is_left_to_argp(known, typed) ? NULL : argv[at];
    }
    return NULL;
}

static _Noreturn void refuse(const struct known_options *known, const char *name, const char *typed,
                             const char *argument)
{
    const char *advice = suggestions_find(strchr(name, ' ') + 1, typed);
    struct closest closest = {.typed = typed[1] == '-' ? typed + 2 : argument + 1};
    for (size_t i = 0; i < known->count && strlen(closest.typed) > 2; i++)
        closest_consider(&closest, known->longs[i].name);
    if (typed[1] == '-')
        fprintf(stderr, "%s: unrecognized option '%s'; ", name, typed);
    else
        fprintf(stderr, "%s: invalid option -- '%s'; ", name, typed + 1);
    if (advice == NULL && closest.best != NULL)
        fprintf(stderr, "did you mean --%s?\n", closest.best);
    else
        fprintf(stderr, "%s\n", advice != NULL ? advice : EQUIVALENTS_PAGE);
    fprintf(stderr, "Try `%s --help' for more information.\n", name);
    exit(STATUS_USAGE);
}

void options_parse(const struct argp *argp, int argc, char **argv, void *input)
{
    static struct known_options known = {.shorts = "-:"};
    static char doc[2048];
    struct argp with_examples = *argp;
    char typed[64] = "";
    const char *end = strchrnul(argp->doc, '\v');
    snprintf(doc, sizeof(doc), "%.*s\n\nExamples:\n%s", (int)(end - argp->doc), argp->doc,
             examples_of(strchr(argv[0], ' ') + 1));
    snprintf(strrchr(doc, '\n'), sizeof(doc) - strlen(doc), "%s", end);
    with_examples.doc = doc;

    add_options(&known, argp);
    log_begin_cleaning();
    const char *unknown = find_unknown(&known, argc, argv, typed, sizeof(typed));
    if (unknown != NULL && strcmp(unknown, "-h") == 0) {
        char help[] = "--help";
        argp_parse(&with_examples, 2, (char *[]){argv[0], help, NULL}, 0, NULL, input);
    }
    if (unknown != NULL)
        refuse(&known, argv[0], typed, unknown);
    argp_parse(&with_examples, argc, argv, 0, NULL, input);
    log_end_cleaning();
}
