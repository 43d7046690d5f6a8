// The SystemC side of `echo.toml`: it sends back each value that it receives.

#include "../../crates/cosim/include/tryst.hpp"

SC_MODULE(Echo) {
    SC_CTOR(Echo) { SC_THREAD(answer); }

    void answer() {
        while (true) tryst::send("out", tryst::recv("in"));
    }
};

int sc_main(int, char **) {
    Echo echo("echo");
    tryst::run();
    return 0;
}
