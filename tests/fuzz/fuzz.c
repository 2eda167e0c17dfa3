#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/fs/partial_tree.h"
#include "src/report/format.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    json_init();
    return 0;
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = xmalloc(size + 1);
    memcpy(text, data, size);
    text[size] = '\0';
    return text;
}

int fuzz_file(const uint8_t *data, size_t size)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    return fd;
}

int fuzz_directory(const char *name)
{
    struct error err = {0};
    mkdir(name, 0700);
    const int fd = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    REQUIRE(fd >= 0 && partial_tree_prune(fd, 0, NULL, &err) == 0);
    return fd;
}

void fuzz_print(cJSON *report)
{
    static const struct format *const formats[] = {&format_text,     &format_json, &format_csv,
                                                   &format_markdown, &format_html, &format_junit};
    FILE *out = fopen("/dev/null", "we");
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        format_print_own(formats[i], report, out);
    fclose(out);
}
