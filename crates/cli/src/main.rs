fn main() -> std::process::ExitCode {
    tare_cli::main()
}
