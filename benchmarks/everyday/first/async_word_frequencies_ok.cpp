// Counts the words of two texts with std::async and merges the maps.
#include <cassert>
#include <future>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

using Counts = std::map<std::string, int>;

static Counts count_words(std::string text) {
    Counts counts;
    std::istringstream in(text);
    for (std::string word; in >> word;) {
        assert(!word.empty());
        if (word.back() == '.') word.pop_back();
        ++counts[word];
    }
    return counts;
}

int main() {
    auto first = std::async(std::launch::async, count_words, "the cat sat.");
    auto second = std::async(count_words, "the dog sat");
    Counts all = first.get();
    for (const auto &[word, n] : second.get()) all[word] += n;
    assert(all.find("sat")->second == 2);
    assert(all.begin()->first == "cat");
    std::cout << all.size() << " distinct words\n";
}
