#include <regex>
#include <string>

#include "plant.h"

[[gnu::noinline]] bool is_valid(int id) { return id > 0; }

[[gnu::noinline]] bool is_valid(const std::string& id) {
    return std::regex_match(id, std::regex("[a-z]+-[0-9]+"));  // cause
}

int main() {
    int valid = 0;
    for (int id = 0; id < 15000; id++) valid += planted ? is_valid("user-" + std::to_string(id)) : is_valid(id);
    work(500);
    return valid == 0;
}
