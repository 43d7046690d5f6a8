//! The examples in the README and in `docs/`.

use std::fs;
use std::process::Command;

use crate::support::{Desk, Ran, assert_has, project};

/// Each page's fenced blocks, with their languages.
fn pages() -> Vec<Vec<(String, String)>> {
    let files =
        project("docs").read_dir().unwrap().map(|page| page.unwrap().path()).chain([project("README.md")]);
    let blocks = |text: String| {
        let fenced = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
        fenced.map(|(language, body)| (language.to_owned(), body.to_owned())).collect()
    };
    files
        .filter(|file| file.extension().unwrap() == "md")
        .map(|page| blocks(fs::read_to_string(page).unwrap()))
        .collect()
}

/// A `text` block after a model is how its output begins.
#[test]
fn the_models_run_and_print_what_is_shown() {
    let (blocks, mut compared) = (pages().concat(), 0);
    for pair in blocks.windows(2).filter(|pair| pair[0].0 == "toml") {
        let desk = Desk::new().with("model.toml", &pair[0].1);
        let ran = desk.tryst("run model.toml");
        assert_eq!(
            (ran.status, &ran.stdout),
            (Some(0), &desk.tryst("run model.toml --nodes 2").stdout),
            "{ran:?}"
        );
        if pair[1].0 == "text" {
            assert!(ran.stdout.starts_with(&pair[1].1), "shown:\n{}printed:\n{}", pair[1].1, ran.stdout);
            compared += 1;
        }
    }
    assert!(compared >= 3);
}

/// A page's commands run in turn, in a folder that has `configs`. `...` stands for lines left out.
#[test]
fn the_commands_print_what_is_shown() {
    let mut commands = 0;
    for page in pages() {
        let sessions: String =
            page.into_iter().filter(|(language, _)| language == "console").map(|(_, body)| body).collect();
        let desk = Desk::new();
        std::os::unix::fs::symlink(project("configs"), desk.path("configs")).unwrap();
        for (line, shown) in sessions.split("$ tryst ").filter_map(|command| command.split_once('\n')) {
            let ran = desk.tryst(line);
            assert!(!ran.stderr.contains("error: "), "{line}: {ran:?}");
            match shown.contains("...\n") {
                true => shown.split("...\n").for_each(|part| assert_has(&ran.stdout, part)),
                false => assert_eq!(ran.stdout, shown),
            }
            commands += 1;
        }
    }
    assert!(commands >= 20);
}

#[test]
fn a_binary_with_its_own_kind_runs_it_on_workers() {
    let [alone, shared] = ["", "--nodes 3"].map(|flags| {
        let line = format!("run --quiet --example own_kinds -- run examples/own_kinds.toml {flags}");
        let mut cargo = Command::new(env!("CARGO"));
        // Build scripts watch these, and would run again.
        let is_for_tests = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        for (name, _) in std::env::vars().filter(|(name, _)| is_for_tests(name)) {
            cargo.env_remove(name);
        }
        Ran::from(cargo.args(line.split_whitespace()).current_dir(project("")).output().unwrap())
    });
    assert_has(&alone.stdout, "[3] batches: batches = [1,2]\n[10] batches: batches = [3,4,5]\n");
    assert_eq!(alone.stdout, shared.stdout);
}
