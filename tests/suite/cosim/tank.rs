//! Builds FMUs: the tank of `tank.c`, and the example's servo.

use std::env::consts::{ARCH, DLL_EXTENSION, OS};
use std::fs;
use std::io::{Cursor, Write};
use std::process::Command;
use std::sync::LazyLock;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::build;
use crate::support::{Desk, project};

pub const VARIABLE_STEP: &str = "canHandleVariableCommunicationStepSize";
/// FMI 2 spells `State` with a small letter.
pub const REWINDS: &str = "canGetAndSetFMUState";
pub const SAVES: &str = "canSerializeFMUState";
pub const RETURNS_EARLY: &str = "mightReturnEarlyFromDoStep";

/// Each variable's type in FMI 3, name, reference, causality, variability and start value.
const VARIABLES: &str = "\
    Float64 inflow 0 input continuous 0
    Float64 level 1 output continuous 0
    Float64 leak 2 parameter tunable 0
    Float64 brim 3 parameter fixed INF
    Float64 alarm 4 parameter fixed INF
    Float64 onset 5 parameter fixed 0
    Float64 step 6 parameter fixed 0
    Float64 clock.time(1) 7 local continuous
    Int32 fault 10 parameter fixed 0
    Int32 tips 11 output discrete
    Int32 rings 12 output discrete
    Boolean open 14 input discrete false
    String label 15 input discrete none
    String note 16 local discrete";
const ARRAYS: &str = r#"
    <UInt64 name="size" valueReference="13" causality="structuralParameter" variability="fixed" start="2"/>
    <Float64 name="weights" valueReference="8" causality="parameter" variability="fixed" start="0 0">
      <Dimension valueReference="13"/>
    </Float64>"#;

static LIBRARIES: LazyLock<[Vec<u8>; 2]> =
    LazyLock::new(|| ["-DFMI=2", "-DFMI=3"].map(|version| compile("tests/suite/cosim/tank.c", &[version])));

pub fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
    let desk = Desk::new();
    let mut cc = Command::new("cc");
    build(
        cc.args(["-shared", "-fPIC"])
            .args(flags)
            .arg(project(source))
            .args(["-lm", "-o"])
            .arg(desk.path("library")),
    );
    fs::read(desk.path("library")).unwrap()
}

pub fn library_path(version: usize, identifier: &str) -> String {
    let system = if OS == "macos" { "darwin" } else { OS };
    let is_short = version == 2 && (ARCH == "x86_64" || OS == "macos");
    let platform = if is_short { format!("{system}64") } else { format!("{ARCH}-{system}") };
    format!("binaries/{platform}/{identifier}.{DLL_EXTENSION}")
}

pub fn pack(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The tank's `modelDescription.xml`, with all abilities but those that it `lacks`.
pub fn description(version: usize, lacks: &[&str]) -> String {
    let variable = |line: &str| {
        let words: Vec<_> = line.split_whitespace().collect();
        let &[ty, name, reference, causality, variability, ref start @ ..] = &words[..] else {
            panic!("{line}")
        };
        let common = format!(
            r#"name="{name}" valueReference="{reference}" causality="{causality}" variability="{variability}""#
        );
        let start: String = start.iter().map(|start| format!(r#"start="{start}""#)).collect();
        match (version, ty) {
            (3, "String") if !start.is_empty() => {
                format!("<String {common}><Start value=\"none\"/></String>\n")
            }
            (3, _) => format!("<{ty} {common} {start}/>\n"),
            _ => {
                let ty = ty.replace("Float64", "Real").replace("Int32", "Integer");
                format!("<ScalarVariable {common}><{ty} {start}/></ScalarVariable>\n")
            }
        }
    };
    let variables: String = VARIABLES.lines().map(variable).collect();
    let all = [VARIABLE_STEP, REWINDS, SAVES, RETURNS_EARLY, "hasEventMode"];
    let own = all[..if version == 2 { 3 } else { 5 }].iter().filter(|ability| !lacks.contains(ability));
    let abilities: String = own.map(|ability| format!(r#" {ability}="true""#)).collect();
    let (token, abilities, arrays) = match version {
        2 => ("guid", abilities.replace("State", "state"), ""),
        _ => ("instantiationToken", abilities, ARRAYS),
    };
    format!(
        r#"<fmiModelDescription fmiVersion="{version}.0" modelName="tank" {token}="{{tank}}">
        <CoSimulation modelIdentifier="tank"{abilities}/>
        <ModelVariables>{variables}{arrays}</ModelVariables></fmiModelDescription>"#
    )
}

pub fn tank(version: usize, lacks: &[&str]) -> Vec<u8> {
    pack(&[
        ("modelDescription.xml", description(version, lacks).as_bytes()),
        (&library_path(version, "tank"), &LIBRARIES[version - 2]),
        ("resources/note.txt", b"from a file"),
    ])
}
