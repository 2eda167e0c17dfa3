#include "src/report/format.h"

#include <strings.h>

#include "lib/compiler.h"

static void print_json(const cJSON *report, FILE *out)
{
    char *text = cJSON_Print(report);
    fprintf(out, "%s\n", text);
    cJSON_free(text);
}

const struct format format_json = {"json", print_json};

const struct format *format_named(const char *name)
{
    static const struct format *const formats[] = {&format_text, &format_json, &format_csv};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(formats[i]->name, name) == 0)
            return formats[i];
    return NULL;
}
