// An application in SystemC: two threads that decode frames. A tryst model says where their work runs.

#include "tryst.hpp"

using namespace sc_core;

SC_MODULE(Decoder) {
    sc_fifo<int> parsed{2};

    SC_CTOR(Decoder) {
        SC_THREAD(parse);
        SC_THREAD(render);
    }

    void parse() {
        while (true) {
            int blocks = tryst::recv("frames").integer();
            tryst::propose("parse", {{"terms", tryst::table({{"time", 1}})}});
            parsed.write(blocks);
        }
    }

    void render() {
        while (true) {
            int blocks = parsed.read();
            tryst::propose("render", {{"terms", tryst::table({{"time", 0.5 * blocks}})}});
            tryst::send("pictures", tryst::table({{"blocks", blocks}, {"done", sc_time_stamp().to_string()}}));
        }
    }
};

int sc_main(int, char **) {
    Decoder decoder("decoder");
    tryst::run();
    return 0;
}
