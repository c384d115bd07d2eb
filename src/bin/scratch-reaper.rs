fn main() -> std::process::ExitCode {
    scratch_reaper::cli::main()
}
