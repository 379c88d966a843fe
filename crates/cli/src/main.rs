#[global_allocator]
static ALLOCATOR: tare_cli::allocator::Checked = tare_cli::allocator::Checked;

fn main() -> std::process::ExitCode {
    tare_cli::main()
}
