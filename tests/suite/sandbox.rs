//! A script cannot tell where it runs, or with whom. `run_script` compares placements, and the
//! values here pin what another run or machine must give.

use crate::support::{run, run_script};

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
    assert_eq!(run(model).values(), ["nil\tnil\tnil\tnil\tfalse\tfalse\ttrue"; 2]);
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
