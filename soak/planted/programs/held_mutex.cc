#include <mutex>
#include <thread>
#include <vector>

#include "plant.h"

std::mutex mutex;

void flush() {
    std::unique_lock lock(mutex);  // cause
    if (!planted) lock.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

int main() {
    std::vector<std::thread> writers;
    for (int n = 0; n < 16; n++) writers.emplace_back([] { for (int turn = 0; turn < 6; turn++) flush(); });
    for (auto& writer : writers) writer.join();
    work(1500);
}
