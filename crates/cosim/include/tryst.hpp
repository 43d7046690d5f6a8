// Lets a SystemC model run as an actor of tryst. `tryst header` prints this file, and the manual's page "SystemC and
// other programs" describes it. It needs C++17 and SystemC 2.3 or later.
//
// Build the modules as usual, and call `tryst::run()` in place of `sc_start()`. Any SC_THREAD may then call `send`,
// `recv`, `propose` and `settle`, which block only that thread.

#ifndef TRYST_HPP
#define TRYST_HPP

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <systemc>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace tryst {

struct Error : std::runtime_error {
    explicit Error(const std::string &problem) : std::runtime_error("tryst: " + problem) {}
};

// What actors exchange: nil, a truth, a number, a text, a list or a table. Reading it as another sort throws an `Error`.
class Value {
  public:
    using List = std::vector<Value>;
    using Table = std::vector<std::pair<std::string, Value>>;

    Value() = default;
    Value(bool truth) : content(truth) {}
    template <class Whole, std::enable_if_t<std::is_integral_v<Whole>, int> = 0>
    Value(Whole number) : content(static_cast<std::int64_t>(number)) {}
    Value(double number) : content(number) {}
    Value(const char *text) : content(std::string(text)) {}
    Value(std::string text) : content(std::move(text)) {}
    Value(List items) : content(std::move(items)) {}
    Value(Table fields) : content(std::move(fields)) {}

    bool is_nil() const { return std::holds_alternative<std::monostate>(content); }
    bool truth() const { return as<bool>("true or false"); }
    std::string text() const { return as<std::string>("a text"); }
    const List &list() const & { return as<List>("a list"); }
    // A temporary gives a copy, so that `for (auto &item : recv("in").list())` is safe.
    List list() const && { return list(); }

    double number() const {
        if (auto whole = std::get_if<std::int64_t>(&content)) return static_cast<double>(*whole);
        // JSON has no such numbers, so they travel as texts.
        auto word = std::get_if<std::string>(&content);
        if (word && (*word == "inf" || *word == "-inf" || *word == "nan")) return std::strtod(word->c_str(), nullptr);
        return as<double>("a number");
    }

    std::int64_t integer() const {
        auto real = std::get_if<double>(&content);
        if (real && std::trunc(*real) == *real && std::abs(*real) < 0x1p63) return static_cast<std::int64_t>(*real);
        return as<std::int64_t>("a whole number");
    }

    // A table's field. It is nil if there is none.
    const Value &operator[](std::string_view name) const & {
        static const Value nil;
        if (auto fields = std::get_if<Table>(&content)) {
            for (auto &[key, field] : *fields) {
                if (key == name) return field;
            }
        }
        return nil;
    }
    Value operator[](std::string_view name) const && { return (*this)[name]; }

    // This value, or `fallback` if it is nil.
    Value otherwise(const Value &fallback) const { return is_nil() ? fallback : *this; }

    std::string json() const {
        std::string out;
        write(out);
        return out;
    }

    // Adds the value to `out` as JSON.
    void write(std::string &out) const {
        std::visit([&](auto &held) { write(out, held); }, content);
    }

    static void write(std::string &out, std::string_view text) {
        out += '"';
        for (unsigned char byte : text) {
            if (byte < ' ' || byte == '"' || byte == '\\') {
                char escape[7];
                std::snprintf(escape, sizeof escape, "\\u%04x", byte);
                out += escape;
            } else {
                out += static_cast<char>(byte);
            }
        }
        out += '"';
    }

    // Reads JSON as tryst writes it: with no spaces, and with `\u` only for control characters.
    static Value read(const char *&next) {
        if (*next == '"') return read_text(next);
        if (skip(next, "null")) return {};
        if (skip(next, "true")) return true;
        if (skip(next, "false")) return false;
        if (skip(next, "[")) {
            List items;
            for (; !skip(next, "]"); skip(next, ",")) items.push_back(read(next));
            return items;
        }
        if (skip(next, "{")) {
            Table fields;
            for (; !skip(next, "}"); skip(next, ",")) {
                std::string name = read_text(next);
                skip(next, ":");
                fields.emplace_back(std::move(name), read(next));
            }
            return fields;
        }
        const char *start = next;
        char *end;
        std::int64_t whole = std::strtoll(start, &end, 10);
        if (end == start) throw Error("cannot read a value");
        Value number = *end == '.' || *end == 'e' ? Value(std::strtod(start, &end)) : Value(whole);
        next = end;
        return number;
    }

  private:
    std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Table> content;

    template <class Sort> const Sort &as(const char *wanted) const {
        if (auto held = std::get_if<Sort>(&content)) return *held;
        throw Error(std::string("expected ") + wanted + ", not " + (is_nil() ? "nil" : json().substr(0, 60)));
    }

    static void write(std::string &out, std::monostate) { out += "null"; }
    static void write(std::string &out, bool truth) { out += truth ? "true" : "false"; }
    static void write(std::string &out, std::int64_t number) { out += std::to_string(number); }
    static void write(std::string &out, const std::string &text) { write(out, std::string_view(text)); }

    static void write(std::string &out, double number) {
        if (!std::isfinite(number)) {
            out += std::isnan(number) ? "\"nan\"" : number > 0 ? "\"inf\"" : "\"-inf\"";
            return;
        }
        char room[32];
        std::string_view digits(room, std::to_chars(room, room + sizeof room, number).ptr - room);
        out += digits;
        // Without a point it would arrive as a whole number.
        if (digits.find_first_of(".e") == digits.npos) out += ".0";
    }

    static void write(std::string &out, const List &items) {
        out += '[';
        for (auto &item : items) {
            if (&item != &items.front()) out += ',';
            item.write(out);
        }
        out += ']';
    }

    static void write(std::string &out, const Table &fields) {
        out += '{';
        for (auto &field : fields) {
            if (&field != &fields.front()) out += ',';
            write(out, field.first);
            out += ':';
            field.second.write(out);
        }
        out += '}';
    }

    static bool skip(const char *&next, std::string_view word) {
        for (std::size_t i = 0; i < word.size(); i++) {
            if (next[i] != word[i]) return false;
        }
        next += word.size();
        return true;
    }

    static std::string read_text(const char *&next) {
        constexpr std::string_view letters = "bfnrt", meanings = "\b\f\n\r\t";
        std::string text;
        for (skip(next, "\""); !skip(next, "\""); next++) {
            if (!*next) throw Error("cannot read a text");
            if (skip(next, "\\u")) {
                text += static_cast<char>(std::stoi(std::string(next, 4), nullptr, 16));
                next += 3;
            } else if (skip(next, "\\") && letters.find(*next) != letters.npos) {
                text += meanings[letters.find(*next)];
            } else {
                text += *next;
            }
        }
        return text;
    }
};

using Fields = std::initializer_list<Value::Table::value_type>;

// Makes a table, as in `table({{"size", 64}, {"to", "memory"}})`.
inline Value table(Fields fields) { return Value::Table(fields); }

// What the partner of a notified event has given. Each is nil if there is no partner.
struct Notified {
    Value partner, value, terms;
};

namespace detail {

// tryst reports a program's last output if it dies, so that must not be left in a buffer.
inline const int line_buffering = std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);

// The socket to tryst, which is standard input.
class Socket {
  public:
    // The lines that `flush` will send.
    std::string unsent;

    Socket() {
        struct stat input;
        if (fstat(0, &input) != 0 || !S_ISSOCK(input.st_mode)) {
            throw Error("only tryst can start this program; name it in the `command` of an actor of the kind `program`");
        }
    }

    void flush() {
        for (std::size_t sent = 0; sent < unsent.size();) {
            ssize_t count = ::write(0, unsent.data() + sent, unsent.size() - sent);
            if (count < 0 && errno != EINTR) throw Error("the run has gone");
            if (count > 0) sent += count;
        }
        unsent.clear();
    }

    // Waits for a line, which is valid until the next call.
    const char *next_line() {
        std::size_t end = received.find('\n', consumed);
        while (end == received.npos) {
            received.erase(0, std::exchange(consumed, 0));
            char chunk[4096];
            ssize_t count = ::read(0, chunk, sizeof chunk);
            if (count < 0 && errno == EINTR) continue;
            if (count <= 0) throw Error("the run has gone");
            received.append(chunk, count);
            end = received.find('\n', received.size() - count);
        }
        received[end] = 0;
        return &received[std::exchange(consumed, end + 1)];
    }

  private:
    std::string received;
    std::size_t consumed = 0;
};

// Converts between tryst's ticks and SystemC's. One of the two counts is 1.
class Scale {
  public:
    explicit Scale(double seconds_per_tick) {
        double ratio = seconds_per_tick / sc_core::sc_get_time_resolution().to_seconds();
        double factor = ratio < 1 ? 1 / ratio : ratio;
        if (std::abs(factor / std::round(factor) - 1) > 1e-12 || factor >= 0x1p63) {
            throw Error("the model's `resolution` must be a multiple or a whole part of SystemC's, which is " +
                        sc_core::sc_get_time_resolution().to_string());
        }
        (ratio < 1 ? ticks : steps) = std::llround(factor);
    }

    // It rounds down, so that SystemC is never ahead.
    sc_core::sc_time to_time(std::uint64_t tick) const {
        if (tick > UINT64_MAX / steps) throw Error("SystemC's time has run out; give it a coarser resolution");
        return sc_core::sc_time::from_value(tick / ticks * steps);
    }

    // The first tick by which a time has come.
    std::uint64_t to_tick(const sc_core::sc_time &time) const {
        std::uint64_t count = time.value() / steps + (time.value() % steps != 0);
        if (count > UINT64_MAX / ticks) throw Error("the model's time has run out; give it a coarser `resolution`");
        return count * ticks;
    }

  private:
    // So many ticks of tryst are as long as so many steps of SystemC.
    std::uint64_t ticks = 1, steps = 1;
};

class Link {
  public:
    Socket socket;
    // What tryst has said in its first line.
    Value facts;

    // It is never destroyed, since SystemC's objects may not outlive its kernel.
    static Link &get() {
        static Link *link = new Link;
        return *link;
    }

    // Sends `VERB NAME VALUE`, which has no answer.
    void report(const char *verb, std::string_view name, const Value &value) {
        socket.unsent += verb;
        finish_line(name, &value);
        if (has_ended) socket.flush();
    }

    // Sends `VERB THREAD NAME VALUE`, and has the calling thread wait for the answer.
    Value perform(const char *verb, std::optional<std::string_view> name, const Value *value) {
        auto caller = sc_core::sc_get_current_process_handle();
        if (!sc_core::sc_is_running() || !caller.valid() || caller.proc_kind() != sc_core::SC_THREAD_PROC_) {
            throw Error(std::string("`") + verb + "` waits, so only an SC_THREAD may call it");
        }
        // A number belongs to a wait and not to a process, so that processes that come and go use up none.
        if (unused.empty()) {
            unused.push_back(waits.size());
            waits.emplace_back();
        }
        std::size_t thread = unused.back();
        unused.pop_back();
        socket.unsent.append(verb).append(" ").append(std::to_string(thread));
        finish_line(name, value);
        sc_core::wait(waits[thread].done);
        unused.push_back(thread);
        return std::move(waits[thread].answer);
    }

    void run() {
        using namespace sc_core;
        const Scale scale(facts["tick"].number());
        std::vector<std::size_t> answered;
        while (true) {
            const char *line = socket.next_line();
            char *rest;
            if (begins(line, "done ")) {
                answered.push_back(std::strtoull(line, &rest, 10));
                line = rest + 1;
                waits.at(answered.back()).answer = Value::read(line);
            } else if (begins(line, "run ")) {
                advance(scale.to_time(std::strtoull(line, &rest, 10)));
                for (std::size_t thread : answered) waits[thread].done.notify(SC_ZERO_TIME);
                answered.clear();
                while (!is_stopped() && sc_pending_activity_at_current_time()) sc_start(SC_ZERO_TIME);
                end_turn(scale);
            } else if (begins(line, "end ")) {
                advance(scale.to_time(std::strtoull(line, &rest, 10)));
                has_ended = true;
                if (!is_stopped()) stop_quietly();
                return socket.flush();
            }
        }
    }

  private:
    struct Wait {
        sc_core::sc_event done;
        Value answer;
    };

    std::deque<Wait> waits;
    std::vector<std::size_t> unused;
    bool has_ended = false;

    Link() {
        const char *line = socket.next_line();
        if (!begins(line, "tryst 1 ")) throw Error("this header is of another version; take a new one from `tryst header`");
        facts = Value::read(line);
    }

    static bool begins(const char *&line, std::string_view word) {
        if (std::string_view(line).substr(0, word.size()) != word) return false;
        line += word.size();
        return true;
    }

    static bool is_stopped() { return sc_core::sc_get_status() == sc_core::SC_STOPPED; }

    // Runs all that lies before a time. The processes that are due just then are left ready.
    static void advance(const sc_core::sc_time &time) {
        using namespace sc_core;
        if (sc_get_status() == SC_ELABORATION) sc_start(SC_ZERO_TIME);
        // A process may call `sc_pause`.
        while (!is_stopped() && sc_time_stamp() < time) sc_start(time - sc_time_stamp());
    }

    // It has the modules' `end_of_simulation` called.
    static void stop_quietly() {
        sc_core::sc_report_handler::set_actions("/OSCI/SystemC", sc_core::SC_INFO, sc_core::SC_DO_NOTHING);
        sc_core::sc_stop();
    }

    void finish_line(std::optional<std::string_view> name, const Value *value) {
        if (name) Value::write(socket.unsent += ' ', *name);
        if (value) value->write(socket.unsent += ' ');
        socket.unsent += '\n';
    }

    void end_turn(const Scale &scale) {
        using namespace sc_core;
        socket.unsent += is_stopped() ? "exit" : "wait";
        if (!is_stopped() && sc_pending_activity()) {
            socket.unsent += ' ';
            socket.unsent += std::to_string(scale.to_tick(sc_time_stamp() + sc_time_to_pending_activity()));
        }
        socket.unsent += '\n';
        socket.flush();
    }
};

}  // namespace detail

// One of the actor's own parameters. It is nil if there is none.
inline const Value &param(std::string_view name) { return detail::Link::get().facts["params"][name]; }

// The actor's name, and its place in its `count`.
inline std::string name() { return detail::Link::get().facts["name"].text(); }
inline std::int64_t index() { return detail::Link::get().facts["index"].integer(); }

// A number to seed the program's own draws with. It follows from the model's seed and the actor.
inline std::uint32_t seed() { return static_cast<std::uint32_t>(detail::Link::get().facts["seed"].integer()); }

// A duration in the model's unit as SystemC's, and the reverse.
inline sc_core::sc_time to_time(double duration) {
    if (!(duration >= 0 && std::isfinite(duration))) throw Error(Value(duration).json() + " is no duration");
    return {duration * detail::Link::get().facts["unit"].number(), sc_core::SC_SEC};
}
inline double to_duration(const sc_core::sc_time &time) {
    // A ratio of two times is exact, but SystemC's resolution may be too coarse to hold one unit.
    if (to_time(1) != sc_core::SC_ZERO_TIME) return time / to_time(1);
    return time.to_seconds() / detail::Link::get().facts["unit"].number();
}

// Sends on all channels of a port.
inline void send(std::string_view port, const Value &value = {}) { detail::Link::get().perform("send", port, &value); }

// Receives from any channel of a port.
inline Value recv(std::string_view port) { return detail::Link::get().perform("recv", port, nullptr); }

// Waits until an event is notified, or gives nothing on a timeout. The options are `value`, `terms`, `with`, `mapped`,
// `serves` and `timeout`, as in a script.
inline std::optional<Notified> propose(std::string_view event, Fields options = {}) {
    const Value given = table(options), answer = detail::Link::get().perform("propose", event, &given);
    if (answer.is_nil()) return std::nullopt;
    return Notified{answer["partner"], answer["value"], answer["terms"]};
}

// Waits until nothing else in the whole model can happen at the present time.
inline void settle() { detail::Link::get().perform("settle", std::nullopt, nullptr); }

// These never wait, so any process may call them. All but `level` also work once `run` has returned.
inline void record(std::string_view name, const Value &value) { detail::Link::get().report("record", name, value); }
inline void observe(std::string_view name, double sample) { detail::Link::get().report("observe", name, sample); }
inline void level(std::string_view name, double value) { detail::Link::get().report("level", name, value); }

// Adds to a statistic a wait that has not ended, with its age. Call it once `run` has returned.
inline void observe_open(std::string_view name, double age) { detail::Link::get().report("open", name, age); }

// Runs SystemC in step with the model, and returns when the model's run has ended. `sc_stop()` finishes only this actor.
inline void run() { detail::Link::get().run(); }

}  // namespace tryst

#endif
