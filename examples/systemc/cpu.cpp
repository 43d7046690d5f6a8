// An architecture in SystemC: one core with fixed priorities, onto which a tryst model maps its tasks.

#include <algorithm>
#include <list>

#include "tryst.hpp"

using namespace sc_core;

struct Job {
    tryst::Value task;
    double priority;
    sc_time arrived, left;
};

SC_MODULE(Cpu) {
    const bool is_preemptive = tryst::param("preemptive").otherwise(true).truth();
    // In the order of arrival.
    std::list<Job> jobs;
    sc_event arrival;

    SC_CTOR(Cpu) {
        SC_THREAD(accept);
        SC_THREAD(execute);
    }

    void accept() {
        while (true) {
            auto job = *tryst::propose("FIRE_BEGIN", {{"mapped", true}, {"serves", true}});
            double priority = job.terms["priority"].otherwise(0).number();
            sc_time cost = tryst::to_time(job.terms["time"].otherwise(0).number());
            jobs.push_back({job.partner, priority, sc_time_stamp(), cost});
            arrival.notify();
        }
    }

    void execute() {
        while (true) {
            tryst::level(tryst::name() + ".utilisation", !jobs.empty());
            if (jobs.empty()) {
                wait(arrival);
                continue;
            }
            // More jobs may arrive at this same time.
            tryst::settle();
            auto job = std::max_element(jobs.begin(), jobs.end(), [](auto &a, auto &b) { return a.priority < b.priority; });
            sc_time began = sc_time_stamp();
            is_preemptive ? wait(job->left, arrival) : wait(job->left);
            job->left -= sc_time_stamp() - began;
            if (job->left == SC_ZERO_TIME) {
                tryst::observe(tryst::name() + ".response", tryst::to_duration(sc_time_stamp() - job->arrived));
                tryst::propose("FIRE_END", {{"with", job->task}});
                jobs.erase(job);
            }
        }
    }

    // Without the unfinished jobs, an overloaded core would look fast.
    void end_of_simulation() override {
        for (auto &job : jobs) {
            tryst::observe_open(tryst::name() + ".response", tryst::to_duration(sc_time_stamp() - job.arrived));
        }
    }
};

int sc_main(int, char **) {
    Cpu cpu("cpu");
    tryst::run();
    return 0;
}
