//! Gives damaged input to every reader, and senseless messages to the director and the nodes. The inputs come
//! from a seed; `scripts/fuzz.sh` is the long form.

mod allocator;
mod messages;
mod targets;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use fastrand::Rng;
use tryst::Value;
use tryst_common::wire::{Address, Batch, Message, Notice};

use self::allocator::with_largest_block;
use self::messages::{FAULT_BYTES, LARGEST_BLOCK, Verdict};
use self::targets::Target;
use crate::network::parties::{self, frame};
use crate::support::project;

/// What mutations insert: bits of syntax, extreme numbers, and bincode's marks of a long integer.
const SPLINTERS: [&[u8]; 24] = [
    b"\n",
    b"\r",
    b"\"",
    b"'",
    b"[",
    b"]",
    b".",
    b",",
    b";",
    b"=",
    b"#",
    b"*",
    b"<",
    b"-1",
    b"0",
    b"1e308",
    b"nan",
    b"inf",
    b"18446744073709551615",
    "é".as_bytes(),
    b"\0",
    b"\xff",
    b"\xfc\xff\xff\xff\x7f",
    b"\xfd\0\0\0\0\x01\0\0\0",
];

fn mutate(input: &mut Vec<u8>, seeds: &[Vec<u8>], random: &mut Rng) {
    let start = random.usize(..=input.len());
    let end = input.len().min(start + [0, 0, 1, 1, 4, 30][random.usize(..6)]);
    let other = &seeds[random.usize(..seeds.len())];
    let excerpt = other.iter().skip(random.usize(..other.len())).take(random.usize(..40));
    let insert = match random.u8(..4) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2 => excerpt.copied().collect(),
        _ => SPLINTERS[random.usize(..SPLINTERS.len())].to_vec(),
    };
    input.splice(start..end, insert);
}

/// Gives a target this many mutations of its seeds. It must accept some and refuse some, or they test little.
fn fuzz(name: &str, inputs: usize) {
    let target = Target::named(name);
    let mut random = Rng::with_seed(1);
    let seeds = target.seeds(&project(""));
    let mut accepts_mutant = || {
        let mut input = seeds[random.usize(..seeds.len())].clone();
        for _ in 0..random.u8(1..4) {
            mutate(&mut input, &seeds, &mut random);
        }
        catch_unwind(|| target.accepts(&input)).unwrap_or_else(|_| panic!("on {}", input.escape_ascii()))
    };
    let accepted = (0..inputs).filter(|_| accepts_mutant()).count();
    assert!((inputs / 50..inputs * 19 / 20).contains(&accepted), "{accepted} of {inputs} were accepted");
}

/// The models are meant to run to their ends, so that faults strike every part of them.
#[test]
fn the_models_for_senseless_messages_run() {
    for model in 0..3 {
        assert_eq!(messages::run(&[model]), Verdict::Completed(None));
    }
    assert!(matches!(messages::run(&[3]), Verdict::Completed(Some(error)) if error.ends_with("on purpose")));
}

/// `TRYST_FAULTY_RUNS` sets the number of runs, and `--nocapture` shows how they ended.
#[test]
fn senseless_messages() {
    let runs = std::env::var("TRYST_FAULTY_RUNS").map_or(2000, |runs| runs.parse().unwrap());
    let mut random = Rng::with_seed(1);
    let mut endings = BTreeMap::<String, usize>::new();
    for _ in 0..runs {
        let mut input = vec![0; 1 + FAULT_BYTES * random.usize(1..4)];
        random.fill(&mut input);
        let ended = catch_unwind(|| with_largest_block(|| messages::run(&input)));
        let (verdict, largest) = ended.unwrap_or_else(|_| panic!("on {input:?}"));
        assert!(largest <= LARGEST_BLOCK, "{input:?} asked for {largest} bytes at once");
        let ending = match verdict {
            Verdict::Completed(_) => "completed".to_owned(),
            Verdict::Stalled { after_loss: true } => "stalled after a message was dropped".to_owned(),
            Verdict::Stalled { after_loss: false } => "stalled though none was dropped".to_owned(),
            Verdict::Aborted(why) => format!("aborted: {why}"),
            Verdict::NodePanicked(why) => format!("a node panicked: {why}"),
        };
        *endings.entry(ending.replace(|c: char| c.is_ascii_digit(), "")).or_default() += 1;
    }
    println!("{endings:#?}");
    let count = |start: &str| {
        endings.iter().filter(|(ending, _)| ending.starts_with(start)).map(|(_, count)| count).sum::<usize>()
    };
    assert!(count("completed") > runs / 10, "too few faults let a run reach its end");
    assert!(count("aborted") > runs / 10, "too few faults were noticed");
}

#[test]
fn damaged_frames() {
    fuzz("wire", 30_000);
}

#[test]
fn a_frame_cannot_nest_tables_without_end() {
    let nested = |depth| (0..depth).fold(Value::Int(1), |inner, _| Value::list([inner]));
    let accepts = |value| {
        let notices = vec![(0, Notice::Waiting { stamp: 0, value })];
        let batch = Batch { instant: Default::default(), commanded: Default::default(), notices };
        Target::named("wire").accepts(&frame(Address::Node(0), &Message::Batch(batch)))
    };
    assert_eq!([129, 128].map(nested).map(accepts), [false, true]);
}

#[test]
fn damaged_models() {
    fuzz("model", 3000);
}

#[test]
fn damaged_moml() {
    fuzz("moml", 3000);
}

#[test]
fn damaged_mappings() {
    fuzz("mapping", 1500);
}

#[test]
fn damaged_cost_tables() {
    fuzz("costs", 1500);
}

#[test]
fn damaged_logs() {
    fuzz("csv", 1500);
}

#[test]
fn damaged_files_of_other_tools() {
    for format in ["amalthea", "dbc", "sdf3"] {
        fuzz(format, 3000);
    }
}
