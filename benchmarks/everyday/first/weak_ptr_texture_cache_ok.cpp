// A cache of weak pointers shares a texture for as long as some thread uses it.
#include <cassert>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

struct Texture {
    std::string name;
    std::vector<int> pixels;
    explicit Texture(std::string n) : name(std::move(n)), pixels(4, 255) {}
};

class Cache {
    std::mutex mutex;
    std::unordered_map<std::string, std::weak_ptr<const Texture>> entries;

public:
    std::shared_ptr<const Texture> load(const std::string &name) {
        std::lock_guard<std::mutex> guard(mutex);
        auto &entry = entries[name];
        auto texture = entry.lock();
        if (!texture) entry = texture = std::make_shared<const Texture>(name);
        return texture;
    }
};

int main() {
    Cache cache;
    auto draw = [&cache] {
        auto grass = cache.load("grass");
        assert(cache.load("grass") == grass);
        assert(grass->name == "grass" && grass->pixels[3] == 255);
    };
    std::thread a(draw), b(draw);
    a.join();
    b.join();
}
