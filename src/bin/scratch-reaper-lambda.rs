fn main() -> std::process::ExitCode {
    scratch_reaper::lambda::main()
}
