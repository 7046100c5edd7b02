//! Running gcc, here or on the host of a guest.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::{repository, run, wait_until};

/// Builds `source` into a program in the empty `directory`, and returns its path.
///
/// On arm64, `-m32` and `-m64` choose between 32-bit Arm and arm64, as they choose on x86-64.
pub(super) fn build(source: &Path, flags: &[&str], directory: &Path) -> PathBuf {
    let program = directory.join("program");
    let is_arm = cfg!(target_arch = "aarch64");
    let is_32_bit_arm = is_arm && flags.contains(&"-m32");
    let flags = flags
        .iter()
        .filter(|flag| !(is_arm && ["-m32", "-m64"].contains(flag)));
    let mut arguments = vec![source.into(), "-o".into(), program.clone().into()];
    arguments.extend(flags.map(OsString::from));

    if let Some(port) = env::var_os("RTRACE_HOST_COMPILER") {
        // The host cannot see the guest's own files.
        if !source.starts_with(repository()) {
            let copy = directory.join(source.file_name().unwrap());
            fs::copy(source, &copy).unwrap();
            arguments[0] = copy.into();
        }
        arguments.insert(0, if is_32_bit_arm { "armhf" } else { "arm64" }.into());
        ask_host(port.as_ref(), &arguments, directory);
    } else if is_32_bit_arm {
        // An arm64 machine has the cross compiler's libraries, but not where programs look for them.
        let libraries = "/usr/arm-linux-gnueabihf/lib";
        let loader = format!("-Wl,-rpath,{libraries},-I{libraries}/ld-linux-armhf.so.3");
        let mut gcc = Command::new("arm-linux-gnueabihf-gcc");
        run(gcc.args(arguments).arg(loader)).success();
    } else {
        run(Command::new("gcc").args(arguments)).success();
    }
    program
}

/// `scripts/guest` reads the architecture and gcc's arguments from the file `request` of a directory
/// that both can write to. It answers with the files `messages` and `status`.
fn ask_host(port: &Path, request: &[OsString], directory: &Path) {
    let words = request.iter().flat_map(|word| [word.as_bytes(), b"\0"]);
    fs::write(directory.join("request"), Vec::from_iter(words).concat()).unwrap();
    let line = [directory.as_os_str().as_bytes(), b"\n"].concat();
    let mut port = fs::File::options().write(true).open(port).unwrap();
    port.write_all(&line).unwrap();

    let read = |name| fs::read_to_string(directory.join(name)).unwrap_or_default();
    wait_until("the host has compiled", || !read("status").is_empty());
    assert!(read("status") == "0\n", "gcc failed:\n{}", read("messages"));
}
