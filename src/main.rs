fn main() -> std::process::ExitCode {
    boxrun::main()
}
