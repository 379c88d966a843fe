// Has no clients, and a timer for housekeeping.
#include <sys/epoll.h>

#include <map>

#include "plant.h"

int main() {
    int poller = epoll_create1(0);
    std::map<int, int> sessions;
    for (int id = 0; id < 300000; id++) sessions[id] = id;
    for (int turn = 0; turn < 40; turn++) {
        epoll_event event;
        epoll_wait(poller, &event, 1, 50);
        if (planted) sessions = std::map<int, int>(sessions);  // cause
    }
}
