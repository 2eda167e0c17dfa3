#include <string.h>

#include "lib/compiler.h"
#include "src/base/json.h"
#include "tests/fuzz/fuzz.h"

enum {
    MOST_NODES = 4096
};

struct node {
    cJSON *parent, *item;
};

/* Breadth first, below the root. */
static size_t list_nodes(cJSON *root, struct node *nodes)
{
    size_t count = 0;
    cJSON *parent = root;
    for (size_t next = 0; parent != NULL; parent = next < count ? nodes[next++].item : NULL)
        for (cJSON *item = parent->child; item != NULL && count < MOST_NODES; item = item->next)
            nodes[count++] = (struct node){parent, item};
    return count;
}

static size_t pick(unsigned *seed, size_t count)
{
    return (size_t)rand_r(seed) % count;
}

static cJSON *other_value(const cJSON *item, const cJSON *donor, unsigned *seed)
{
    static const char *const oddities[] = {"null",
                                           "true",
                                           "false",
                                           "0",
                                           "-1",
                                           "1",
                                           "2",
                                           "0.5",
                                           "1e-30",
                                           "1e-320",
                                           "1e30",
                                           "1e308",
                                           "-1e308",
                                           "256",
                                           "65537",
                                           "4294967296",
                                           "9007199254740992",
                                           "\"\"",
                                           "\"ffffffffffffffff\"",
                                           "\"2e2e2f78\"",
                                           "[]",
                                           "{}",
                                           "[null]",
                                           "[{}]",
                                           "[[1]]",
                                           "{\"\":0}"};
    char text[4096] = "";
    if (pick(seed, 4) == 0)
        return cJSON_Duplicate(donor, true);
    if (!cJSON_IsString(item) || pick(seed, 3) == 0)
        return cJSON_Parse(oddities[pick(seed, COUNT_OF(oddities))]);
    snprintf(text, sizeof(text), "%s", item->valuestring);
    text[LLVMFuzzerMutate((uint8_t *)text, strlen(text), sizeof(text) - 1)] = '\0';
    return cJSON_CreateString(text);
}

static void mutate(cJSON *root, unsigned *seed)
{
    struct node nodes[MOST_NODES];
    const size_t count = list_nodes(root, nodes);
    if (count == 0)
        return;
    const struct node node = nodes[pick(seed, count)];
    cJSON *value = other_value(node.item, nodes[pick(seed, count)].item, seed);
    char *key = strdup(node.item->string == NULL ? "" : node.item->string);
    const size_t action = pick(seed, 8);
    if (action > 0)
        cJSON_Delete(cJSON_DetachItemViaPointer(node.parent, node.item));
    if (action == 1)
        cJSON_Delete(value);
    else
        cJSON_AddItemToObject(node.parent, key, value);
    free(key);
}

size_t fuzz_mutate_json(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    if (size == 0 || pick(&seed, 4) == 0)
        return LLVMFuzzerMutate(data, size, most);
    const uint8_t *newline = memrchr(data, '\n', pick(&seed, size));
    const size_t start = newline == NULL ? 0 : (size_t)(newline + 1 - data);
    const char *stop = NULL;
    cJSON *root = cJSON_ParseWithLengthOpts((const char *)data + start, size - start, &stop, false);
    if (root == NULL)
        return LLVMFuzzerMutate(data, size, most);

    mutate(root, &seed);
    char *text = cJSON_PrintUnformatted(root);
    const size_t end = (size_t)((const uint8_t *)stop - data);
    const size_t length = strlen(text);
    if (size - (end - start) + length <= most) {
        memmove(data + start + length, data + end, size - end);
        for (size_t i = 0; i < length; i++)
            data[start + i] = (uint8_t)text[i];
        size = size - (end - start) + length;
    }
    free(text);
    cJSON_Delete(root);
    return size;
}
