// configs/bench/noc.toml in SystemC: a thread for each router, and a FIFO for each link.
// Takes SIDE CYCLES and prints cycles a second, then the mean latency.
#include <systemc>

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

namespace {

constexpr int LOCAL = 4, COLUMN = 2, ROW = 10, BIRTH = 18;
constexpr long CREDIT = 1, FLIT = 2;
constexpr std::size_t DEPTH = 4;
constexpr double LOAD = 0.2;

long side, cycles, delivered = 0, latencies = 0;

double unit() {
  static std::uint64_t counter = 0;
  std::uint64_t bits = counter += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits >> 11) * 0x1p-53;
}

struct Router : sc_core::sc_module {
  SC_HAS_PROCESS(Router);
  Router(sc_core::sc_module_name, long x, long y) : x(x), y(y) {
    SC_THREAD(run);
    set_stack_size(16 << 10);
  }

  int route(long flit) const {
    const long column = flit >> COLUMN & 0xff, row = flit >> ROW & 0xff;
    return column != x ? column < x : row != y ? 2 + (row < y) : LOCAL;
  }

  void run() {
    const sc_core::sc_time period(1, sc_core::SC_NS);
    std::array<std::deque<long>, 5> held;
    std::array<std::size_t, 5> credits{DEPTH, DEPTH, DEPTH, DEPTH, SIZE_MAX};
    for (long cycle = 0; cycle < cycles; ++cycle) {
      if (unit() < LOAD && held[LOCAL].size() < DEPTH) {
        held[LOCAL].push_back(FLIT | long(unit() * side) << COLUMN | long(unit() * side) << ROW | cycle << BIRTH);
      }
      std::array<long, 5> words{};
      for (int turn = 0, from = cycle % 5; turn < 5; ++turn, from = from == LOCAL ? 0 : from + 1) {
        if (held[from].empty()) continue;
        const long flit = held[from].front();
        const int to = route(flit);
        if (words[to] & FLIT || credits[to] == 0) continue;
        held[from].pop_front();
        --credits[to];
        words[to] |= flit;
        words[from] |= CREDIT;
      }
      if (words[LOCAL] & FLIT) ++delivered, latencies += cycle - (words[LOCAL] >> BIRTH);
      for (const Neighbour& neighbour : neighbours) neighbour.output->write(words[neighbour.way]);
      wait(period);
      for (const Neighbour& neighbour : neighbours) {
        const long word = neighbour.input->read();
        credits[neighbour.way] += word & CREDIT;
        if (word & FLIT) held[neighbour.way].push_back(word & ~CREDIT);
      }
    }
  }

  struct Neighbour {
    int way;
    sc_core::sc_fifo<long>*output, *input;
  };
  long x, y;
  std::vector<Neighbour> neighbours;
};

}  // namespace

int sc_main(int, char** arguments) {
  side = std::stol(arguments[1]), cycles = std::stol(arguments[2]);
  std::vector<std::unique_ptr<Router>> routers;
  std::deque<sc_core::sc_fifo<long>> links;
  const auto join = [&](Router& first, Router& second, int way) {
    auto *there = &links.emplace_back(2), *back = &links.emplace_back(2);
    first.neighbours.push_back({way, there, back});
    second.neighbours.push_back({way + 1, back, there});
  };
  for (long i = 0; i < side * side; ++i) {
    routers.emplace_back(new Router(("router" + std::to_string(i)).c_str(), i % side, i / side));
    if (i % side > 0) join(*routers[i - 1], *routers[i], 0);
    if (i / side > 0) join(*routers[i - side], *routers[i], 2);
  }
  const auto began = std::chrono::steady_clock::now();
  sc_core::sc_start();
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
  std::cout << cycles / spent.count() << ' ' << double(latencies) / delivered << '\n';
  return 0;
}
