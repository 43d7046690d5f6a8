//! The export of a schedule as BTF.

use super::system;
use crate::support::Desk;

#[test]
fn btf_lists_each_change_of_a_jobs_state() {
    let lines = "cpu processor
         long task cpu: period = 10, cost = 3, priority = 1
         short task cpu: period = 10, offset = 1, cost = 1, priority = 2";
    let desk = Desk::new().with("m.toml", system(9, lines).replace("[model]", "[model]\ntime_unit = 'ms'"));
    let [alone, on_nodes] =
        [("a", ""), ("b", "--nodes 2 --placement round-robin")].map(|(folder, options)| {
            desk.succeed(&format!("run m.toml --trace --out {folder} {options}"));
            desk.succeed(&format!("export {folder} --format btf"));
            desk.read(&format!("{folder}/trace.btf"))
        });
    assert_eq!(alone, on_nodes);
    assert_eq!(
        alone
            .lines()
            .filter(|line| !line.starts_with("#creator") && !line.contains(",STI,"))
            .collect::<Vec<_>>(),
        [
            "#version 2.1.5",
            "#timeScale ns",
            "0,STI_long,0,T,long,0,activate",
            "0,cpu,0,T,long,0,start",
            "1000000,cpu,0,T,long,0,preempt",
            "1000000,STI_short,0,T,short,0,activate",
            "1000000,cpu,0,T,short,0,start",
            "2000000,cpu,0,T,short,0,terminate",
            "2000000,cpu,0,T,long,0,resume",
            "4000000,cpu,0,T,long,0,terminate",
        ]
    );
}
