/*
 * Stands in for ssh and the rank behind it, so that one machine can drive a coordinator with
 * thousands of nodes, and scripts/bench-mesh can measure its real time and memory. It answers the
 * orders of a mesh after the time that a 100 Gbit/s link would take, and moves no data. Hosts whose
 * names differ only after a '-' are ranks of one machine.
 *
 * usage: UCXTOOL_SSH=simulated-node ucxtool mesh --ssh --hosts LIST
 */
#include <arpa/inet.h>
#include <poll.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <cJSON.h>

#define BYTES_PER_NS 12.5
#define LATENCY_NS 2000

struct node {
    char host[64];
    double size;
    bool is_latency, leads;
    unsigned long long pulse;
};

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((format(printf, 1, 2))) static void send_frame(const char *format, ...)
{
    char frame[2048] = "UCXT";
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(frame + 8, sizeof(frame) - 8, format, args);
    va_end(args);
    const uint32_t big_endian = htonl((uint32_t)length);
    memcpy(frame + 4, &big_endian, sizeof(big_endian));
    /* Single quotes keep the formats readable. */
    for (char *quote = frame + 8; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    if (write(STDOUT_FILENO, frame, 8 + (size_t)length) != 8 + length)
        exit(EXIT_FAILURE);
}

static void read_exactly(void *bytes, size_t length)
{
    if (fread(bytes, 1, length, stdin) != length)
        exit(EXIT_SUCCESS);
}

static void beat_each_second(struct node *node)
{
    static long long last;
    if (now_ns() - last < 1000000000)
        return;
    last = now_ns();
    send_frame("{'type':'beat','progress':'%llx','cpu_time':'%llx'}", node->pulse,
               (unsigned long long)last);
}

static cJSON *read_frame(struct node *node)
{
    uint32_t header[2];
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1000) == 0)
        beat_each_second(node);
    read_exactly(header, sizeof(header));
    const size_t length = ntohl(header[1]);
    char *text = malloc(length);
    read_exactly(text, length);
    cJSON *frame = cJSON_ParseWithLength(text, length);
    free(text);
    return frame;
}

static double number(const cJSON *order, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(order, key));
}

static void run(struct node *node, const cJSON *order)
{
    const double count = number(order, node->leads ? "count" : "peer_count");
    const double each_ns = LATENCY_NS + node->size / BYTES_PER_NS;
    const long long start = now_ns();
    const long long ns = (long long)(count * each_ns);
    char ticks[64] = "null";
    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
    if (node->is_latency && node->leads)
        snprintf(ticks, sizeof(ticks), "[%.0f,%.0f,1,1,1,%.0f]", count, count, count);
    send_frame("{'type':'ran','runner':0,'start':'%llx','end':'%llx','cpu':0,'cpu_share':1,"
               "'ticks':%s,'ns_per_tick':%f}",
               start, start + ns + 1, ticks, each_ns);
}

static void join(const struct node *node)
{
    send_frame("{'type':'join','timeout_ms':30000,"
               "'interface':'eth0','identity':{'boot':'%s'},'host':{'role':'rank','hostname':'%s',"
               "'ucxtool':'simulated','ucx':'1.0','kernel':'','cpu':'','affinity':'0','gpu':null,"
               "'ucx_config':{},'ucx_config_files':[]}}",
               node->host, node->host);
}

static void obey(struct node *node, const cJSON *order, const char *type)
{
    static const char *const answers[][2] = {
        {"describe", "'capabilities','runner':0,"
                     "'transports':[{'name':'tcp','device':'eth0','type':'network'}],"
                     "'devices':[{'name':'eth0','kind':'tcp','usable':true,'up':true,'mtu':9000,"
                     "'state':'ACTIVE','link_layer':null,'link_bytes_per_s':12500000000}]"},
        {"connect", "'connected','runner':0,'round_trip_ns':4000"},
        {"row", "'done','runner':0"},
        {"verify", "'verified','runner':0,'transports':['tcp/eth0'],'bounce':1"},
        {"drain", "'done','runner':0"},
        {"read_counters", "'counters','totals':[{'device':'eth0','counter':'rx_errors'}]"},
        {"stop", "'stopped','log':[]"},
        {"abort", "'aborted','was_stopped':false,'log':''"},
    };
    if (strcmp(type, "enlist") == 0) {
        join(node);
    } else if (strcmp(type, "run") == 0) {
        run(node, order);
    } else if (strcmp(type, "open") == 0) {
        node->leads = cJSON_IsTrue(cJSON_GetObjectItem(order, "leads"));
        send_frame("{'type':'opened','runner':0,'worker':'%s'}", node->host);
    } else if (strcmp(type, "row") == 0) {
        node->size = number(order, "size");
        node->is_latency = cJSON_IsTrue(cJSON_GetObjectItem(order, "latency"));
    } else if (strcmp(type, "outcome") == 0) {
        exit(EXIT_SUCCESS);
    }
    for (size_t i = 0; i < sizeof(answers) / sizeof(*answers); i++)
        if (strcmp(type, answers[i][0]) == 0)
            send_frame("{'type':%s}", answers[i][1]);
}

int main(int argc, char **argv)
{
    struct node node = {0};
    if (argc != 3)
        return EXIT_FAILURE;
    snprintf(node.host, sizeof(node.host), "%.*s", (int)strcspn(argv[1], "-"), argv[1]);
    setbuf(stdin, NULL);
    fputs("\001ucxtool is ready\n", stdout);
    fflush(stdout);
    send_frame("{'type':'ready','protocol':2,'ucxtool':'simulated','peer_address':'',"
               "'identity':{'boot':'%s'},'address':'','interface':'','ipv6':false}",
               node.host);
    for (bool has_joined = false;; has_joined = true) {
        cJSON *order = read_frame(&node);
        const char *type = cJSON_GetStringValue(cJSON_GetObjectItem(order, "type"));
        if (type == NULL)
            return EXIT_FAILURE;
        node.pulse += strcmp(type, "beat") != 0;
        obey(&node, order, type);
        if (has_joined)
            beat_each_second(&node);
        cJSON_Delete(order);
    }
}
