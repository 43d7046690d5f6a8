//! FMUs that must not run: broken, hostile, wrongly used or not trusted.

use std::io::Cursor;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::tank::{description, library_path, pack, tank};
use super::tidily;
use crate::support::{Desk, assert_has};

const DESCRIPTION: &str = "modelDescription.xml";

fn desk_with(fmu: &[u8], params: &str) -> Desk {
    let toml =
        format!("model.stop_time = 1\n[actors.tank]\nkind = 'fmu'\nparams.file = 'tank.fmu'\n{params}");
    Desk::new().with("tank.fmu", fmu).with("m.toml", toml)
}

/// An archive with the tank's description, and one more member.
fn with_member(name: &str, bytes: &[u8]) -> Vec<u8> {
    pack(&[(DESCRIPTION, description(3, &[]).as_bytes()), (name, bytes)])
}

/// Changes the size that an archive's directory gives for its last member.
fn claiming(mut archive: Vec<u8>, size: u32) -> Vec<u8> {
    let entry = archive.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    archive[entry + 24..][..4].copy_from_slice(&size.to_le_bytes());
    archive
}

#[test]
fn a_bad_archive_is_refused_at_its_line() {
    let described = |from, to| pack(&[(DESCRIPTION, description(3, &[]).replace(from, to).as_bytes())]);
    let mut link = ZipWriter::new(Cursor::new(Vec::new()));
    link.add_symlink("resources", "..", SimpleFileOptions::default()).unwrap();
    for (fmu, problem) in [
        (b"text".to_vec(), "an FMU is a ZIP archive, and this is none"),
        (pack(&[("tank/modelDescription.xml", b"")]), "pack the folder's contents, not the folder"),
        (with_member("resources/../../escaped", b""), "would lie outside the FMU's folder"),
        (with_member("..\\escaped", b""), "would lie outside the FMU's folder"),
        (with_member("/escaped", b""), "would lie outside the FMU's folder"),
        (link.finish().unwrap().into_inner(), "`resources` is a link"),
        (claiming(with_member("large", b"x"), 1 << 30), "may unpack to at most 1024 MiB"),
        (described("3.0", "1.0"), "export it for FMI 2 or 3"),
        (described("CoSimulation", "ModelExchange"), "it is not for co-simulation"),
        (
            described("valueReference=\"1\"", "valueReference=\"x\""),
            "modelDescription.xml:4: `valueReference` must be",
        ),
        (described("</ModelVariables>", ""), "modelDescription.xml:"),
    ] {
        let ran = desk_with(&fmu, "params.step = 1").tryst("check m.toml");
        assert_eq!(ran.status, Some(2), "{problem}: {ran:?}");
        assert_has(&ran.stderr, "m.toml:4: `tank`: ");
        assert_has(&ran.stderr, problem);
    }
}

#[test]
fn a_wrong_parameter_or_port_is_refused_with_a_hint() {
    let channel = |to| {
        format!("params.step = 1\n[actors.a]\ncode = ''\n[[channels]]\nfrom = 'a.out'\nto = 'tank.{to}'")
    };
    let fmu = tank(3, &[]);
    for (params, line, problem) in [
        ("", 2, "give the time between two outputs"),
        ("params.step = 0", 5, "above 0"),
        ("params.step = 1\nparams.laek = 1", 6, "did you mean `leak`"),
        ("params.step = 1\nparams.tips = 1", 6, "the FMU computes `tips` itself"),
        ("params.step = 1\nparams.fault = 0.5", 6, "0.5 is no value of the type Int32"),
        ("params.step = 1\nparams.weights = [1]", 6, "expected a list of 2 values"),
        ("params.step = 1\nparams.record = ['levle']", 6, "did you mean `level`"),
        ("params.step = 1\nparams.timeout = 0", 6, "above 0"),
        (&channel("inflw"), 10, "did you mean `inflow`"),
        (&channel("level"), 10, "level"),
    ] {
        let ran = desk_with(&fmu, params).tryst("check m.toml");
        assert_eq!(ran.status, Some(2), "{params}: {ran:?}");
        assert_has(&ran.stderr, &format!("m.toml:{line}: "));
        assert_has(&ran.stderr, problem);
    }
}

#[test]
fn an_fmu_that_cannot_be_started_is_its_actors_error() {
    let library = library_path(3, "tank");
    for (fmu, problem) in [
        (with_member("binaries/x86_64-windows/tank.dll", b""), "no binary for this machine"),
        (with_member("binaries/x86_64-windows/tank.dll", b""), "it has `x86_64-windows`"),
        (with_member(&library, b"no library"), "the FMU has died (exit status: 1). Its last output:\n    "),
        (claiming(with_member(&library, &[0; 1 << 20]), 10), "cannot unpack"),
    ] {
        let ran = tidily(&desk_with(&fmu, "params.step = 1"), "run m.toml --trust");
        assert_eq!(ran.status, Some(1), "{ran:?}");
        assert_has(&ran.stderr, "tank");
        assert_has(&ran.stderr, problem);
    }
}

/// This FMU fails as soon as it is started, with status 1.
#[test]
fn an_fmu_is_started_only_under_trust_and_never_by_check() {
    let desk = desk_with(&with_member(&library_path(3, "tank"), b"no library"), "params.step = 1");
    for command in ["run m.toml", "run m.toml --nodes 2", "sweep m.toml --seeds 2", "explore m.toml"] {
        let ran = tidily(&desk, command);
        assert_eq!(ran.status, Some(2), "{command}: {ran:?}");
        assert_has(&ran.stderr, "m.toml:2: `tank` runs outside code");
    }
    for command in ["check m.toml", "check m.toml --trust"] {
        assert_has(&tidily(&desk, command).stdout, "is sound");
    }
}
