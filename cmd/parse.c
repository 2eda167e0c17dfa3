/* Parses a command line by the option table, and holds the rules that commands share. */
#include <argp.h>
#include <assert.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cmd/help.h"
#include "cmd/options.h"
#include "src/base/alloc.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/cluster/launcher.h"
#include "src/cluster/negotiate.h"

/* The key of an option without a letter is this plus its place in the parser's list. */
enum {
    FIRST_LONG_KEY = 0x100
};

struct parser {
    struct arguments *arguments;
    char name[32];             /* such as "ucxtool bench" */
    struct argp_option *known; /* it ends with an empty one */
    struct meaning {
        const struct option_row *option; /* NULL for one that is known only to be refused */
        char *abbreviation;              /* to be freed, or NULL */
    } * meanings;                        /* one for each of `known` */
    size_t count;
    struct named_file {
        const struct option_row *option;
        const char *path;
    } * files; /* those that the options have named */
    size_t file_count;
    struct error refusal; /* of the first option that the command lacks */
    char refused[512];    /* the others that sync lacks */
    bool has_h;
    int argc;
    int skipped; /* words, before those that argp is parsing */
    int at;      /* the index of the word that is being parsed */
};

static void set_either(const char *words, const char *text, bool *is_other, struct error *err)
{
    const int length = (int)strcspn(words, "|");
    const char *other = words + length + 1;
    const bool is_first = strncasecmp(text, words, (size_t)length) == 0 && text[length] == '\0';
    *is_other = strcasecmp(text, other) == 0;
    if (!is_first && !*is_other)
        error_set(err, ERROR_USAGE, "'%s' is neither %.*s nor %s", text, length, words, other);
}

static void set_duration(const char *text, int64_t least, int64_t *ns, struct error *err)
{
    if (units_parse_duration(text, ns, err) == 0 && *ns < least)
        error_set(err, ERROR_USAGE, "'%s' is too short; the least is %gms", text,
                  (double)least / 1e6);
}

static void set_value(struct arguments *arguments, const struct option_row *option,
                      const char *text, struct error *err)
{
    void *value = (char *)arguments + option->offset;
    cpu_set_t cpus;
    switch (option->type) {
    case OPTION_IGNORED:
        break;
    case OPTION_FLAG:
        *(bool *)value = true;
        break;
    case OPTION_EITHER:
        set_either(option->argument, text, value, err);
        break;
    case OPTION_TEXT:
        *(const char **)value = text;
        break;
    case OPTION_COUNT:
        units_parse_count(text, option->min, option->max, value, err);
        break;
    case OPTION_SIZE:
        units_parse_size(text, value, err);
        break;
    case OPTION_DURATION:
        set_duration(text, (int64_t)option->min, value, err);
        break;
    case OPTION_PERCENT:
        units_parse_percent(text, value, err);
        break;
    case OPTION_ADDRESS:
        address_parse(value, text, err);
        break;
    case OPTION_MEMORY:
        memory_parse(text, value, err);
        break;
    case OPTION_CPUS:
        cpus_parse(text, &cpus, err);
        *(const char **)value = text;
        break;
    case OPTION_CALL:
        option->set(arguments, text, err);
        break;
    case OPTION_HELP:
    case OPTION_HELP_ALL:
    case OPTION_USAGE:
    case OPTION_VERSION:
        help_print(arguments->command, option->type);
        exit(STATUS_OK);
    }
}

static void add_known(struct parser *parser, struct argp_option known, struct meaning meaning)
{
    if (known.key == 0)
        known.key = FIRST_LONG_KEY + (int)parser->count;
    parser->known[parser->count] = known;
    parser->meanings = array_grow(parser->meanings, parser->count, sizeof(meaning));
    parser->meanings[parser->count++] = meaning;
    parser->known = array_grow(parser->known, parser->count, sizeof(known));
    parser->known[parser->count] = (struct argp_option){0};
}

/* Returns the place of a key in the list, or the list's length. */
static size_t find_key(const struct parser *parser, int key)
{
    size_t place = 0;
    while (place < parser->count && parser->known[place].key != key)
        place++;
    return place;
}

/* Lets each abbreviation that `newer` would make ambiguous keep its meaning. */
static void keep_abbreviations(struct parser *parser, const struct option_row *newer, size_t count)
{
    for (size_t length = 1; length < strlen(newer->name); length++) {
        size_t matches = 0;
        size_t place = 0;
        for (size_t i = 0; i < count; i++) {
            const struct option_row *option = parser->meanings[i].option;
            if (option != newer && strncmp(parser->known[i].name, newer->name, length) == 0) {
                matches++;
                place = i;
            }
        }
        if (matches != 1 || parser->meanings[place].option == NULL)
            continue;
        char *name = xasprintf("%.*s", (int)length, newer->name);
        add_known(parser, (struct argp_option){name, .arg = parser->known[place].arg},
                  (struct meaning){parser->meanings[place].option, name});
    }
}

/* Lists what argp must know. That includes every letter, so that a wrong one can get advice. */
static void list_known(struct parser *parser)
{
    const struct subcommand *command = parser->arguments->command;
    parser->known = array_grow(NULL, 0, sizeof(*parser->known));
    FOR_EACH_OPTION (row, command)
        add_known(parser, (struct argp_option){row->name, row->letter, .arg = row->argument},
                  (struct meaning){.option = row});
    for (size_t i = 0; command->bit == FOR_SYNC && help_rsync_options[i] != NULL; i++)
        add_known(
            parser,
            (struct argp_option){help_rsync_options[i], 0, "VALUE", .flags = OPTION_ARG_OPTIONAL},
            (struct meaning){0});
    const size_t named = parser->count;
    FOR_EACH_OPTION (row, command)
        if (row->yields)
            keep_abbreviations(parser, row, named);
    const char *with_values = command->bit == FOR_SYNC ? "BfMT" : ""; /* to rsync */
    for (int letter = '0'; letter <= 'z'; letter++)
        if (isalnum(letter) && find_key(parser, letter) == parser->count)
            add_known(
                parser,
                (struct argp_option){.key = letter,
                                     .arg = strchr(with_values, letter) != NULL ? "VALUE" : NULL,
                                     .flags = OPTION_ARG_OPTIONAL},
                (struct meaning){0});
}

static _Noreturn void refuse(const struct parser *parser, const struct option_row *option,
                             const struct error *err)
{
    if (option != NULL)
        fprintf(stderr, "%s: --%s: %s\n", parser->name, option->name, err->message);
    else
        fprintf(stderr, "%s: %s\n", parser->name, err->message);
    fprintf(stderr, "Try `%s --help' for more information.\n", parser->name);
    exit(STATUS_USAGE);
}

/* Does nothing unless an option has been refused. */
static void end_if_refused(struct parser *parser)
{
    if (parser->refused[0] != '\0')
        error_append(&parser->refusal, "; also not supported: %s", parser->refused);
    if (parser->refusal.kind != ERROR_NONE)
        refuse(parser, NULL, &parser->refusal);
}

/* A command line that was written for rsync may have several, so sync goes on to find them all. */
static void refuse_unknown(struct parser *parser, const struct argp_option *known)
{
    const struct subcommand *command = parser->arguments->command;
    const char *word = parser->arguments->words[parser->at];
    char typed[64];
    if (strcmp(word, "-h") == 0) {
        help_print(command, OPTION_HELP);
        exit(STATUS_OK);
    }
    if (known == NULL)
        snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(word, "="), word);
    else if (known->name != NULL)
        snprintf(typed, sizeof(typed), "--%s", known->name);
    else
        snprintf(typed, sizeof(typed), "-%c", known->key);
    if (parser->refusal.kind == ERROR_NONE)
        help_refuse_option(command, typed, word, &parser->refusal);
    else
        text_append(parser->refused, sizeof(parser->refused), "%s%s",
                    parser->refused[0] == '\0' ? "" : ", ", typed);
    if (command->bit != FOR_SYNC)
        end_if_refused(parser);
}

/* To scp, -P takes the port. */
static void refuse_port_of_scp(const struct parser *parser, const char *next)
{
    struct error err = {0};
    if (next == NULL || !options_is_port(next) || access(next, F_OK) == 0)
        return;
    error_set(&err, ERROR_USAGE, "-P is not the port here; give -e 'ssh -p %s'", next);
    refuse(parser, NULL, &err);
}

static void note_file(struct parser *parser, const struct option_row *option, const char *text)
{
    const char *kind = or_empty(option->argument);
    if (strstr(kind, "@FILE") != NULL && text[0] == '@')
        text++;
    else if (strcmp(kind, "FILE") != 0 || strcmp(text, "-") == 0)
        return;
    parser->files = array_grow(parser->files, parser->file_count, sizeof(*parser->files));
    parser->files[parser->file_count++] = (struct named_file){option, text};
}

/* A file that one option writes may be named by no other. */
static void check_files(const struct parser *parser, struct error *err)
{
    const struct named_file *files = parser->files;
    for (size_t i = 0; i < parser->file_count; i++)
        for (size_t j = 0; j < parser->file_count && files[i].option->writes; j++)
            if (files[j].option != files[i].option && file_is_same(files[i].path, files[j].path))
                error_set(err, ERROR_USAGE, "--%s and --%s name the same file",
                          files[i].option->name, files[j].option->name);
}

static void take_option(struct parser *parser, const struct option_row *option, const char *text)
{
    struct error err = {0};
    note_file(parser, option, text);
    set_value(parser->arguments, option, text, &err);
    if (option->given != 0)
        *(bool *)((char *)parser->arguments + option->given) = true;
    if (err.kind == ERROR_NONE)
        return;
    if (option->advise != NULL)
        option->advise(text, &err);
    refuse(parser, option, &err);
}

static error_t take_word(int key, char *text, struct argp_state *state)
{
    struct parser *parser = state->input;
    struct arguments *arguments = parser->arguments;
    const size_t place = find_key(parser, key);
    if (key == ARGP_KEY_ARG)
        arguments->operands[arguments->operand_count++] = text;
    else if (place == parser->count)
        return ARGP_ERR_UNKNOWN;
    else if (parser->meanings[place].option == NULL)
        refuse_unknown(parser, &parser->known[place]);
    else
        take_option(parser, parser->meanings[place].option, text);
    if (key == 'P' && arguments->command->bit == FOR_SYNC)
        refuse_port_of_scp(parser, state->argv[state->next]);
    parser->has_h |= key == 'h';
    parser->at = parser->skipped + state->next;
    return 0;
}

static bool is_unknown_name(const struct parser *parser, const char *word)
{
    if (!text_starts(word, "--"))
        return false;
    const size_t length = strcspn(word + 2, "=");
    for (size_t i = 0; i < parser->count; i++)
        if (parser->known[i].name != NULL && strncmp(parser->known[i].name, word + 2, length) == 0)
            return false;
    return true;
}

/*
 * argp has stopped at a word, without a message. An unknown name gets advice, and may be passed
 * over. argp itself explains the rest, such as a missing value or an ambiguous abbreviation, when
 * it is given that word alone.
 */
static void refuse_word(struct parser *parser, const struct argp *argp)
{
    char *word = parser->arguments->words[parser->at];
    if (is_unknown_name(parser, word)) {
        refuse_unknown(parser, NULL);
        parser->skipped = parser->at++;
        return;
    }
    end_if_refused(parser);
    if (strcmp(word, "-s") == 0 && parser->argc == 2)
        fprintf(stderr, "%s: -s gives the sizes; to start a server, run 'ucxtool listen'\n",
                parser->name);
    argp_parse(argp, 2, (char *[]){parser->name, word, NULL}, ARGP_NO_HELP, NULL, parser);
    exit(STATUS_USAGE);
}

static struct arguments *arguments_new(const struct subcommand *command, int argc, char **argv)
{
    struct arguments *arguments = xcalloc(1, sizeof(*arguments));
    struct error err = {0};
    arguments->command = command;
    arguments->words = argv;
    arguments->operands = xcalloc((size_t)argc, sizeof(char *));
    arguments->output.format =
        isatty(STDOUT_FILENO) && !launcher_fakes_terminal() ? &format_text : &format_json;
    arguments->session.settings = cJSON_CreateObject();
    for (size_t side = 0; side < SIDE_COUNT; side++)
        arguments->session.own_settings[side] = cJSON_CreateObject();
    FOR_EACH_OPTION (row, command)
        if (row->preset != NULL)
            set_value(arguments, row, row->preset, &err);
    assert(err.kind == ERROR_NONE);
    return arguments;
}

void arguments_free(struct arguments *arguments)
{
    cJSON_Delete(arguments->session.settings);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_Delete(arguments->session.own_settings[side]);
    free(arguments->operands);
    free(arguments->excludes);
    free(arguments->listed_paths);
    free(arguments->made_path);
    free(arguments);
}

/* The two forms of a command differ even in what -p means, so the form is chosen first. */
static const struct subcommand *choose_form(const struct subcommand *command, int argc,
                                            char *const *argv)
{
    for (int i = 1; command->listening != NULL && i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--listen") == 0 || strcmp(argv[i], "-l") == 0)
            return command->listening;
    return command;
}

/* These rules hold for every command that has the options. */
static void check_common(const struct arguments *arguments, struct error *err)
{
    output_check(&arguments->output, err);
    if (arguments->session.key.no_auth && arguments->session.key.file != NULL)
        error_set(err, ERROR_USAGE, "--no-auth and --key-file cannot be given together");
    if (arguments->plan.time_given && arguments->plan.iterations != 0)
        error_set(err, ERROR_USAGE, "--time and --iters cannot be given together");
}

struct arguments *arguments_parse(const struct subcommand *command, int argc, char **argv)
{
    command = choose_form(command, argc, argv);
    struct parser parser = {.arguments = arguments_new(command, argc, argv), .argc = argc, .at = 1};
    struct error err = {0};
    snprintf(parser.name, sizeof(parser.name), "ucxtool %s", command->name);
    list_known(&parser);

    const struct argp argp = {.options = parser.known, .parser = take_word};
    log_begin_cleaning();
    while (argp_parse(&argp, argc - parser.skipped, argv + parser.skipped,
                      ARGP_IN_ORDER | ARGP_NO_ERRS | ARGP_NO_HELP, NULL, &parser) != 0)
        refuse_word(&parser, &argp);
    end_if_refused(&parser);
    /* To sync, as to rsync, -h is no request for help if there is something to copy. */
    if (parser.has_h && parser.arguments->operand_count == 0) {
        help_print(command, OPTION_HELP);
        exit(STATUS_OK);
    }
    check_common(parser.arguments, &err);
    if (err.kind == ERROR_NONE)
        command->check(parser.arguments, &err);
    check_files(&parser, &err);
    if (err.kind != ERROR_NONE)
        refuse(&parser, NULL, &err);
    log_end_cleaning();

    for (size_t i = 0; i < parser.count; i++)
        free(parser.meanings[i].abbreviation);
    free(parser.meanings);
    free(parser.known);
    free(parser.files);
    return parser.arguments;
}

void check_operand_count(const struct arguments *arguments, size_t most, struct error *err)
{
    if (arguments->operand_count <= most)
        return;
    const char *extra = arguments->operands[most];
    error_set(err, ERROR_USAGE, "'%s' is one argument too many%s", extra,
              most > 0 && options_is_port(extra) ? "; a port goes in HOST:PORT or after -p" : "");
}

void check_ssh(const struct ssh_options *ssh, const char *option, struct error *err)
{
    if (ssh->enabled)
        return;
    if (ssh->environment[0] != '\0')
        error_set(err, ERROR_USAGE, "--peer-env needs %s", option);
    if (ssh->program != NULL || ssh->directory != NULL)
        error_set(err, ERROR_USAGE, "--peer-%s needs %s", ssh->program != NULL ? "program" : "dir",
                  option);
}

static void take_host(struct session_options *session, const char *text, struct error *err)
{
    const uint16_t port = session->address.port;
    session->peer = PEER_REMOTE;
    if (address_parse(&session->address, text, err) != 0 || port == 0)
        return;
    if (session->address.port != 0 && session->address.port != port)
        error_set(err, ERROR_USAGE, "two ports were given, %u and %u", session->address.port, port);
    session->address.port = port;
}

/* A peer on this machine uses this end's devices and ports, unless it was given its own. */
static void share_own_settings(struct session_options *session)
{
    cJSON *inherited = cJSON_Duplicate(session->own_settings[SIDE_LOCAL], true);
    json_merge(inherited, session->own_settings[SIDE_PEER]);
    cJSON_Delete(session->own_settings[SIDE_PEER]);
    session->own_settings[SIDE_PEER] = inherited;
}

void check_client(struct arguments *arguments, size_t count, struct error *err)
{
    struct session_options *session = &arguments->session;
    if (count > 0)
        take_host(session, arguments->operands[0], err);
    if (count > 1 && options_is_port(arguments->operands[1]))
        error_set(err, ERROR_USAGE,
                  "only one HOST can be given; a port goes in HOST:PORT or after -p");
    else if (count > 1)
        error_set(err, ERROR_USAGE, "only one HOST can be given, and '%s' is a second",
                  arguments->operands[1]);
    check_ssh(&session->ssh, "--ssh", err);
    if (session->peer != PEER_REMOTE && session->address.port != 0)
        error_set(err, ERROR_USAGE, "--port needs a HOST");
    if (session->peer == PEER_NONE &&
        (session->expected.transport != NULL || session->expected.direct))
        error_set(err, ERROR_USAGE, "--expect-%s needs a HOST",
                  session->expected.direct ? "direct" : "transport");
    if (session->ssh.enabled && session->peer != PEER_REMOTE)
        error_set(err, ERROR_USAGE, "--ssh needs a HOST");

    if (!session->memory_given[SIDE_PEER])
        session->memory[SIDE_PEER] = session->memory[SIDE_LOCAL];
    if (session->address.port == 0 && !session->ssh.enabled)
        session->address.port = DEFAULT_PORT;
    if (session->peer == PEER_LOCAL)
        share_own_settings(session);
    profile_finish(session);
}
