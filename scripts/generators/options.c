/*
 * Prints the parts of other files that come from the option table. scripts/generate runs it.
 *
 * usage: options manual [COMMAND...]    the options of a page, or the shared ones of ucxtool(1)
 *        options completion
 */
#include <ctype.h>
#include <string.h>

#include "cmd/help.h"
#include "src/base/text.h"

/* ucxtool(1) describes the options from this heading on, if that many commands take them. */
#define FIRST_SHARED_HEADING "Through ssh:"
enum {
    FEWEST_SHARERS = 4
};

static unsigned bits_of(const struct subcommand *command)
{
    return command->bit | (command->listening == NULL ? 0 : command->listening->bit);
}

static bool is_shared(const struct option_row *row)
{
    for (const struct option_row *above = row; above >= option_table; above--)
        if (above->name == NULL && text_is(above->help, FIRST_SHARED_HEADING))
            return __builtin_popcount(row->commands) >= FEWEST_SHARERS;
    return false;
}

/*
 * Returns the page that describes an option for the commands of `page`, or NULL if theirs does.
 * They leave to bench and sync what they have in common with those, unless it is in a short help.
 */
static const char *other_page(const struct option_row *row, unsigned page)
{
    if (is_shared(row))
        return page == FOR_ALL ? NULL : "ucxtool";
    if ((row->brief & page) != 0 || (page & (FOR_BENCH | FOR_SYNC)) != 0)
        return NULL;
    if ((row->commands & FOR_BENCH) != 0)
        return "ucxtool-bench";
    return (row->commands & FOR_SYNC) != 0 ? "ucxtool-sync" : NULL;
}

static bool is_listed(const struct option_row *row, unsigned page)
{
    return row->help != NULL && (row->commands & page) != 0 && (page != FOR_ALL || is_shared(row));
}

/* Returns the first row of the same name that is described where this one is, but is not it. */
static const struct option_row *find_namesake(const struct option_row *row, unsigned page)
{
    for (const struct option_row *other = option_table; other < option_table + option_count;
         other++)
        if (other != row && is_listed(other, page) && text_is(other->name, row->name) &&
            text_is(or_empty(other_page(other, page)), or_empty(other_page(row, page))))
            return other;
    return NULL;
}

static void print_takers(unsigned takers)
{
    char names[256] = "";
    for (size_t i = 0; commands[i] != NULL; i++)
        if ((takers & bits_of(commands[i])) != 0)
            text_append(names, sizeof(names), ", %s%s", commands[i]->name,
                        (takers & commands[i]->bit) != 0 ? "" : " -l");
    printf("%s: ", names + 2);
}

static void print_entry(const struct option_row *row, unsigned page)
{
    char *help = help_describe(row);
    printf(".It");
    if (row->letter != '\0')
        printf(" Fl %s%c ,", isalnum(row->letter) ? "" : "\\&", row->letter);
    printf(" Fl -%s", row->name);
    if (row->argument != NULL)
        printf(" Ar %s", row->argument);
    putchar('\n');
    /* An option names its commands unless all of the page take it. Hardly any is for key. */
    if (page == FOR_ALL ? find_namesake(row, page) != NULL
                        : (page & ~(row->commands | FOR_KEY)) != 0)
        print_takers(row->commands & page);
    printf("%s\n", help);
    free(help);
}

/* Names the options that `other` describes, apart from those for help. */
static void print_references(const char *other, unsigned page)
{
    const char *separator = NULL;
    for (const struct option_row *row = option_table; row < option_table + option_count; row++) {
        if (!is_listed(row, page) || row->commands == FOR_ALL ||
            !text_is(other_page(row, page), other))
            continue;
        const struct option_row *namesake = find_namesake(row, page);
        if (namesake != NULL && namesake < row)
            continue;
        if (separator == NULL)
            printf(".Xr %s 1\ndescribes\n", other);
        printf("%s.Fl -%s", or_empty(separator), row->name);
        separator = " ,\n";
    }
    if (separator != NULL)
        printf(" .\n");
}

/* `page` has the bits of the page's commands. For ucxtool(1), it is FOR_ALL. */
static void print_manual(unsigned page)
{
    size_t count = 0;
    printf(".Sh OPTIONS\n");
    for (const struct option_row *row = option_table; row < option_table + option_count; row++) {
        if (!is_listed(row, page) || other_page(row, page) != NULL)
            continue;
        if (count++ == 0)
            printf(".Bl -tag -width \"--expect-transport NAME\" -compact\n");
        print_entry(row, page);
    }
    if (count > 0)
        printf(".El\n");
    print_references("ucxtool-bench", page);
    print_references("ucxtool-sync", page);
    print_references("ucxtool", page);
}

/* Returns 0 if a name is no command's. */
static unsigned page_of(char *const *names)
{
    unsigned page = *names == NULL ? FOR_ALL : 0;
    for (; *names != NULL; names++) {
        size_t i = 0;
        while (commands[i] != NULL && !text_is(commands[i]->name, *names))
            i++;
        if (commands[i] == NULL)
            return 0;
        page |= bits_of(commands[i]);
    }
    return page;
}

/* Prints what to offer as the option's value: its words, or what kind of name it takes. */
static void print_choices(const struct option_row *row)
{
    if (row->argument == NULL) {
        printf("@flag");
    } else if (row->words != NULL) {
        printf("%s", row->words);
    } else if (islower((unsigned char)row->argument[0])) {
        for (const char *at = row->argument; *at != '\0'; at++)
            putchar(*at == '|' ? ' ' : *at);
    } else if (strstr(row->argument, "FILE") != NULL || strcmp(row->argument, "COMMAND") == 0) {
        printf("@files");
    } else {
        printf(strcmp(row->argument, "DIR") == 0 ? "@directories" : "@text");
    }
}

/* Prints a line of the table that ucxtool.bash describes. */
static void print_completion(const struct option_row *row)
{
    char takers[256] = "";
    for (size_t i = 0; commands[i] != NULL; i++) {
        if (option_is_for(row, commands[i]))
            text_append(takers, sizeof(takers), ",%s", commands[i]->name);
        if (commands[i]->listening != NULL && option_is_for(row, commands[i]->listening))
            text_append(takers, sizeof(takers), ",%s-l", commands[i]->name);
    }
    printf("--%s -%c %s ", row->name, row->letter == '\0' ? '-' : row->letter, takers + 1);
    print_choices(row);
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "completion") == 0) {
        for (size_t i = 0; i < option_count; i++)
            if (option_table[i].name != NULL && option_table[i].help != NULL)
                print_completion(&option_table[i]);
        return STATUS_OK;
    }
    if (argc >= 2 && strcmp(argv[1], "manual") == 0 && page_of(argv + 2) != 0) {
        print_manual(page_of(argv + 2));
        return STATUS_OK;
    }
    fprintf(stderr, "usage: options manual [COMMAND...] | options completion\n");
    return STATUS_USAGE;
}
