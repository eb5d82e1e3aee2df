fn main() -> std::process::ExitCode {
    hookbox::cli::main(hookbox::model::Clock::SYSTEM)
}
