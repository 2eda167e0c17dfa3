/* What the libFuzzer targets share. scripts/check-fuzz builds and runs them. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* It aborts, so that libFuzzer keeps the input. */
#define REQUIRE(condition) require((condition), #condition)

static inline void require(bool holds, const char *text)
{
    if (holds)
        return;
    fprintf(stderr, "does not hold: %s\n", text);
    abort();
}

/* The bytes as a string, for the caller to free. */
char *fuzz_text(const uint8_t *data, size_t size);

/* A new file in memory that holds them. */
int fuzz_file(const uint8_t *data, size_t size);

/* A directory under the current one, which is empty. */
int fuzz_directory(const char *name);

/* Prints the report of a run in every format, as a command would. */
struct cJSON;
void fuzz_print(struct cJSON *report);

/* For inputs with a JSON object on each line, whose shape random bytes would seldom keep. */
size_t fuzz_mutate_json(uint8_t *data, size_t size, size_t most, unsigned seed);

#endif
