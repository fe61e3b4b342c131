// Lists a directory in the background and shares the result with two readers.
#include <algorithm>
#include <filesystem>
#include <future>
#include <iostream>
#include <string>
#include <vector>

namespace fs = std::filesystem;
using Listing = std::vector<std::string>;

static Listing extensions_in(fs::path directory) {
    Listing found;
    std::error_code error;
    for (fs::directory_iterator it(directory, error), end; !error && it != end; it.increment(error))
        if (it->path().has_extension()) found.push_back(it->path().extension().string().substr(1));
    std::sort(found.begin(), found.end());
    return found;
}

int main(int argc, char **argv) {
    std::shared_future<Listing> listing =
        std::async(std::launch::async, extensions_in, fs::path(argc > 1 ? argv[1] : ".")).share();
    auto texts = std::async(std::launch::async, [listing] {
        auto [first, last] = std::equal_range(listing.get().begin(), listing.get().end(), "txt");
        return last - first;
    });
    const Listing &all = listing.get();
    auto longest = std::max_element(all.begin(), all.end(),
                                    [](auto &a, auto &b) { return a.size() < b.size(); });
    if (!all.empty()) std::cout << "longest extension: " << *longest << '\n';
    std::cout << texts.get() << " text files\n";
}
