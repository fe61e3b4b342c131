fn main() -> std::process::ExitCode {
    cargo_canary::main()
}
