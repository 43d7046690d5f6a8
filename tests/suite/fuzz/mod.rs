//! Damaged input for every reader, by seeded mutation. `scripts/fuzz.sh` is the long form.

mod allocator;
mod targets;

use std::panic::catch_unwind;

use fastrand::Rng;
use tryst::Value;
use tryst_common::wire::{Address, Batch, Message, Notice};

use self::targets::{Target, frame};
use crate::support::project;

/// Syntax, extreme numbers, and bincode's marks of a long integer.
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

fn fuzz(name: &str, inputs: usize) {
    let (target, mut random) = (Target::named(name), Rng::with_seed(1));
    let seeds = target.seeds(&project(""));
    let mut accepts_mutant = || {
        let mut input = seeds[random.usize(..seeds.len())].clone();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &seeds, &mut random));
        catch_unwind(|| target.accepts(&input)).unwrap_or_else(|_| panic!("on {}", input.escape_ascii()))
    };
    let accepted = (0..inputs).filter(|_| accepts_mutant()).count();
    assert!((inputs / 50..inputs * 19 / 20).contains(&accepted), "{accepted} of {inputs} were accepted");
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
