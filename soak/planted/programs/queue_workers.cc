// Workers with little to do wait for a producer.
#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

#include "plant.h"

std::mutex mutex;
std::condition_variable filled;
std::queue<int> jobs;

int take() {
    std::unique_lock lock(mutex);
    filled.wait(lock, [] { return !jobs.empty(); });
    int job = jobs.front();
    jobs.pop();
    return job;
}

void give(int job) {
    std::lock_guard lock(mutex);
    jobs.push(job);
    filled.notify_one();
}

int main() {
    std::vector<std::thread> workers;
    for (int n = 0; n < 4; n++) workers.emplace_back([] { while (take()) work(1); });
    std::vector<int> keys(400000);
    for (int job = 1; job <= 100; job++) {
        for (size_t n = 0; n < keys.size(); n++) keys[n] = n * job * 2654435761u;
        if (planted) std::stable_sort(keys.begin(), keys.end());  // cause
        work(3);
        give(job);
    }
    for (size_t n = 0; n < workers.size(); n++) give(0);
    for (auto& worker : workers) worker.join();
}
