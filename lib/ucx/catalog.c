#include "lib/ucx/catalog.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ucs/config/parser.h>
#include <ucs/debug/log_def.h>

/* No variable has this prefix, so a bad value cannot keep a table out of the listing. */
#define UNUSED_PREFIX "UCXTOOLNAME_"

#define INVALID_VALUE "Invalid value for "

/* Later releases have added the filter, and a build may run on one. Earlier ones ignore it. */
typedef void printer(FILE *stream, const char *prefix, ucs_config_print_flags_t flags,
                     ucs_list_link_t *tables, const char *filter);

/* Returns NULL if it fails, and every setting then counts as known. */
static char *list_settings(const char *prefix, ucs_config_print_flags_t flags)
{
    printer *volatile print = (printer *)(void (*)(void))ucs_config_parser_print_all_opts;
    /* Linking to this variable would put a copy of it in the program. */
    ucs_list_link_t *tables = dlsym(RTLD_DEFAULT, "ucs_config_global_list");
    char *text = NULL;
    size_t length = 0;
    FILE *stream = tables == NULL ? NULL : open_memstream(&text, &length);
    if (stream == NULL)
        return NULL;
    print(stream, prefix, flags | UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HIDDEN, tables, NULL);
    fclose(stream);
    return text;
}

/* A name that several transports inherit, such as UCX_MM_SEG_SIZE, is only in the comments. */
bool catalog_has(struct catalog *catalog, const char *name)
{
    char wanted[160];
    if (catalog->listing == NULL)
        catalog->listing = list_settings(UNUSED_PREFIX, UCS_CONFIG_PRINT_DOC);
    if (catalog->listing == NULL)
        return true;
    snprintf(wanted, sizeof(wanted), UNUSED_PREFIX "%s", name + strlen(UCS_DEFAULT_ENV_PREFIX));
    for (const char *at = catalog->listing; (at = strstr(at, wanted)) != NULL; at++)
        if (strchr("=, \n", at[strlen(wanted)]) != NULL)
            return true;
    return false;
}

/* This is global because UCX passes no context to a log handler. */
static FILE *complaints;

__attribute__((format(printf, 6, 0))) static ucs_log_func_rc_t
keep_complaint(const char *file, unsigned line, const char *function, ucs_log_level_t level,
               const ucs_log_component_config_t *component, const char *format, va_list args)
{
    (void)file, (void)line, (void)function, (void)level, (void)component;
    vfprintf(complaints, format, args);
    fputc('\n', complaints);
    return UCS_LOG_FUNC_RC_STOP;
}

static char *gather_complaints(void)
{
    char *text = NULL;
    size_t length = 0;
    complaints = open_memstream(&text, &length);
    if (complaints == NULL)
        return NULL;
    ucs_log_push_handler(keep_complaint);
    free(list_settings(UCS_DEFAULT_ENV_PREFIX, UCS_CONFIG_PRINT_CONFIG));
    ucs_log_pop_handler();
    fclose(complaints);
    return text;
}

/* UCX names a setting without the prefix of its table. */
bool catalog_rejects(struct catalog *catalog, const char *name, const char *value)
{
    char wanted[512];
    if (catalog->complaints == NULL)
        catalog->complaints = gather_complaints();
    for (const char *rest = name;
         catalog->complaints != NULL && (rest = strchr(rest, '_')) != NULL;) {
        snprintf(wanted, sizeof(wanted), INVALID_VALUE "%s: '%s'", ++rest, value);
        if (strstr(catalog->complaints, wanted) != NULL)
            return true;
    }
    return false;
}

void catalog_close(const struct catalog *catalog)
{
    free(catalog->listing);
    free(catalog->complaints);
}
