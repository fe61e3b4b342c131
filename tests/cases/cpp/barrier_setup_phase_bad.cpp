// A solver only arrives at a barrier, without waiting, before it reads a pointer its peer sets.
#include <barrier>
#include <cstdio>
#include <thread>

struct Mesh {
    int cells;
};

struct Simulation {
    Mesh *mesh;
    int steps;
};

int main() {
    Simulation *simulation = new Simulation;
    simulation->steps = 12;
    std::barrier<> setup(2);
    int updates = 0;

    std::thread loader([&setup, simulation] {
        simulation->mesh = new Mesh{256};
        setup.arrive_and_wait();
    });
    std::thread solver([&setup, &updates, simulation] {
        const int steps = simulation->steps;
        (void)setup.arrive();
        updates = steps * simulation->mesh->cells; // expect: uninitialized-pointer
    });

    loader.join();
    solver.join();
    std::printf("%d cell updates\n", updates);
    delete simulation->mesh;
    delete simulation;
    return 0;
}
