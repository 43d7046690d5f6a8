use std::process::Command;

#[test]
fn it_gives_fletchers_sums_in_one_process_and_on_workers() {
    for flags in [&[][..], &["--nodes", "2", "--placement", "round-robin"]] {
        let ran = Command::new(env!("CARGO_BIN_EXE_checksum"))
            .args(["run", "model.toml"])
            .args(flags)
            .output()
            .unwrap();
        let printed = String::from_utf8(ran.stdout).unwrap();
        assert!(printed.starts_with("[5] unit: sum = \"c8f0\"\n[11] unit: sum = \"2057\"\n"), "{printed}");
    }
}
