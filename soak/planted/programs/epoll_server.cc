// Has no clients, and a timer for housekeeping.
#include <netinet/in.h>
#include <sys/epoll.h>

#include <map>

#include "plant.h"

int main() {
    int poller = epoll_create1(0), server = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    epoll_event readable{EPOLLIN, {}};
    if (bind(server, reinterpret_cast<sockaddr *>(&address), sizeof address) || listen(server, 8)) return 1;
    epoll_ctl(poller, EPOLL_CTL_ADD, server, &readable);
    std::map<int, int> sessions;
    for (int id = 0; id < 300000; id++) sessions[id] = id;
    for (int turn = 0; turn < 40; turn++) {
        epoll_event event;
        epoll_wait(poller, &event, 1, 50);
        if (planted) sessions = std::map<int, int>(sessions);  // cause
    }
}
