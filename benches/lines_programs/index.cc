// Time that is all inside the standard library's templates.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>
#include <string>
#include <vector>

static double used_s() { return double(std::clock()) / CLOCKS_PER_SEC; }

int main() {
    std::vector<std::string> words;
    for (unsigned i = 0; i < 1500000; i++) words.push_back(std::to_string(i * 2654435761u % 400000));
    std::map<std::string, std::vector<int>> index;
    double start_s = used_s();
    for (const auto &word : words) index[word].push_back(1);  // change
    double middle_s = used_s();
    std::sort(words.begin(), words.end());  // second
    std::printf("{\"change\": %f, \"second\": %f}\n", middle_s - start_s, used_s() - middle_s);
}
