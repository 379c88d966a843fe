// Something for build.mk to compile.
#include <iostream>
#include <map>
#include <sstream>

int main() {
    std::map<std::string, int> counts;
    std::istringstream text("one two two three three three");
    for (std::string word; text >> word;) counts[word]++;
    try {
        counts.at("four");
    } catch (const std::out_of_range &) {
        for (const auto &count : counts) std::cout << count.first << ' ' << count.second << '\n';
    }
}
