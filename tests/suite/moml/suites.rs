//! Ptolemy II's self-checking models of the directors that its Metro II composites contain.

use std::fs;

use crate::support::{Desk, assert_has, everywhere, project};

/// Each model's file name and text.
fn models() -> Vec<(String, String)> {
    let folders = fs::read_dir(project("../shared/ptolemy/inner-directors"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = folders.filter(|folder| folder.is_dir()).flat_map(|folder| fs::read_dir(folder).unwrap());
    let read =
        |file: fs::DirEntry| (file.path().display().to_string(), fs::read_to_string(file.path()).unwrap());
    let models: Vec<_> = files.map(|file| read(file.unwrap())).collect();
    assert_eq!(models.len(), 105);
    models
}

#[test]
#[ignore = "it needs ../shared"]
fn all_pass_in_one_process_across_nodes_and_through_checkpoints() {
    for (name, text) in models() {
        let desk = Desk::new().with("m.xml", text);
        let model = desk.loader("m.xml").load().unwrap_or_else(|mistake| panic!("{name}: {mistake}"));
        assert_eq!(everywhere(&model).outcome.error, None, "{name}");
        let shared = desk.tryst("run m.xml --nodes 3 --placement round-robin");
        assert_eq!(shared.status, Some(0), "{name}: {shared:?}");
    }
}

/// Puts something else in the place of the first number, boolean or string in a list of expected values.
fn alter(values: &str) -> Option<String> {
    let starts = [
        values.find(|c: char| c.is_ascii_digit()),
        values.find("true"),
        values.find("false"),
        values.find("&quot;"),
    ];
    let (before, rest) = values.split_at(starts.into_iter().flatten().min()?);
    Some(match (rest.strip_prefix("true"), rest.strip_prefix("false"), rest.strip_prefix("&quot;")) {
        (Some(after), ..) => format!("{before}false{after}"),
        (_, Some(after), _) => format!("{before}true{after}"),
        (.., Some(after)) => format!("{before}&quot;other {after}"),
        _ => format!("{before}1000 + {rest}"),
    })
}

#[test]
#[ignore = "it needs ../shared"]
fn each_fails_when_any_of_its_expectations_is_altered() {
    for (name, text) in models() {
        // A model that expects an error ends with that, and Ptolemy II then takes no notice of its tests.
        let expects_error = text.contains("correctExceptionMessage");
        let parameter =
            if expects_error { "name=\"correctExceptionMessage\"" } else { "name=\"correctValues\"" };
        let mut altered_count = 0;
        for (position, _) in text.match_indices(parameter) {
            let start = position + text[position..].find("value=\"").unwrap() + 7;
            let end = start + text[start..].find('"').unwrap();
            let given = &text[start..end];
            let Some(altered) = (if expects_error { Some(format!("{given}?")) } else { alter(given) }) else {
                continue;
            };
            let ran = Desk::new()
                .with("m.xml", [&text[..start], &altered, &text[end..]].concat())
                .tryst("run m.xml");
            assert_eq!(ran.status, Some(1), "{name} with {altered}: {ran:?}");
            assert_has(&ran.stderr, ", but should ");
            altered_count += 1;
        }
        assert!(altered_count > 0, "{name}");
    }
}
