//! Submitting runs, and getting them back.

use std::fs;
use std::path::Path;

use crate::desk::{assert_has, project, until};
use crate::rig::{Cluster, LONG};

const ENDLESS: &str = "m.toml --set n=1000000000";

#[test]
fn members_may_start_in_any_order_and_a_run_says_what_it_waits_for() {
    let mut cluster = Cluster::plan("");
    cluster.spawn("n1", &mut cluster.member("n1", &[]));
    cluster.await_log("n1", "cannot use etcd");
    cluster.start_etcd("http", "");
    cluster.await_state("n1", &["unreachable"]);
    cluster
        .spawn("client", &mut cluster.command("run m.toml --cluster c.toml --nodes 2 --json --out out", &[]));
    cluster.await_log("client", "run 1 waits for a coordinator");
    cluster.join("c1", &[]);
    cluster.await_log("client", "run 1 waits for 2 nodes, with 1 ready");
    assert_eq!(cluster.tryst("run m.toml --cluster c.toml").status, Some(0), "a smaller run is not held up");
    cluster.join("n2", &[]);
    let ran = cluster.wait("client");
    cluster.assert_same_as_alone(&ran, "m.toml");
}

#[test]
fn every_sort_of_model_gives_what_it_gives_in_one_process() {
    let cluster = Cluster::start("", "c1 n1 n2 n3");
    let odd = r#"print("é\n\255", 1) record("a", nil) record("b", 1/0) record("c", "\255") record("d", {0.1, x = {}, [5] = 2^63})"#;
    fs::write(cluster.desk.path("odd.toml"), format!("[actors.a]\ncode = '''{odd} '''")).unwrap();
    fs::write(cluster.desk.path("fails.toml"), "[actors.a]\ncode = 'print(1) delay(1) error(\"no\")'")
        .unwrap();
    std::os::unix::fs::symlink(project("configs"), cluster.desk.path("configs")).unwrap();
    for model in [
        "odd.toml",
        "fails.toml",
        "configs/philosophers.toml --fail-on-deadlock --seed 18446744073709551615",
        "configs/sieve.toml --set limit=300",
        "configs/thermostat.toml",
        "configs/video/model.toml --set platform=little",
        "configs/scheduling/can.toml",
        "configs/token-ring.toml",
        "configs/realtime/inversion.toml",
        "configs/realtime/cruise.amxmi --set ticks=random",
        "configs/realtime/powertrain.dbc --set bitrate=250000",
        "configs/realtime/scaler.xml --platform configs/realtime/parts/board.toml",
        "configs/ptolemy/samples.xml --set count=5 --bind Scale=configs/ptolemy/total.lua",
    ] {
        let (model, on_cluster) =
            (format!("{model} --trace"), "--cluster c.toml --nodes 3 --placement round-robin");
        cluster.assert_same_as_alone(
            &cluster.tryst(&format!("run {model} {on_cluster} --json --out out")),
            &model,
        );
        assert_eq!(
            cluster.tryst(&format!("run {model} {on_cluster}")).stdout,
            cluster.tryst(&format!("run {model}")).stdout
        );
    }
}

#[test]
fn a_node_runs_islands_on_its_spare_slots() {
    let mut cluster = Cluster::start("", "c1");
    for node in ["n1", "n2"] {
        cluster.join(node, &[("NODE_SLOTS", "2")]);
    }
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    let phold = format!(
        "{} --set n=40 --set duration=3 --set work=100000",
        project("configs/bench/phold.toml").display()
    );
    for nodes in [1, 2] {
        // On a busy machine a run may move to one thread.
        until("a run that stays on its threads", || {
            let ran =
                cluster.tryst(&format!("run {phold} --cluster c.toml --nodes {nodes} --json --out out"));
            cluster.assert_same_as_alone(&ran, &phold);
            (ran.summary()["run"]["threads"].as_u64() == has_cores.then_some(2)).then_some(())
        });
    }
}

#[test]
fn sweeps_reports_and_schedules_work_as_they_do_in_one_process() {
    let cluster = Cluster::start("", "c1 n1 n2");
    std::os::unix::fs::symlink(project("configs"), cluster.desk.path("configs")).unwrap();
    let [own, expected] = ["--cluster c.toml", ""].map(|flags| {
        let folder = format!("sweep{}", flags.len());
        let ran = cluster.tryst(&format!("sweep m.toml --vary n=20,30 --seeds 2 --out {folder} {flags}"));
        assert_eq!(ran.status, Some(0), "{ran:?}");
        fs::read_to_string(cluster.desk.path(&folder).join("table.csv")).unwrap()
    });
    assert_eq!(own, expected);
    let found = cluster.tryst("explore configs/philosophers-untimed.toml").stdout;
    let model = found.split_once("To replay it: tryst run ").unwrap().1.trim();
    let ran = cluster.tryst(&format!("run {model} --cluster c.toml --nodes 2 --report --json --out out"));
    cluster.assert_same_as_alone(&ran, &format!("{model} --report"));
    assert_has(&fs::read_to_string(cluster.desk.path("out/report.html")).unwrap(), "Deadlock");
}

#[test]
fn results_gives_the_folder_that_run_gives() {
    let cluster = Cluster::start("", "c1 n1 n2");
    std::os::unix::fs::symlink(project("configs"), cluster.desk.path("configs")).unwrap();
    let succeed = |line: String| assert_eq!(cluster.tryst(&line).status, Some(0), "{line}");
    let models =
        [("m.toml", ""), ("configs/philosophers.toml", "--report"), ("m.toml --trace-from 3", "--report")];
    for (id, (model, report)) in (1..).step_by(2).zip(models) {
        succeed(format!("run {model} {report} --cluster c.toml --nodes 2 --out followed"));
        succeed(format!("results {id} {report} --out fetched"));
        assert!(cluster.desk.contents("fetched") == cluster.desk.contents("followed"), "{model}");

        // This run is submitted without a folder.
        succeed(format!("run {model} {} --cluster c.toml", report.replace("report", "trace")));
        succeed(format!("results {} {report} --out fetched", id + 1));
        succeed(format!("run {model} {report} --out alone"));
        let [own, expected] = ["fetched", "alone"].map(|folder| {
            let mut files = cluster.desk.contents(folder);
            // Only these two tell where the run was made, and how long it took.
            files.entry("report.html".to_owned()).and_modify(String::clear);
            let summary = files.get_mut("summary.json").unwrap();
            summary.truncate(summary.rfind("\"run\": {").unwrap());
            files
        });
        assert!(own.contains_key("graph.json") && own == expected, "{model}: {:?}", own.keys());
        assert_eq!(own.contains_key("report.html"), !report.is_empty());
    }
    succeed("results 3 --report".to_owned());
    assert_has(&cluster.desk.read("out/report.html"), "Deadlock");
}

#[test]
fn a_model_a_value_and_a_record_may_each_take_several_pieces() {
    let cluster = Cluster::start("", "c1 n1 n2");
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..6_000_000).map(|_| random.alphanumeric()).collect();
    fs::write(cluster.desk.path("big.lua"), format!("send('out', '{text}')")).unwrap();
    let model = "[actors.a]\nscript = 'big.lua'\n[actors.b]\ncode = 'record(\"got\", recv(\"in\"))'\n\
                 [[channels]]\nfrom = 'a.out'\nto = 'b.in'";
    fs::write(cluster.desk.path("big.toml"), model).unwrap();
    let ran =
        cluster.tryst("run big.toml --cluster c.toml --nodes 2 --placement round-robin --json --out out");
    cluster.assert_same_as_alone(&ran, "big.toml");
}

#[test]
fn a_run_outlives_its_client_its_files_and_the_whole_cluster() {
    let mut cluster = Cluster::start("", "c1 n1 n2");
    cluster.begin(2);
    cluster.signal("client", libc::SIGINT);
    assert_has(&cluster.wait("client").stderr, "run 1 goes on");
    fs::rename(cluster.desk.path("m.toml"), cluster.desk.path("kept.toml")).unwrap();
    for name in ["c1", "n1", "n2", "etcd"] {
        cluster.signal(name, libc::SIGKILL);
        cluster.wait(name);
    }
    cluster.start_etcd("http", "");
    ["c2", "n3"].iter().for_each(|name| cluster.join(name, &[]));
    let ran = cluster.tryst("results 1 --json --out out");
    fs::rename(cluster.desk.path("kept.toml"), cluster.desk.path("m.toml")).unwrap();
    cluster.assert_same_as_alone(&ran, &format!("m.toml --set n={LONG} --trace"));
}

#[test]
fn runs_share_a_node_queue_in_order_and_can_be_cancelled() {
    let mut cluster = Cluster::start("", "c1");
    cluster.join("n1", &[("NODE_SLOTS", "2")]);
    assert_eq!(
        [ENDLESS, ENDLESS, ENDLESS, ENDLESS, "m.toml"].map(|line| cluster.detach(line)),
        [1, 2, 3, 4, 5]
    );
    until("progress", || (cluster.await_run(1, "running")["time"] != 0.0).then_some(()));
    cluster.await_run(2, "running");
    assert_eq!(cluster.await_run(5, "queued")["note"], "waits for its turn");
    for id in [3, 1] {
        assert_eq!(cluster.tryst(&format!("cancel {id}")).stdout, format!("run {id} is cancelled\n"));
    }
    cluster.await_run(4, "running");
    cluster.await_run(5, "queued");
    cluster.tryst("cancel 2");
    cluster.await_run(5, "done");
    assert_has(&cluster.tryst("cancel 5").stdout, "had already ended");
    let ran = cluster.tryst("results 1 --json --out out");
    assert_eq!((ran.status, ran.summary()["end"].as_str()), (Some(130), Some("interrupted")));
    assert_has(&cluster.desk.read("out/records.jsonl"), "got");
    assert_eq!(
        ["results 3", "results 9", "cancel 9"].map(|line| cluster.tryst(line).status),
        [130, 2, 2].map(Some)
    );
}

#[test]
fn old_runs_are_pruned_and_large_ones_ended() {
    let cluster = Cluster::start("keep_runs = 2\nlargest_run = 1", "c1 n1");
    let flood = "[actors.a]\ncode = 'while true do record(\"r\", rand.uniform(0, 1)) end'";
    fs::write(cluster.desk.path("flood.toml"), flood).unwrap();
    let ran = cluster.tryst("run flood.toml --cluster c.toml --out out");
    assert_eq!(ran.status, Some(1));
    assert_has(&ran.stderr, "raise `largest_run`");
    (0..2).for_each(|_| assert_eq!(cluster.tryst("run m.toml --cluster c.toml").status, Some(0)));
    until("pruning", || (cluster.runs().len() == 2).then_some(()));
    assert_has(&cluster.tryst("results 1 --json").stderr, "pruned");
    until("its files to go", || cluster.stored(1, "").is_empty().then_some(()));
}

fn restore(cluster: &Cluster, root: &Path, folder: &Path) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => restore(cluster, root, &path),
            false => {
                cluster.put(path.strip_prefix(root).unwrap().to_str().unwrap(), fs::read(&path).unwrap())
            }
        }
    }
}

/// `format-1` has a file for each key that version 0.1.0 left in etcd: one run done, and one queued.
#[test]
fn runs_stored_in_format_1_still_open() {
    let (mut cluster, stored) = (Cluster::start("", ""), project("tests/cluster/format-1"));
    restore(&cluster, &stored, &stored);
    cluster.put("live/runs/3", r#"{"format": 99, "state": "queued"}"#);
    let files = ["records.jsonl", "events.jsonl"];
    let stored_summary = cluster.tryst("results 1 --json --out out").result();
    let stored_files = cluster.desk.contents("out");
    let mut summary = cluster.tryst("run m.toml --set n=3 --trace --json --out alone").result();
    // The version that stored it did not write these keys.
    summary.as_object_mut().unwrap().remove("window");
    for wait in summary["blocked"].as_array_mut().unwrap() {
        wait.as_object_mut()
            .unwrap()
            .retain(|key, _| !["on_finished", "since", "stuck", "in_circle"].contains(&&**key));
    }
    assert_eq!(stored_summary, summary);
    for file in files {
        assert_eq!(cluster.desk.read(&format!("out/{file}")), cluster.desk.read(&format!("alone/{file}")));
    }
    ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[]));
    cluster.assert_same_in(&files, &cluster.tryst("results 2 --json --out out"), "m.toml --set n=4 --trace");
    until("etcd to be rid of their data", || cluster.keys("data/").is_empty().then_some(()));
    assert_eq!(cluster.get("live/runs/1")["format"], 2);
    assert_eq!(cluster.tryst("results 1 --json --out moved").result(), stored_summary);
    assert!(cluster.desk.contents("moved") == stored_files);
    assert_has(&cluster.tryst("results 3").stderr, "a later version of tryst stored run 3");
}

/// `format-2` has what version 0.1.0 left in etcd and in the storage: a run and a sweep that are done, and a run that is
/// queued.
#[test]
fn runs_stored_in_format_2_still_open() {
    let (mut cluster, stored) = (Cluster::start("", ""), project("tests/cluster/format-2"));
    let storage = cluster.desk.path("home/tryst/storage");
    fs::create_dir_all(storage.parent().unwrap()).unwrap();
    assert!(
        cluster.program("cp", "-R").arg(stored.join("storage")).arg(&storage).status().unwrap().success()
    );
    restore(&cluster, &stored.join("etcd"), &stored.join("etcd"));
    cluster.put("live/storage-place", storage.to_str().unwrap());

    cluster.assert_same_as_alone(&cluster.tryst("results 1 --json --out out"), "m.toml --set n=3 --trace");
    for line in ["results 2 --out stored", "sweep m.toml --vary n=2,3 --seeds 2 --out new"] {
        let ran = cluster.tryst(line);
        assert_eq!(ran.status, Some(0), "{ran:?}");
    }
    assert_eq!(cluster.desk.read("stored/table.csv"), cluster.desk.read("new/table.csv"));
    ["c1", "n1"].iter().for_each(|name| cluster.join(name, &[]));
    cluster.assert_same_as_alone(&cluster.tryst("results 3 --json --out out"), "m.toml --set n=4 --trace");
}

/// The script itself may not be run, so a node can only have run the copy that came with the model.
#[test]
fn a_program_travels_to_the_nodes_and_runs_only_where_it_is_trusted() {
    let script = "#!/bin/sh\nread -r _; read -r _; printf 'record answer 42\\nexit\\n' >&0";
    for is_trusted in [true, false] {
        let mut cluster = Cluster::start("trust = true", "c1");
        cluster.join("n1", &[("CLUSTER_TRUST", &is_trusted.to_string())]);
        let files =
            [("it", script), ("it.toml", "actors.it = { kind = 'program', params.command = './it' }")];
        files.iter().for_each(|(name, text)| fs::write(cluster.desk.path(name), text).unwrap());
        let ran = cluster.tryst("run it.toml --cluster c.toml --trust");
        assert_eq!(ran.stdout.contains("[0] it: answer = 42"), is_trusted, "{ran:?}");
        assert_eq!(ran.stderr.contains("`it` runs outside code"), !is_trusted, "{ran:?}");
    }
}

#[test]
fn the_script_starts_and_stops_a_local_cluster() {
    let cluster = Cluster::plan("");
    let script = |word| {
        let mut command = cluster.program(project("scripts/cluster.sh").to_str().unwrap(), word);
        command
            .env("TRYST", env!("CARGO_BIN_EXE_tryst"))
            .env("XDG_STATE_HOME", cluster.desk.path("home"))
            .env("TRYST_STATE", cluster.desk.path("state"))
            .output()
            .unwrap()
    };
    fs::copy(project("configs/cluster/local.toml"), cluster.desk.path("c.toml")).unwrap();
    let up = script("up");
    let ran =
        up.status.success().then(|| cluster.tryst("run m.toml --cluster c.toml --nodes 3 --json --out out"));
    let down = script("down");
    assert!(up.status.success() && down.status.success(), "{up:?} {down:?}");
    cluster.assert_same_as_alone(&ran.unwrap(), "m.toml");
    for port in [7379, 7390, 7401, 7402, 7411, 7412, 7413] {
        assert!(std::net::TcpStream::connect(("127.0.0.1", port)).is_err(), "{port} is still open");
    }
}

#[test]
fn a_standstill_is_warned_of_with_the_busy_actor() {
    let mut cluster = Cluster::start("", "c1 n1");
    fs::write(cluster.desk.path("spins.toml"), "actors.a.code = 'delay(2) while true do end'").unwrap();
    cluster.spawn("client", &mut cluster.command("run spins.toml --cluster c.toml", &[]));
    let warning = "model time has stood at 2 for 10 s, busy with `a`;";
    cluster.await_log("client", warning);
    assert_has(&cluster.tryst("runs --config c.toml").stdout, warning);
    assert_eq!(cluster.tryst("cancel 1 --config c.toml").status, Some(0));
    assert_eq!(cluster.wait("client").status, Some(130));
}
