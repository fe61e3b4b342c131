// Builds two sets of words in parallel and intersects them.
#include <algorithm>
#include <cassert>
#include <iterator>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

static std::set<std::string> words_of(const std::string &text) {
    std::istringstream in(text);
    std::set<std::string> words;
    for (std::string word; in >> word;) words.insert(word);
    return words;
}

int main() {
    std::set<std::string> left;
    std::thread worker([&] { left = words_of("oak elm ash oak"); });
    auto right = words_of("fir ash oak");
    worker.join();

    std::vector<std::string> common;
    std::set_intersection(left.begin(), left.end(), right.begin(), right.end(),
                          std::back_inserter(common));
    assert(left.size() == 3);
    assert((common == std::vector<std::string>{"ash", "oak"}));
}
