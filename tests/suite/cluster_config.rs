//! The configs that are shipped, and mistakes in a config. A mistake is found before
//! the command contacts any host.

use crate::support::{Desk, assert_has, project};

#[test]
fn a_mistake_has_its_line_and_never_shows_a_secret() {
    for (config, wanted) in [
        ("[node]\nbind = '0.0.0.0:7400'", "c.toml:2: an address other than loopback needs a shared key"),
        ("[node]\nadvertise = 'a.example'", "c.toml:2: an address other than loopback needs a shared key"),
        ("[cluster]\nkey_file = 'long'\n[node]\nbind = '0.0.0.0:7400'", "c.toml:4: others cannot connect"),
        ("[cluster]\nkey_file = 'short'", "c.toml:2: the key needs at least 32 characters"),
        ("[cluster]\nkey_file = 'hunter2'", "c.toml:2: `key_file` must be the path"),
        ("[cluster]\nkey = 'hunter2'", "c.toml:2: "),
        ("[cluster]\nkey = hunter2", "c.toml:2: "),
        ("[cluster]\ntimeout = 1", "from 2 to 3600"),
        ("[cluster]\nname = 'a/b'", "c.toml:2: "),
        ("[node]\nbind = '7400'", "an address and a port"),
        ("[node]\nslot = 2", "slots"),
        ("[etcd]\nendpoints = ['http://me:hunter2@127.0.0.1:1']", "c.toml:2: write each endpoint"),
        ("[etcd]\nendpoints = ['https://127.0.0.1:1']", "https goes with `ca_file`"),
        ("[etcd]\nendpoints = []", "c.toml:2: write each endpoint"),
        ("[etcd]\nuser = 'me'", "`user` goes with a password"),
        ("[storage]\nbucket = 'b'", "c.toml:2: a `bucket` needs an `access_key`"),
        ("[storage]\nregion = 'r'", "c.toml:2: `region` goes with a `bucket`"),
        ("[storage]\nbucket = 'b'\nfolder = 'f'", "c.toml:3: give a `folder` or a `bucket`"),
        ("[storage]\nsecret = 'hunter2'", "c.toml:2: "),
        (
            "[storage]\nbucket = 'https://me:hunter2@b'\naccess_key = 'a'\nsecret_file = 'short'",
            "c.toml:2: write the bucket",
        ),
        (
            "[storage]\nbucket = 'b'\nendpoint = 'http://me:hunter2@127.0.0.1:1'\naccess_key = 'a'\nsecret_file = 'short'",
            "c.toml:3: write the endpoint",
        ),
        ("[actors.a]\ncode = ''", "a cluster's config"),
    ] {
        let desk =
            Desk::new().with("c.toml", config).with("short", "hunter2").with("long", "hunter2".repeat(5));
        let ran = desk.tryst("node --config c.toml");
        assert_eq!(ran.status, Some(2), "{config}: {ran:?}");
        assert_has(&ran.stderr, wanted);
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
    }
}

#[test]
fn a_variable_overrides_the_file_and_is_named_in_its_mistake() {
    let desk = Desk::new().with("c.toml", "[node]\nslots = 2");
    let output = desk.command("node").env("TRYST_CONFIG", "c.toml").env("TRYST_NODE_SLOTS", "many").output();
    assert_has(&String::from_utf8(output.unwrap().stderr).unwrap(), "TRYST_NODE_SLOTS");
}

/// The most MiB that a node and its workers take, by the rule in docs/cluster.md.
fn most_memory_of_a_node(config: &str) -> i64 {
    const MEMBER: i64 = 256;
    let config: toml::Table = std::fs::read_to_string(project(config)).unwrap().parse().unwrap();
    let [slots, cap] = ["slots", "script_memory"].map(|key| config["node"][key].as_integer().unwrap());
    let worker = (cap + (cap + 9) / 10 + 64).max(512);
    slots * worker + MEMBER
}

/// The whole number of GiB that follows `lead` in a file, in MiB.
fn size_after(file: &str, lead: &str) -> i64 {
    let text = std::fs::read_to_string(project(file)).unwrap();
    let gibibytes = text.split_once(lead).unwrap().1.split_once("Gi").unwrap().0;
    gibibytes.trim().parse::<i64>().unwrap() * 1024
}

#[test]
fn the_nodes_of_each_shipped_config_fit_their_memory() {
    let pod = size_after("k8s/node.yaml", "limits: {memory:");
    assert!(most_memory_of_a_node("k8s/cluster.toml") <= pod);
    for (config, nodes) in [("configs/cluster/three-hosts.toml", 1), ("configs/cluster/local.toml", 3)] {
        assert!(nodes * most_memory_of_a_node(config) <= size_after(config, "within"), "{config}");
    }
}
