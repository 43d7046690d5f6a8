//! Scripts behave as in stock Lua 5.4, and the traps that it would leave open are closed.

use std::fs::read_to_string;

use crate::support::{Desk, assert_has, everywhere, project, run, run_script, wires};

/// Beside each script in `tests/lua` is what stock Lua prints, which CI checks.
#[test]
fn scripts_print_what_stock_lua_prints() {
    let read = |name: String| read_to_string(project(&format!("tests/lua/{name}"))).unwrap();
    for script in ["globals", "tables", "control", "values"] {
        let desk = Desk::new()
            .with("m.toml", format!("actors.a = {{ count = 2, script = '{script}.lua' }}"))
            .with(&format!("{script}.lua"), read(format!("{script}.lua")))
            .with("helper.lua", read("helper.lua".into()));
        let mut printed = everywhere(&desk.loader("m.toml").load().unwrap()).values();
        printed = printed.into_iter().step_by(2).collect();
        assert_eq!(printed, read(format!("{script}.txt")).lines().collect::<Vec<_>>(), "{script}");
    }
}

#[test]
fn a_global_of_tryst_that_is_set_to_nil_stays_nil() {
    let code = "name = 1 name = nil index = nil local _ = params params = nil delay = nil
        print(name, index, params, delay, _G.name, _G.delay, _G.now == now)";
    assert_eq!(run_script(code).values(), ["nil\tnil\tnil\tnil\tnil\tnil\ttrue"]);
}

#[test]
fn a_guard_that_is_nil_closes_its_branch() {
    let code = "local desk, done, built = resource('desk'), signal(), { recv = 'in' }
        done:set()
        built.when = unset
        for _, branch in ipairs{ { recv = 'in', when = unset }, built, { event = 'e', when = unset },
                                 { acquire = desk, when = unset }, { wait = done, when = unset } } do
          print(choose{ branch, timeout = 1 })
        end
        print(choose{ { recv = 'in', when = unset }, { recv = 'in' } })";
    let actors = format!("actors.a.code = '''{code}'''\nactors.b.code = 'send(\"out\", 7)'");
    let printed = run(&(actors + &wires("b.out a.in"))).values();
    assert!(printed[..5].iter().all(|line| line.is_empty() || line == "nil"), "{printed:?}");
    assert_eq!(printed[5], "2\t7\t0");
}

fn with_params(params: &str, code: &str) -> crate::network::Run {
    run(&format!("params = {{ {params} }}\nactors.a.code = '''{code} '''"))
}

#[test]
fn a_misspelt_parameter_fails_however_it_is_read() {
    let large = format!("rate = 2, list = {:?}", [1; 500]);
    for read in ["local p = params print(p.rates)", "(function(all) print(all['Rate']) end)(_G.params)"] {
        for params in ["rate = 2", &large] {
            assert_has(with_params(params, read).error(), "did you mean `rate`?");
        }
    }
    let defaults = "print(params.speed or 1, params.rate2, rawget(params, 'rates')) params.rate = nil print(params.rate)";
    assert_eq!(with_params("rate = 2", defaults).values(), ["1\tnil\tnil", "nil"]);
}

#[test]
fn check_follows_another_name_for_the_parameters() {
    let desk = Desk::new()
        .with("m.toml", "params.period = 1\nactors.a.code = 'local p = params; delay(p.perid) -- period'");
    let ran = desk.tryst("check m.toml");
    assert_has(&(ran.stdout + &ran.stderr), "has no parameter `perid`; did you mean `period`?");
}

/// Large parameters are copied only as they are read.
#[test]
fn a_large_parameter_is_a_table_like_any_other() {
    let rows: Vec<_> = (1..=300).map(|row| format!("{{ id = {row}, sizes = [{row}, 2] }}")).collect();
    let params = format!("rows = [{}]", rows.join(", "));
    for (code, printed) in [
        (
            "print(#rows, rows[300].id, rows[301], rows[7] == rows[7], getmetatable(rows))",
            "300\t300\tnil\ttrue\tnil",
        ),
        (
            "rows[2].id = 0 local sum = 0 for _, row in pairs(rows) do sum = sum + row.id end print(sum)",
            "45148",
        ),
        ("local sum = 0 for _, row in ipairs(rows) do sum = sum + row.sizes[1] end print(sum)", "45150"),
        ("rows[300] = nil print(#rows, rows[300], rawlen(rows), rawget(rows, 5).id)", "299\tnil\t299\t5"),
        (
            "table.sort(rows, function(a, b) return a.id > b.id end) print(table.remove(rows).id, #rows)",
            "1\t299",
        ),
        ("print(setmetatable(rows, { __index = function() return 'x' end })[0], rows[1].id)", "x\t1"),
        (
            "print(setmetatable({}, { __index = params }).rows[3].id, (next(params)), rand.empirical(rows).sizes[2])",
            "3\trows\t2",
        ),
        ("local all = setmetatable({}, params) print(getmetatable(all).rows == rows)", "true"),
    ] {
        assert_eq!(
            with_params(&params, &format!("local rows = params.rows {code}")).values(),
            [printed],
            "{code}"
        );
    }
    let recorded = with_params(&params, "params.rows[1].id = 'one' record('all', params)").values();
    assert_has(&recorded[0], r#"{"rows":[{"id":"one","sizes":[1,2]},{"id":2,"#);
    assert_has(&recorded[0], r#"{"id":300,"sizes":[300,2]}]}"#);
}

#[test]
fn passing_on_all_that_recv_returns_is_explained() {
    let actors = "actors.a.code = 'send(\"out\", 1)'\nactors.b.code = 'send(\"out\", recv(\"in\"))'\nactors.c.kind = 'sink'";
    assert_has(
        run(&(actors.to_owned() + &wires("a.out b.in, b.out c.in"))).error(),
        "put parentheses round it",
    );
}

#[test]
fn an_occupation_that_fails_gives_its_slots_back() {
    let code = "local desk = resource('desk')
        print(pcall(desk.occupy, desk, {})) print(desk:count())
        local clerk = spawn(function() print(try(desk.occupy, desk, 5)) print(desk:count(), now()) end)
        delay(1) clerk:interrupt('lunch')";
    assert_eq!(
        run_script(code).values(),
        ["false\tmodel.toml:3: a delay must be a number, not a table", "0", "false\tlunch", "0\t1.0"]
    );
}

#[test]
fn the_test_of_a_filtered_get_may_wait_and_may_fail() {
    let code = "local shelf = store('shelf')
        for item = 1, 3 do shelf:put(item) end
        print(shelf:get{ where = function(item) delay(1) return item == 2 end }, now())
        print(pcall(shelf.get, shelf, { where = function() error('broken', 0) end }))
        print(shelf:get(), shelf:get(), shelf:get{ where = print, timeout = 1 }, now())";
    assert_eq!(run_script(code).values(), ["2\t2.0", "false\tbroken", "1\t3\tnil\t3.0"]);
}

#[test]
fn a_modal_model_takes_only_the_first_transition_whose_guard_holds() {
    let code = "local function say(word, result) return function() print(word) return result end end
        modal{ initial = 'a', states = { 'b', a = say('in a'), c = say('in c') }, transitions = {
          { from = 'a', to = 'b', guard = say('first', false), action = say('wrong') },
          { from = 'a', to = 'c', guard = say('second', true), action = say('to c') },
          { from = 'a', to = 'b', guard = say('third', true) } } }
        local firings = 0
        function postfire() firings = firings + 1 return firings < 2 end";
    assert_eq!(run_script(code).values(), ["in a", "first", "second", "to c", "in c"]);
}
