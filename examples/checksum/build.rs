fn main() {
    println!("cargo::rerun-if-changed=src/fletcher.c");
    cc::Build::new().file("src/fletcher.c").compile("fletcher");
}
