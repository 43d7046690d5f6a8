//! Checks the README and the manual in `docs/`: that the examples print what is shown, and that the links lead somewhere.
//! `docs/testing.md` describes the conventions for examples.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Desk, Ran, assert_has, project};

/// A Markdown file, taken apart at its code fences.
struct Page {
    path: PathBuf,
    /// All the text outside the fenced blocks.
    prose: String,
    blocks: Vec<Block>,
}

struct Block {
    language: String,
    body: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let prose = text.split("```").step_by(2).collect();
        let mut blocks = Vec::new();
        for fenced in text.split("```").skip(1).step_by(2) {
            let (language, body) = fenced.split_once('\n').unwrap();
            blocks.push(Block { language: language.to_owned(), body: body.to_owned() });
        }
        Self { path, prose, blocks }
    }

    fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// The target of each link and image.
    fn links(&self) -> impl Iterator<Item = &str> {
        let outside_code = self.prose.split('`').step_by(2);
        outside_code.flat_map(|text| text.split("](").skip(1)).map(|rest| rest.split(')').next().unwrap())
    }

    /// Whether a heading has this anchor, as mdBook and git hosts make them.
    fn has_anchor(&self, anchor: &str) -> bool {
        self.prose.lines().filter(|line| line.starts_with('#')).any(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').eq(anchor.chars())
        })
    }
}

impl Block {
    /// The name in a first line such as `# cafe.toml`, which makes the block a file for the page's commands.
    fn file_name(&self) -> Option<&str> {
        let name = self.body.lines().next()?.strip_prefix("# ")?;
        (name.contains('.') && !name.contains(' ')).then_some(name)
    }
}

fn book_pages() -> Vec<Page> {
    let files = project("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).map(Page::read).collect()
}

fn book_pages_and(others: &[&str]) -> Vec<Page> {
    book_pages().into_iter().chain(others.iter().map(|name| Page::read(project(name)))).collect()
}

/// Whether the lines are the same, where a shown line `...` stands for any number of printed ones.
fn is_shown_as(printed: &[&str], shown: &[&str]) -> bool {
    match shown {
        [] => printed.is_empty(),
        ["...", rest @ ..] => (0..=printed.len()).any(|skipped| is_shown_as(&printed[skipped..], rest)),
        [line, rest @ ..] => printed.first() == Some(line) && is_shown_as(&printed[1..], rest),
    }
}

/// Runs one command of a `console` block. Standard error is compared only where the page shows an error or a warning.
fn check_command(desk: &Desk, command: &str, shown: &str) {
    let printed = match command.split_once(' ') {
        Some(("cat", file)) => desk.read(file),
        Some(("tryst", arguments)) => {
            // Quotes keep a shell from expanding a `*`. No argument has a space.
            let ran = desk.tryst(&arguments.replace('\'', ""));
            if shown.starts_with("error: ") || shown.starts_with("warning: ") {
                ran.stderr + &ran.stdout
            } else {
                assert!(!ran.stderr.contains("error: "), "{command}: {ran:?}");
                ran.stdout
            }
        }
        _ => panic!("a console block can only run `tryst` and `cat`, not: {command}"),
    };
    assert!(
        is_shown_as(&Vec::from_iter(printed.lines()), &Vec::from_iter(shown.lines())),
        "$ {command}\nshown:\n{shown}printed:\n{printed}"
    );
}

#[test]
fn the_models_run_and_print_what_is_shown() {
    let mut compared = 0;
    for page in book_pages_and(&["README.md"]) {
        for (position, block) in page.blocks.iter().enumerate() {
            if block.language != "toml" || block.file_name().is_some() {
                continue;
            }
            let desk = Desk::new().with("model.toml", &block.body);
            let ran = desk.tryst("run model.toml");
            assert_eq!(ran.status, Some(0), "{}{ran:?}", block.body);
            assert_eq!(ran.stdout, desk.tryst("run model.toml --nodes 2 --placement round-robin").stdout);

            if let Some(shown) = page.blocks.get(position + 1).filter(|next| next.language == "text") {
                assert!(
                    ran.stdout.starts_with(&shown.body),
                    "shown:\n{}printed:\n{}",
                    shown.body,
                    ran.stdout
                );
                compared += 1;
            }
        }
    }
    assert!(compared >= 20, "only {compared} outputs were found");
}

/// A page's commands run in turn, in a folder that has `configs` and the files that the page has given so far.
#[test]
fn the_commands_print_what_is_shown() {
    let mut commands = 0;
    for page in book_pages_and(&["README.md"]) {
        let mut desk = Desk::new();
        std::os::unix::fs::symlink(project("configs"), desk.path("configs")).unwrap();
        for block in &page.blocks {
            if let Some(name) = block.file_name() {
                desk = desk.with(name, &block.body);
            } else if block.language == "console" {
                for exchange in block.body.split("$ ").skip(1) {
                    let (command, shown) = exchange.split_once('\n').unwrap();
                    check_command(&desk, command, shown);
                    commands += 1;
                }
            }
        }
    }
    assert!(commands >= 40, "only {commands} commands were found");
}

#[test]
fn every_page_is_in_the_table_of_contents() {
    let summary = Page::read(project("docs/SUMMARY.md"));
    for page in book_pages().iter().filter(|page| page.path != summary.path) {
        assert!(summary.links().any(|link| page.path.ends_with(link)), "SUMMARY.md lacks {:?}", page.path);
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in book_pages_and(&["README.md", "CHANGELOG.md"]) {
        let folder = page.path.parent().unwrap();
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { folder.join(file) };
            // The built book has only what is in `docs/`.
            let leaves_the_book = file.starts_with("../");
            if leaves_the_book
                || !target.exists()
                || !(anchor.is_empty() || Page::read(target).has_anchor(anchor))
            {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// A code span is taken for a source path if it starts with one of the project's top folders.
#[test]
fn every_source_path_that_is_named_exists() {
    let is_source_folder = |name: &str| !["", "..", "target"].contains(&name) && project(name).is_dir();
    let mut missing = Vec::new();
    for page in book_pages_and(&["README.md"]) {
        for word in page.code_spans().filter_map(|span| span.split_whitespace().next()) {
            let is_path = word.split_once('/').is_some_and(|(top, _)| is_source_folder(top));
            if is_path && !project(word).exists() {
                missing.push(format!("{}: {word}", page.path.display()));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn a_binary_with_its_own_kind_runs_it_on_workers() {
    let [alone, shared, checked] = ["run", "run --nodes 3 --placement round-robin", "check"].map(|command| {
        let line = format!("run --quiet --example own_kinds -- {command} examples/own_kinds.toml");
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
    assert_has(&checked.stderr, "a checkpoint cannot hold the kind `");
}
