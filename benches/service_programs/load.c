/* Keeps a server on loopback busy, and prints its answers per second: load PORT CLIENTS SECONDS */
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CLIENTS = 64 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int ask(int port) {
    static unsigned asked;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address)) perror("connect"), exit(1);
    dprintf(connection, "GET /orders/%u HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n", asked++ % 20);
    return connection;
}

int main(int count, char **words) {
    if (count != 4 || atoi(words[2]) > MOST_CLIENTS) return 2;
    int port = atoi(words[1]), clients = atoi(words[2]), open = clients, answers = 0;
    double start = now(), end = start + atof(words[3]);
    struct pollfd connections[MOST_CLIENTS];
    int has_begun[MOST_CLIENTS] = {0};
    for (int i = 0; i < clients; i++) connections[i] = (struct pollfd){.fd = ask(port), .events = POLLIN};
    while (open) {
        if (poll(connections, clients, 20000) <= 0) return fputs("no answer\n", stderr), 1;
        for (int i = 0; i < clients; i++) {
            char text[16384] = "";
            if (!connections[i].revents) continue;
            ssize_t length = read(connections[i].fd, text, sizeof text - 1);
            if (!has_begun[i]++ && strncmp(text, "HTTP/1.1 200", 12)) return fputs(text, stderr), 1;
            if (length > 0) continue;
            close(connections[i].fd), answers++, has_begun[i] = 0;
            connections[i].fd = now() < end ? ask(port) : (open--, -1);
        }
    }
    printf("%f\n", answers / (now() - start));
}
