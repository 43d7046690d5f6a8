// Tries the parts of `tryst.hpp` that the examples do not. Its argument picks what its one thread does.

#define SC_INCLUDE_DYNAMIC_PROCESSES
#include "tryst.hpp"

using namespace sc_core;

void echo() {
    tryst::record("a \"name\"\nwait", tryst::param("given"));
    for (auto &item : tryst::Value(tryst::param("given"))["list"].list()) tryst::observe("item", item.number());
    while (true) tryst::send("out", tryst::recv("in"));
}

// Each job has a process of its own, and SystemC's time is finer than the model's.
void spawn() {
    for (int job = 0; job < 3; job++) {
        sc_spawn([] {
            auto met = tryst::propose("meet", {{"timeout", 2}, {"value", sc_time_stamp().to_string()}});
            tryst::record(met ? met->partner.text() : "timeout", sc_time_stamp().to_string());
        });
        wait(1500, SC_PS);
    }
    wait(10, SC_NS);
    sc_stop();
}

void fail() {
    wait(5, SC_NS);
    std::cout << "about to fail\n";
    tryst::param("absent").number();
}

void crash() {
    std::cout << "about to crash\n";
    std::abort();
}

int sc_main(int, char **arguments) {
    const std::string mode = arguments[1];
    sc_spawn_options options;
    if (mode == "method") options.spawn_method();
    sc_spawn(mode == "spawn" ? spawn : mode == "fail" ? fail : mode == "crash" ? crash : echo, "probe", &options);
    tryst::run();
    tryst::record("end", sc_time_stamp().to_string());
    return 0;
}
