// configs/bench/edf.toml in SystemC: a thread for each task, and a method that schedules them.
// Takes DURATION, and prints the jobs a second and their mean response.
#include <systemc>

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

using namespace sc_core;

namespace {

constexpr std::size_t CORES = 4;
constexpr std::array<int, 8> PERIODS{5, 7, 11, 13, 17, 19, 23, 29}, COSTS{2, 3, 4, 5, 7, 8, 9, 12};

struct Job {
  sc_time deadline, work_left, running_since;
  bool is_running = false;
  sc_event ends;
};

// A preemption only cancels a job's `ends`, so its thread is resumed just once.
struct Scheduler : sc_module {
  SC_HAS_PROCESS(Scheduler);
  Scheduler(sc_module_name) {
    SC_METHOD(dispatch);
    sensitive << changed;
    dont_initialize();
  }

  // Returns when the job has had a core for its cost.
  void execute(Job& job) {
    auto is_later = [&](Job* other) { return other->deadline > job.deadline; };
    by_deadline.insert(std::find_if(by_deadline.begin(), by_deadline.end(), is_later), &job);
    changed.notify(SC_ZERO_TIME);
    wait(job.ends);
    job.is_running = false;
    by_deadline.erase(std::find(by_deadline.begin(), by_deadline.end(), &job));
    changed.notify(SC_ZERO_TIME);
  }

  void dispatch() {
    const sc_time now = sc_time_stamp();
    for (std::size_t rank = 0; rank < by_deadline.size(); ++rank) {
      Job& job = *by_deadline[rank];
      if (job.is_running == (rank < CORES)) continue;
      job.is_running = rank < CORES;
      if (job.is_running) {
        job.running_since = now;
        job.ends.notify(job.work_left);
      } else {
        job.work_left -= now - job.running_since;
        job.ends.cancel();
      }
    }
  }

  std::vector<Job*> by_deadline;
  sc_event changed;
};

long jobs = 0;
sc_time responses;

struct Task : sc_module {
  SC_HAS_PROCESS(Task);
  Task(sc_module_name, Scheduler& scheduler, int period, int cost)
      : scheduler(scheduler), period(period, SC_NS), cost(cost, SC_NS) {
    SC_THREAD(run);
  }
  void run() {
    Job job;
    for (sc_time release;; release += period) {
      if (release > sc_time_stamp()) wait(release - sc_time_stamp());
      job.deadline = release + period;
      job.work_left = cost;
      scheduler.execute(job);
      ++jobs;
      responses += sc_time_stamp() - release;
    }
  }
  Scheduler& scheduler;
  sc_time period, cost;
};

}  // namespace

int sc_main(int, char** arguments) {
  Scheduler scheduler("scheduler");
  std::vector<std::unique_ptr<Task>> tasks;
  for (std::size_t i = 0; i < PERIODS.size(); ++i) {
    tasks.emplace_back(new Task(("task" + std::to_string(i)).c_str(), scheduler, PERIODS[i], COSTS[i]));
  }
  const auto began = std::chrono::steady_clock::now();
  sc_start(std::stod(arguments[1]), SC_NS);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  std::cout << jobs / seconds << ' ' << responses / sc_time(1, SC_NS) / jobs << '\n';
  return 0;
}
