// A thread-safe copy-on-write routing table with no threads of its own.
#include <array>
#include <cstddef>
#include <memory>
#include <mutex>

namespace net {

// Every method may be called from any thread.
class RouteTable {
public:
    RouteTable();
    ~RouteTable();
    void assign(unsigned key, int backend);
    int lookup(unsigned key) const;
    void clear();

private:
    static constexpr std::size_t kShards = 8;
    struct Snapshot {
        int backend[kShards] = {};
    };
    mutable std::mutex mu_;
    std::shared_ptr<const Snapshot> current_;
};

static std::size_t shardOf(unsigned key, std::size_t shards) {
    return (key ^ (key >> 16)) % shards;
}

RouteTable::RouteTable() : current_(std::make_shared<Snapshot>()) {}

RouteTable::~RouteTable() = default;

void RouteTable::assign(unsigned key, int backend) {
    std::lock_guard<std::mutex> lk(mu_);
    auto next = std::make_shared<Snapshot>(*current_);
    next->backend[shardOf(key, kShards)] = backend;
    current_ = std::move(next);
}

int RouteTable::lookup(unsigned key) const {
    std::shared_ptr<const Snapshot> snap;
    {
        std::lock_guard<std::mutex> lk(mu_);
        snap = current_;
    }
    return snap->backend[shardOf(key, kShards)];
}

void RouteTable::clear() {
    std::shared_ptr<const Snapshot> fresh = std::make_shared<Snapshot>();
    std::lock_guard<std::mutex> lk(mu_);
    current_.swap(fresh);
}

} // namespace net
