// The threads of a group update a counter under a shared lock.
#include <boost/thread.hpp>
#include <cstdio>

class Registry {
    boost::shared_mutex mutex_;
    int visits_ = 0;

public:
    void visit() {
        boost::shared_lock<boost::shared_mutex> lock(mutex_);
        ++visits_; // expect: data-race
    }
    int visits() {
        boost::shared_lock<boost::shared_mutex> lock(mutex_);
        return visits_;
    }
};

int main() {
    Registry registry;
    boost::thread_group group;
    for (int i = 0; i < 2; ++i)
        group.create_thread([&registry] { registry.visit(); });
    group.join_all();
    std::printf("%d\n", registry.visits());
}
