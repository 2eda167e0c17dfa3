/*
 * Prints the parts of other files that come from the option table. scripts/generate runs it.
 *
 * usage: options manual COMMAND
 *        options completion
 */
#include <ctype.h>
#include <string.h>

#include "cmd/help.h"
#include "src/base/text.h"

static void print_summary(const struct subcommand *command)
{
    printf(".Bl -tag -width \"--expect-transport NAME\" -compact\n");
    FOR_EACH_OPTION (row, command) {
        /* ucxtool(1) has those that every command takes. */
        if (row->help == NULL || row->commands == FOR_ALL)
            continue;
        char *help = help_describe(row);
        printf(".It");
        if (row->letter != '\0')
            printf(" Fl %c ,", row->letter);
        printf(" Fl -%s", row->name);
        if (row->argument != NULL)
            printf(" Ar %s", row->argument);
        printf("\n%s\n", help);
        free(help);
    }
    printf(".El\n");
}

static void print_manual(const struct subcommand *command)
{
    printf(".Sh OPTION SUMMARY\n");
    print_summary(command);
    if (command->listening != NULL) {
        printf(".Ss With --listen\n");
        print_summary(command->listening);
    }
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
    for (size_t i = 0; argc == 3 && strcmp(argv[1], "manual") == 0 && commands[i] != NULL; i++) {
        if (strcmp(argv[2], commands[i]->name) == 0) {
            print_manual(commands[i]);
            return STATUS_OK;
        }
    }
    fprintf(stderr, "usage: options manual COMMAND | options completion\n");
    return STATUS_USAGE;
}
