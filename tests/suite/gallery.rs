//! The models of `configs/gallery`, beside their twins in SimPy. `tests/gallery` has those, and their event times.

use std::fs::read_to_string;

use tryst::Loader;

use crate::support::{everywhere, project};

const MODELS: [&str; 7] = ["bank", "car-wash", "shop", "cinema", "fuel-station", "latency", "mesh"];

fn read(path: String) -> String {
    read_to_string(project(&path)).unwrap()
}

#[test]
fn with_fixed_draws_each_has_simpys_event_times() {
    let draws = read("tests/gallery/draws.lua".into());
    for model in MODELS {
        let with_draws = |line: &str| match line.strip_prefix("code = '") {
            Some("''") => format!("code = '''{draws}\n"),
            Some(short) => format!("code = '''{draws}{short}''\n"),
            None => format!("{line}\n"),
        };
        let text: String = read(format!("configs/gallery/{model}.toml")).lines().map(with_draws).collect();
        let records = everywhere(&Loader::text(text).load().unwrap()).transcript.records;
        let own = records.into_iter().map(|(time, _, name, value)| (time, format!("{name} {value}")));
        let kept = read(format!("tests/gallery/{model}.txt"));
        let theirs = kept.lines().filter_map(|line| line.split_once(' '));
        let theirs = theirs.map(|(time, event)| (time.parse().unwrap(), event.to_owned()));
        let [mut own, mut theirs]: [Vec<(f64, _)>; 2] = [own.collect(), theirs.collect()];
        [&mut own, &mut theirs]
            .into_iter()
            .for_each(|events| events.sort_by(|a, b| a.partial_cmp(b).unwrap()));
        assert!(own.len() == theirs.len() && own.len() > 20, "{model}: {own:?}");
        for (own, theirs) in own.iter().zip(&theirs) {
            assert!((own.0 - theirs.0).abs() < 1e-6 && own.1 == theirs.1, "{model}: {own:?}, but {theirs:?}");
        }
    }
}

#[test]
fn none_is_longer_than_its_twin() {
    let size = |path: String| {
        let text = read(path);
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        (lines.clone().count(), lines.map(str::len).sum::<usize>())
    };
    for model in MODELS {
        let (own, theirs) =
            (size(format!("configs/gallery/{model}.toml")), size(format!("tests/gallery/{model}.py")));
        assert!(
            own.0 <= theirs.0 && own.1 <= theirs.1,
            "{model}: lines and bytes are {own:?}, against {theirs:?}"
        );
    }
}
