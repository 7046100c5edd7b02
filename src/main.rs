// Rust's own start-up would ignore SIGPIPE, and a launched command would inherit that.
#![no_main]

// SAFETY: with `no_main`, nothing else defines this symbol.
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    let words: Vec<_> = std::env::args_os().collect();
    // SAFETY: the program has only just started, so nothing owns a descriptor.
    unsafe { rtrace::run_as_program(&words) }.into()
}
