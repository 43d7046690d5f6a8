//! Models in MoML, Ptolemy II's XML.

mod absence;
mod actors;
mod dataflow;
mod demos;
mod format;
mod inner;
mod machines;
mod metro;
mod metro_forms;
mod refusals;
mod stand_ins;
mod suites;
mod types;
mod upstream;

use std::fmt::Write;

use crate::network::Run;
use crate::support::{Desk, assert_has, everywhere};

const CSP: &str = "domains.csp.kernel.CSPDirector";
const DE: &str = "domains.de.kernel.DEDirector";
const PN: &str = "domains.pn.kernel.PNDirector";
const SDF: &str = "domains.sdf.kernel.SDFDirector";
const SR: &str = "domains.sr.kernel.SRDirector";
const METRO: &str = "domains.metroII.kernel.MetroIIDirector";
const RENDEZVOUS: &str = "domains.rendezvous.kernel.RendezvousDirector";

/// Writes a line of MoML for each line of a sketch, so that both have the same numbers.
///
/// | line | meaning |
/// |---|---|
/// | `name: Class; p = 1; q = 2` | an entity, or a director; a class without a dot is of `actor.lib` |
/// | `name {` … `}`, `name: Class {` … `}` | a composite, or an entity of that class with contents |
/// | `a -> b; guardExpression = c` | a transition between two states |
/// | `p = 1` | a parameter |
/// | `output: double`, after a `;` | the declared type of a port |
/// | `a.output > b.input, c.input` | a relation and its links |
/// | `in a`, `out a*` | a port, with `*` a multiport |
/// | `<…` | itself |
fn moml(sketch: &str) -> String {
    let parameter = |text: &str| {
        let Some((name, value)) = text.split_once('=') else {
            let (port, declared) = text.trim().split_once(": ").unwrap();
            let class = "ptolemy.actor.TypeAttribute";
            return format!(
                r#"<port name="{port}"><property name="_type" class="{class}" value="{declared}"/></port>"#
            );
        };
        let value = value.trim().replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
        format!(r#"<property name="{}" value="{value}"/>"#, name.trim())
    };
    let port = |text: &str| {
        let (side, name) = text.trim().split_once(' ').unwrap();
        let multiport = if name.ends_with('*') { r#"<property name="multiport"/>"# } else { "" };
        format!(
            r#"<port name="{}"><property name="{side}put"/>{multiport}</port>"#,
            name.trim_end_matches('*')
        )
    };
    let is_port = |text: &str| {
        ["in ", "out "].iter().any(|side| text.trim().starts_with(side)) && !text.contains(['=', '>'])
    };
    let mut xml = String::from(r#"<entity name="model" class="ptolemy.actor.TypedCompositeActor">"#);
    for (number, line) in sketch.lines().map(str::trim).enumerate() {
        let head = line.split(['=', ';']).next().unwrap();
        if line.is_empty() || line.starts_with('<') {
            xml += line;
        } else if line == "}" {
            xml += "</entity>";
        } else if let Some(head) = line.strip_suffix(" {") {
            let (name, class) = head.split_once(": ").unwrap_or((head, "actor.TypedCompositeActor"));
            write!(xml, r#"<entity name="{name}" class="ptolemy.{class}">"#).unwrap();
        } else if let Some((from, to)) = head.trim().split_once(" -> ") {
            let inner: String = line.split(';').skip(1).map(parameter).collect();
            let class = "ptolemy.domains.modal.kernel.Transition";
            write!(xml, r#"<relation name="r{number}" class="{class}">{inner}</relation>"#).unwrap();
            for port in [format!("{from}.outgoingPort"), format!("{to}.incomingPort")] {
                write!(xml, r#"<link port="{port}" relation="r{number}"/>"#).unwrap();
            }
        } else if let Some((name, class)) = head.split_once(": ") {
            let tag = if class.ends_with("Director") { "property" } else { "entity" };
            let package = if class.contains('.') { "" } else { "actor.lib." };
            let inner =
                line.split(';').skip(1).map(|part| if is_port(part) { port(part) } else { parameter(part) });
            write!(
                xml,
                r#"<{tag} name="{name}" class="ptolemy.{package}{class}">{}</{tag}>"#,
                inner.collect::<String>()
            )
            .unwrap();
        } else if is_port(line) {
            xml += &port(line);
        } else if head.contains('>') {
            write!(xml, r#"<relation name="r{number}"/>"#).unwrap();
            for end in line.split(['>', ',']) {
                write!(xml, r#"<link port="{}" relation="r{number}"/>"#, end.trim()).unwrap();
            }
        } else {
            xml += &parameter(line);
        }
        xml += "\n";
    }
    xml + "</entity>"
}

/// Writes a sketch under a director to the file `m.xml`.
fn desk(director: &str, sketch: &str) -> Desk {
    Desk::new().with("m.xml", moml(&format!("director: {director}\n{sketch}")))
}

/// Runs `m.xml` and its import, in one process and across nodes, and asserts that all give one result.
fn run_and_import(desk: &Desk, flags: &str) -> Run {
    let imported = desk.tryst(&format!("import m.xml {flags}"));
    assert_eq!(imported.status, Some(0), "{imported:?}");
    let apart = Desk::new().with("m.toml", &imported.stdout);
    let [direct, through_toml] =
        [desk.tryst(&format!("run m.xml --json {flags}")), apart.tryst("run m.toml --json")];
    assert_eq!(direct.status, through_toml.status);
    for key in ["digest", "end", "time"] {
        assert_eq!(direct.summary().get(key).unwrap(), &through_toml.summary()[key]);
    }
    everywhere(&apart.loader("m.toml").load().unwrap())
}

fn run(director: &str, sketch: &str) -> Run {
    run_and_import(&desk(director, sketch), "")
}

#[track_caller]
fn assert_refused(desk: &Desk, problem: &str) {
    let ran = desk.tryst("run m.xml");
    assert_eq!(ran.status, Some(2), "{problem}: {ran:?}");
    assert_has(&ran.stderr, problem);
}

impl Run {
    /// The values of the records that have a name, with spaces between them.
    fn shown(&self, name: &str) -> String {
        assert_eq!(self.outcome.error, None);
        let records = self.transcript.records.iter().filter(|record| record.2 == name);
        records.map(|record| record.3.to_string()).collect::<Vec<_>>().join(" ")
    }

    /// The same, with `@` and its time after each value.
    fn timed(&self, name: &str) -> String {
        assert_eq!(self.outcome.error, None);
        let records = self.transcript.records.iter().filter(|record| record.2 == name);
        records.map(|(time, .., value)| format!("{value}@{time}")).collect::<Vec<_>>().join(" ")
    }
}
