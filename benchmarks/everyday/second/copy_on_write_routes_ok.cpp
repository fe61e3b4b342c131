// Replaces an immutable route table while a reader keeps its own snapshot.
#include <cassert>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

using Routes = std::vector<std::string>;
static std::mutex guard;
static std::shared_ptr<const Routes> current;

static std::shared_ptr<const Routes> snapshot() {
    std::lock_guard lock(guard);
    return current;
}

static void add_route(const std::string &route) {
    std::lock_guard lock(guard);
    auto next = std::make_shared<Routes>(*current);
    next->push_back(route);
    current = std::move(next);
}

int main() {
    current = std::make_shared<Routes>(1, "/index");
    std::thread writer(add_route, "/about");
    auto routes = snapshot();
    for (const auto &route : *routes) assert(route.starts_with('/'));
    writer.join();
    assert(snapshot()->size() == 2);
}
