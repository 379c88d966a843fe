#include <vector>

#include "plant.h"

int main() {
    std::vector<long> log;
    for (int turn = 0; turn < 400; turn++) {
        for (long n = 0; n < 40000; n++) log.push_back(n);  // cause
        if (!planted) log.clear();
        work(25);
    }
}
