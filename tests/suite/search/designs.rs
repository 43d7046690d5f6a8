//! `[design]` and `[files]`, and the models that a search writes with them.

use super::{front, search};
use crate::support::{Desk, assert_has, project, run};

#[test]
fn a_design_gives_what_the_same_mapping_and_parameters_give() {
    let model = |mapping: &str, urgent: &str, capacity: u8, design: &str| {
        format!(
            "model = {{ stop_time = 50, mapping = [{mapping}] }}
            channels = [{{ from = 'a.out', to = 'slow.in', capacity = {capacity} }}]
            [actors]
            core = {{ kind = 'processor', count = 2 }}
            a = {{ kind = 'periodic', params = {{ period = 5, cost = 1, priority = 2, record = true }} }}
            b = {{ kind = 'task', params = {{ period = 7, cost = 3, record = true, {urgent} }} }}
            slow.code = 'while true do recv(\"in\") propose(\"work\") delay(6) print(\"done\") end'
            {design}"
        )
    };
    let by_hand = run(&model(
        "'a core[1]', 'b core[1]', 'slow.work core[1] time=2'",
        "priority = 3, offset = 4",
        2,
        "",
    ));
    let design = "[design]\nplace = { a = 'core[1]', b = 'core[1]', 'slow.work' = 'core[1]' }
        priorities.b = 3\noffsets.b = 4\ncapacities = { 'a.out' = 2 }";
    let other = "'a core[0]', 'core[0] b priority=0', 'b core[1] priority=0', 'slow.work core[0] time=2'";
    assert_eq!(run(&model(other, "priority = 1", 0, design)).lines(), by_hand.lines());
    assert_ne!(run(&model(other, "priority = 1", 0, "")).lines(), by_hand.lines());
}

#[test]
fn the_bus_carries_the_sends_that_a_hand_written_mapping_gives_it() {
    let desk = Desk::new();
    let video = project("configs/video/model.toml");
    let first = "app.demosaic,app.denoise,app.balance,app.edges";
    let rest = "app.detect,app.track,app.scale,app.overlay,app.encode,app.pack";
    search(
        &desk,
        &format!(
            "{} --vary platform=little --only-on {first}=chip.core[0] --only-on {rest}=chip.core[1] --minimise latency",
            video.display()
        ),
    );
    let found = desk.tryst("run search/front/1.toml --json --seed 1 --nodes 3").summary();
    let by_hand = desk
        .tryst(&format!("run {} --json --set platform=little --set mapping=stages", video.display()))
        .summary();
    assert_eq!(found["stats"], by_hand["stats"]);
}

#[test]
fn a_design_needs_none_of_the_models_files_and_gives_the_reported_figures() {
    let model = r#"
        model = { costs = "../data/costs.csv", mapping = ["work cpu[0]"] }
        params = { gap = "2ms", script = "plain", extra = { csv = "../data/extra.csv" }, note = "==x" }
        actors.cpu = { kind = "processor", count = 2, params.power = "=1 + index" }
        actors.work = { count = 3, resumable = true, script = "=script .. '.lua'" }
    "#;
    let script = |factor| {
        format!(
            "function fire() delay({factor} * require('lib').gap() * params.extra[1].n) return false end function postfire() return false end"
        )
    };
    let desk = Desk::new();
    ["model", "data"].iter().for_each(|folder| std::fs::create_dir(desk.path(folder)).unwrap());
    let desk = desk
        .with("model/m.toml", model)
        .with("model/plain.lua", script(2))
        .with("model/quick.lua", script(1));
    let desk = desk.with(
        "model/lib.lua",
        "return { gap = function() return params.gap end } -- \u{27}\u{27}' \u{22}\u{22}\" \\\r\n",
    );
    let desk = desk
        .with("data/costs.csv", "\u{feff}task;time\r\nwork;1,5\r\n")
        .with("data/extra.csv", "n\n1\n")
        .with("data/more.csv", "n\n3\n");
    let flags = "--place work=cpu --vary script=plain,quick --vary gap=1ms..3ms:1ms --set extra=../data/more.csv --set note=5s";
    let summary = search(&desk, &format!("model/m.toml {flags} --minimise time --minimise energy.sum"));
    ["model", "data"].iter().for_each(|folder| std::fs::remove_dir_all(desk.path(folder)).unwrap());
    assert_eq!(front(&summary).len(), 2);
    for (figures, number) in front(&summary).into_iter().zip(1..) {
        for nodes in ["", "--nodes 2 --placement round-robin"] {
            let own = desk.tryst(&format!("run search/front/{number}.toml --json {nodes}")).summary();
            let own = [&own["time"], &own["stats"]["energy"]["sum"]].map(|figure| figure.as_f64().unwrap());
            assert!(
                own.iter().zip(&figures).all(|(own, reported)| (own - reported).abs() < 1e-9),
                "{own:?} {figures:?}"
            );
        }
    }
    // A design can be searched from, but not replaced by its own search.
    let again = "search search/front/1.toml --place work[0]=cpu --minimise time";
    assert_has(&desk.tryst(again).stderr, "is an input of this command");
    desk.succeed(&format!("{again} --out other"));
}

#[test]
fn users_text_stays_text() {
    let model = "model.name = '<script>x'\nparams.label = 'a'\nsearch.vary.label = ['+1+cmd()', '<b>\"']
        actors.a.code = 'observe(\"n\", #params.label)'";
    let desk = Desk::new().with("m.toml", model);
    search(&desk, "m.toml --minimise n --maximise n.max");
    assert_has(&desk.read("search/front.csv"), "\"'+1+cmd()\"");
    let page = desk.read("search/search.html");
    assert!(page.contains("label=&lt;b&gt;&quot;") && !page.contains("<script>x"));
}
