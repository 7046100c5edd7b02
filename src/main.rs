// Rust's own start-up would ignore SIGPIPE, and a launched command would inherit that.
#![no_main]

// SAFETY: with `no_main`, nothing else defines this symbol.
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    rtrace::run(&std::env::args_os().collect::<Vec<_>>()).into()
}
