fn main() -> std::process::ExitCode {
    tryst::main(tryst::Kinds::builtin())
}
