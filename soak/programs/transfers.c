/* Moves large blocks in single calls, and does not go on after a short one: `transfers pipe|socket|terminal`. */
#define _GNU_SOURCE
#include <pthread.h>
#include <pty.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

enum { BLOCK = 1 << 20, TURNS = 40 };
static unsigned char out[BLOCK], in[BLOCK];
static int ends[2], is_socket;

static void *pour(void *unused) {
    uint32_t state = 1;
    long written = 0, drawn = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        drawn += getrandom(out, BLOCK, 0);
        for (int at = 0; at < BLOCK; at++) out[at] = (state = state * 1664525 + 1013904223) >> 24;
        for (int line = 0; line < 200; line++) written += write(ends[1], out + line, 16);
        written += write(ends[1], out, BLOCK);
    }
    printf("%ld written, %ld drawn\n", written, drawn);
    fflush(stdout);
    close(ends[1]);
    return unused;
}

int main(int count, char **words) {
    struct termios raw = {0};
    cfmakeraw(&raw);
    is_socket = count > 1 && !strcmp(words[1], "socket");
    if (is_socket                                    ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends)
        : count > 1 && !strcmp(words[1], "terminal") ? openpty(ends, ends + 1, NULL, &raw, NULL)
                                                     : pipe(ends))
        return 2;
    pthread_t writer;
    pthread_create(&writer, NULL, pour, NULL);
    uint64_t hash = 0, total = 0, short_reads = 0;
    for (long got; (got = is_socket ? recv(ends[0], in, BLOCK, MSG_WAITALL) : read(ends[0], in, BLOCK)) > 0;) {
        for (long at = 0; at < got; at++) hash = hash * 31 + in[at];
        total += got, short_reads += is_socket && got < BLOCK;
    }
    pthread_join(writer, NULL);
    printf("%lu read, %lu short reads, hash %lx\n", total, short_reads, hash);
}
