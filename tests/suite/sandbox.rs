//! A script cannot tell where it runs, with whom, or when a timer fires. `run` compares all that, and the
//! values here pin what another run or machine must give.

use tryst::Loader;

use crate::network::{Run, with_nudges};
use crate::support::{assert_has, beside_a_neighbour, everywhere, wires};

/// On several placements with no timer, and with one that fires very often.
fn run(toml: &str) -> Run {
    let model = Loader::text(toml).load().unwrap();
    let undisturbed = everywhere(&model);
    assert_eq!(with_nudges(&model), undisturbed, "differs under a timer");
    undisturbed
}

fn run_script(code: &str) -> Run {
    run(&beside_a_neighbour(code))
}

/// Runs a script whose sends wait on some placements and not on others.
fn run_sender(code: &str) -> Vec<String> {
    let actors = format!("actors.a.code = '''{code} '''\nactors.b.code = 'while true do recv(\"in\") end'");
    run(&(actors + &wires("a.out b.in capacity=250"))).values()
}

#[test]
fn tables_are_traversed_in_one_order() {
    let code = "local a, b = {}, function() end
        local t, keys = {'x', 'y', [10] = 1, [0] = 1, [-2] = 1, [1.5] = 1, z = 1, k = 1, [true] = 1, [b] = 'b', [a] = 'a'}, {}
        for k, v in pairs(t) do keys[#keys + 1] = (k == a or k == b) and v or tostring(k) t[k] = nil end
        print(table.concat(keys, ' '), next(t))";
    assert_eq!(run_script(code).values(), ["0 1 2 10 -2 1.5 k z true a b\tnil"]);
}

#[test]
fn traversals_may_nest_and_start_again() {
    let code = "local t, n = {a = 1, b = 2, c = 3}, 0
        for _, x in pairs(t) do for _, y in pairs(t) do n = n + x * y end end
        for k in pairs(t) do if k == 'b' then break end end
        t.bb = 4
        for _, x in pairs(t) do n = n + x end
        print(n, next(t, 'b'))";
    assert_eq!(run_script(code).values(), ["46\tbb\t4"]);
}

#[test]
fn addresses_and_layouts_do_not_show() {
    let code = "local t = {} print(t, ('%p'):format(t), function() end, coroutine.running(), print, ipairs(t) and math.sin)
        local holes = {1, nil, 3, 4} local built = {} built[4], built[3], built[1] = 4, 3, 1
        print(#holes, #built)";
    let [addresses, lengths] = run_script(code).values().try_into().unwrap();
    assert!(
        addresses.starts_with("table: 0x1002\t0x1002\tfunction: 0x1003\tthread: 0x1000\tfunction: 0x"),
        "{addresses}"
    );
    assert_eq!(lengths, "1\t1");
}

#[test]
fn a_sort_with_ties_and_a_bad_pivot_is_the_same_everywhere() {
    let code = "local t = {} for i = 1, 5000 do t[i] = {key = math.min(i, 5000 - i) // 7, id = i} end
        table.sort(t, function(a, b) return a.key < b.key end)
        local ids = {} for i, item in ipairs(t) do ids[i] = item.id end record('ids', ids)";
    assert_eq!(run_script(code).values().len(), 1);
}

#[test]
fn the_collector_does_not_show() {
    let code = "local weak, finalised = setmetatable({ {} }, { __mode = 'v' }), false
        setmetatable({}, { __gc = function() finalised = true end })
        for i = 1, 300000 do local _ = {} end
        print(weak[1] ~= nil, finalised)";
    assert_eq!(run_script(code).values(), ["true\tfalse"]);
}

#[test]
fn nothing_outside_can_be_reached() {
    let names =
        "io, os, debug, package, load, loadfile, dofile, collectgarbage, warn, string.dump, ('').dump";
    assert_eq!(run_script(&format!("record('found', {{{names}}})")).values(), ["[]"]);
}

#[test]
fn actors_share_no_state() {
    let model = r#"[actors.a]
        count = 2
        code = '''
          delay(index)
          print(mine, math.mine, rand.mine, ("").mine, getmetatable(""), getmetatable(_G), math.pi > 3)
          mine, math.mine, rand.mine, string.mine, math.pi = 1, 1, 1, string.upper, 0
          assert(("x"):mine() == "X")
        '''"#;
    assert_eq!(run(model).values(), ["nil\tnil\tnil\tnil\tfalse\tnil\ttrue"; 2]);
}

/// Among this many inputs are some for which a system libm gives other last digits.
#[test]
fn maths_comes_from_the_portable_libm() {
    let code = "local xs = {} for i = 1, 2000 do local x = i / 7 xs[i] = {math.sin(x), math.exp(x), math.log(x), x ^ 0.3} end record('xs', xs)";
    let rows = (1..=2000)
        .map(|i| f64::from(i) / 7.0)
        .map(|x| tryst::Value::list([libm::sin(x), libm::exp(x), libm::log(x), libm::pow(x, 0.3)]));
    assert_eq!(run_script(code).transcript.records[0].3, tryst::Value::list(rows));
}

#[test]
fn the_iterators_of_the_library_have_an_order_too() {
    let code =
        "local t = { [{}] = 'd', [ipairs{}] = 'c', [utf8.codes('', true)] = 'a', [utf8.codes('')] = 'b' }
        for _, letter in pairs(t) do print(letter) end";
    assert_eq!(run_script(code).values(), ["a", "b", "c", "d"]);
}

#[test]
fn objects_are_numbered_by_their_own_actor_alone() {
    let code = "print({}, math.pi // 1, {}) for _ in pairs{ a = 1, b = 2 } do end print({})
        function finish() print((coroutine.running()), {}) end";
    assert_eq!(
        run_script(code).values(),
        ["table: 0x1002\t3.0\ttable: 0x1004", "table: 0x1007", "thread: 0x100a\ttable: 0x100c"]
    );
}

#[test]
fn whether_a_call_had_to_wait_does_not_show_in_how_deeply_calls_nest() {
    for nest in [
        "select(2, pcall(dive, depth + 1))",
        "select(2, xpcall(dive, print, depth + 1))",
        "select(2, try(dive, depth + 1))",
        "setmetatable({}, { __index = function() return dive(depth + 1) end }).x",
        "(function() for found in dive, depth + 1 do return found end end)()",
    ] {
        let dive = format!(
            "local function dive(depth) if depth == 900 then return depth end send('out') return {nest} end"
        );
        assert_eq!(
            run_sender(&format!("{dive} print(dive(0), coroutine.wrap(dive)(0))")),
            ["900\t900"],
            "{nest}"
        );
    }
}

#[test]
fn nesting_without_end_stops_at_one_depth() {
    let code = "local depth = 0
        local function dive() depth = depth + 1 send('out') pcall(pcall, coroutine.wrap(dive)) end
        dive() print(depth)";
    assert_eq!(run_sender(code), ["197"]);
    let uncaught =
        run_script("local t = setmetatable({}, { __index = function(t, k) return t[k] end }) print(t.x)");
    assert_has(uncaught.error(), "model.toml:2: stack overflow");
}

#[test]
fn a_caught_overflow_of_the_stack_comes_at_one_depth() {
    for (dive, catch) in [
        ("return 1 + dive()", "pcall(dive)"),
        ("local a, b, c = {}, 2, 3 return dive(a, b, c) .. 'x'", "coroutine.resume(coroutine.create(dive))"),
        ("return 1 + dive()", "xpcall(dive, function() for _ = 1, 1e5 do local _ = {} end pcall(dive) end)"),
    ] {
        let code = format!(
            "local depth = 0 local function dive() depth = depth + 1 {dive} end for _ = 1, 2 do {catch} print(depth) end"
        );
        let depths: Vec<u32> =
            run_script(&code).values().iter().map(|depth| depth.parse().unwrap()).collect();
        assert!(depths[0] > 100_000 && depths[1] == 2 * depths[0], "{depths:?}");
    }
}

#[test]
fn a_large_table_is_traversed_in_order_whatever_was_done_to_it() {
    let code = "local set, objects, worst = {}, {}, 0
        for i = 1, 20 do objects[i] = {} end
        local function key(i) return ({ i, -i, i + 0.5, ('k%03d'):format(i), objects[i % 20 + 1] })[i % 5 + 1] end
        local function rank(k)
          if type(k) == 'string' then return 3e3 + tonumber(k:sub(2)) end
          for i, object in ipairs(objects) do if k == object then return 4e3 + i end end
          return math.type(k) == 'float' and 2e3 + k or k < 0 and 1.9e3 + k or k
        end
        local present = {}
        for _ = 1, 400 do
          local k = rand.integer(0, 2) == 0 and next(set) or key(rand.integer(1, 150))
          set[k] = not set[k] or nil
          present[rank(k)] = set[k]
          local seen, last = 0, -1
          for k in pairs(set) do assert(rank(k) > last and present[rank(k)]) seen, last = seen + 1, rank(k) end
          for r in pairs(present) do seen = seen - 1 end
          worst = math.max(worst, math.abs(seen))
        end
        print(worst)";
    assert_eq!(run_script(code).values(), ["0"]);
}

#[test]
fn a_callback_cannot_measure_the_c_stack() {
    let ran =
        run_script("local function dive() pcall(dive) end pcall(string.gsub, 'x', '.', dive) print('on')");
    assert_has(ran.error(), "`a` failed at time 0: model.toml:2: calls nest too deeply");
    assert_eq!(ran.transcript.records, []);
}

#[test]
fn a_wait_passes_unseen_through_pcall_and_coroutines() {
    let code = "local counter = coroutine.wrap(function()
          for i = 1, 600 do
            local guard <close> = setmetatable({}, { __close = function() send('out', i) end })
            coroutine.yield(select('#', pcall(send, 'out', i)))
          end
        end)
        local total = 0 for _ = 1, 600 do total = total + counter() end
        print(total, pcall(function() send('out') error('after', 0) end))
        print(pcall(table.sort, {1, 2}, function() send('out') end))";
    let [passed, refused] = run_sender(code).try_into().unwrap();
    assert_eq!(passed, "600\tfalse\tafter");
    assert_has(&refused, "`send` cannot wait inside a function that Lua's library calls");
}

#[test]
fn only_the_kernel_ends_a_wait() {
    let code =
        "local main, inner = coroutine.running(), coroutine.create(function() delay(2) return now() end)
        spawn(function()
          delay(1)
          for _, thread in ipairs{ main, inner } do
            print(coroutine.status(thread), (coroutine.resume(thread)), (pcall(coroutine.close, thread)))
          end
        end)
        print(coroutine.resume(inner))";
    assert_eq!(run_script(code).values(), ["normal\tfalse\tfalse", "normal\tfalse\tfalse", "true\t2.0"]);
}

#[test]
fn the_deepest_value_arrives_whole_on_a_new_stack() {
    let actors = r#"actors.a.code = 'local t = {} for i = 1, 63 do t = { depth = i, inner = t } end send("out", t)'
        actors.b.code = 'local t, sum = recv("in"), 0 while t.inner do t, sum = t.inner, sum + t.depth end print(sum)'"#;
    assert_eq!(run(&(actors.to_owned() + &wires("a.out b.in"))).values(), ["2016"]);
}

#[test]
fn a_table_that_is_sent_is_copied_for_each_receiver() {
    let actors = r#"params.shared = { list = [1] }
        actors.a.code = """
          local sent = setmetatable({ inner = { 1 } }, { __index = { hidden = 1 } })
          sent.again = sent.inner
          send("out", sent) record("sent", sent.inner)
          sent.inner[1], params.shared.list[1] = "a", "a"
          """
        actors.b = { count = 3, code = """
          delay(index)
          local got = recv("in")
          print(got.inner[1], got.hidden, getmetatable(got), got.again == got.inner, params.shared.list[1])
          got.inner[1], params.shared.list[1] = "b", "b"
          """ }"#;
    let mut values = run(
        &(actors.to_owned() + &wires("a.out b[0].in, a.out b[1].in capacity=1, a.out b[2].in latency=1"))
    )
    .values();
    values.dedup();
    assert_eq!(values, ["[1]", "1\tnil\tnil\tfalse\t1"]);
}

#[test]
fn no_table_that_a_script_can_reach_is_another_actors() {
    let code = r#"local seen, marks = {}, 0
        local function mark(t)
          if type(t) ~= "table" or seen[t] then return end
          seen[t], marks = true, marks + (rawget(t, "mark") or 0)
          for key, value in next, t do mark(key) mark(value) end
          mark(getmetatable(t))
          rawset(t, "mark", 1)
        end
        delay(index)
        mark{ _G, ..., math, string, table, utf8, coroutine, rand, rand.stream("s"), params, getmetatable(""), getmetatable(print),
              signal(), spawn(now), resource("r"):acquire(), store("s"), container("c"), select(2, pcall(error, {})) }
        print(marks, seen[math], seen[params.list], (pcall(setmetatable, _G, {})), (pcall(setmetatable, signal(), {})))"#;
    let model = format!("params.list = [1]\nactors.a = {{ count = 3, code = '''{code} ''' }}");
    assert_eq!(run(&model).values(), ["0\ttrue\ttrue\ttrue\tfalse"; 3]);
}

#[test]
fn closing_a_coroutine_works_as_in_plain_lua() {
    let code = "local function holding(handler)
          local thread = coroutine.create(function()
            local _ <close> = setmetatable({}, { __close = handler }) coroutine.yield()
          end)
          coroutine.resume(thread) return thread
        end
        print(coroutine.close(holding(function() print('closed') end)))
        print(coroutine.close(holding(function() error('late', 0) end)))
        print(pcall(coroutine.close, (coroutine.running())))
        print((pcall(coroutine.close, 1)), (coroutine.close(holding(function() delay(1) end))))";
    let [closed, passed, failed, running, refused] = run_script(code).values().try_into().unwrap();
    assert_eq!([closed, passed, failed, refused], ["closed", "true", "false\tlate", "false\tfalse"]);
    assert_has(&running, "cannot close a running coroutine");
}
