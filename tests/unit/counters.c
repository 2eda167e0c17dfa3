/* Reads the counters of mlx5_0:1 before and after a line of input, and prints those that rose. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/host/hardware.h"

int main(void)
{
    struct texts ports = {0};
    struct report_counter_list before = {0};
    struct report_counter_list after = {0};
    struct report_counter_list risen = {0};
    texts_add(&ports, "mlx5_0:1");
    counters_take(&before, &ports);
    puts("ready");
    fflush(stdout);
    getchar();
    counters_take(&after, &ports);
    counters_subtract(&risen, &before, &after);
    FOR_EACH (each, &risen)
        printf("%s %s +%" PRIu64 " %s\n", each->device, each->counter, each->increase,
               counter_shows_fault(each, &(struct report_device_list){0}, 1) ? "fault" : "sound");
    report_counter_list_close(&before);
    report_counter_list_close(&after);
    report_counter_list_close(&risen);
    texts_close(&ports);
    return EXIT_SUCCESS;
}
