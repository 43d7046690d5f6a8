// The workloads in SystemC. Takes WORKLOAD PROCESSES OPERATIONS and prints operations a second.
#include <systemc>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace {

long completed = 0;

// A rendezvous on immediate notification, which costs less than sc_fifo's delta cycles.
class Channel {
 public:
  void put(long token) {
    token_ = token;
    meet();
  }
  long get() {
    meet();
    return token_;
  }

 private:
  void meet() {
    first_has_arrived_ = !first_has_arrived_;
    if (first_has_arrived_) {
      sc_core::wait(second_arrives_);
    } else {
      second_arrives_.notify();
    }
  }

  sc_core::sc_event second_arrives_;
  bool first_has_arrived_ = false;
  long token_ = 0;
};

struct Relay : sc_core::sc_module {
  SC_HAS_PROCESS(Relay);
  Relay(sc_core::sc_module_name, Channel& in, Channel& out, bool starts, long turns)
      : in(in), out(out), starts(starts), turns(turns) {
    SC_THREAD(run);
    set_stack_size(16 << 10);
  }
  void run() {
    if (starts) out.put(0);
    while (turns-- > 0) {
      long token = in.get();
      ++completed;
      out.put(token + 1);
    }
  }
  Channel &in, &out;
  bool starts;
  long turns;
};

// SplitMix64, so that drawing costs SystemC no more than it costs tryst.
double exponential() {
  static std::uint64_t counter = 0;
  std::uint64_t bits = counter += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return -std::log(1 - (bits >> 11) * 0x1p-53);
}

struct Sleeper : sc_core::sc_module {
  SC_HAS_PROCESS(Sleeper);
  Sleeper(sc_core::sc_module_name, long turns) : turns(turns) {
    SC_THREAD(run);
    set_stack_size(16 << 10);
  }
  void run() {
    for (; turns > 0; --turns, ++completed) wait(exponential(), sc_core::SC_MS);
  }
  long turns;
};

}  // namespace

int sc_main(int, char** arguments) {
  const bool is_ring = std::string(arguments[1]) == "ring";
  const long processes = std::stol(arguments[2]), turns = std::stol(arguments[3]) / processes;
  std::vector<Channel> channels(is_ring ? processes : 0);
  std::vector<std::unique_ptr<sc_core::sc_module>> modules;
  for (long i = 0; i < processes; ++i) {
    const std::string name = "process" + std::to_string(i);
    if (is_ring) {
      modules.emplace_back(new Relay(name.c_str(), channels[i], channels[(i + 1) % processes], i == 0, turns));
    } else {
      modules.emplace_back(new Sleeper(name.c_str(), turns));
    }
  }
  const auto began = std::chrono::steady_clock::now();
  sc_core::sc_start();
  std::cout << completed / std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() << '\n';
  return 0;
}
