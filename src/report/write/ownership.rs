//! Whose code a frame is. Only its names can tell, because a recording holds nothing else.
//!
//! A frame that no rule knows is the program's own, since hiding one of those is the worse mistake.

use crate::wire::frames::{Frame, FrameKind};

/// From the furthest from the program's author to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// An interpreter, a virtual machine, or a library of the system.
    Runtime,
    /// The standard library of the program's language.
    Standard,
    /// A dependency that a package manager fetched.
    Package,
    /// The top level of a script in `bin`, which may be the program or may only start it.
    Launcher,
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner<'a> {
    pub rank: Rank,
    /// What to call the library. It is empty for the program itself.
    pub name: &'a str,
}

const OWN: Owner = Rank::Own.called("");

impl Rank {
    const fn called(self, name: &str) -> Owner<'_> {
        Owner { rank: self, name }
    }
}

const SYSTEM_DIRECTORIES: [&str; 4] = ["/lib", "/usr/lib", "/usr/local/lib", "/nix/store/"];
/// These are runtimes wherever they are installed.
const RUNTIME_MODULES: &str = "[vdso] ld-linux ld-linux-x86-64 ld-linux-aarch64 ld-linux-armhf libc libpthread \
    libstdc++ libc++ libgcc_s python libpython node nodejs libnode java libjvm libjava libjli libjimage libnio \
    libnet libzip";
const GO_STANDARD_PACKAGES: &str = "archive bufio bytes cmp compress container context crypto database debug \
    embed encoding errors expvar flag fmt go hash html image index internal io iter log maps math mime net os \
    path plugin reflect regexp runtime slices sort strconv strings sync syscall testing text time unicode \
    unique vendor weak";
const JAVA_STANDARD_PACKAGES: &str = "java javax jdk sun com.sun kotlin scala clojure groovy";
/// A perf map does not say which jar a class came from, so only widely used packages are known.
const JAVA_LIBRARIES: &str = "akka ch.qos.logback com.fasterxml com.google.common com.google.gson \
    com.google.protobuf com.mysql com.zaxxer io.grpc io.micronaut io.netty io.quarkus io.undertow io.vertx \
    jakarta kotlinx okhttp3 okio org.apache org.eclipse org.glassfish org.hibernate org.jboss org.junit \
    org.postgresql org.slf4j org.springframework reactor";
const V8_CODE_KINDS: [&str; 5] = [
    "Builtin:",
    "BytecodeHandler:",
    "Handler:",
    "RegExp:",
    "Stub:",
];

pub fn owner_of<'a>(frame: &Frame<'a>) -> Owner<'a> {
    let [function, file, module] = [frame.function, frame.file, frame.module]
        .map(|name| name.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
    let found = match frame.kind {
        FrameKind::Python => of_python(function, file),
        FrameKind::Jit if file.is_empty() => of_jit_name(function),
        FrameKind::Jit => of_javascript(file),
        FrameKind::Native => of_module(module)
            .or_else(|| of_go(function, file))
            .or_else(|| of_source_file(file))
            .or_else(|| of_symbol(function, file)),
        FrameKind::Cut => None,
    };
    found.unwrap_or(OWN)
}

fn after<'a>(text: &'a str, marks: &[&str]) -> Option<&'a str> {
    marks
        .iter()
        .find_map(|mark| Some(text.rsplit_once(mark)?.1))
}

fn before<'a>(text: &'a str, ends: &[char]) -> &'a str {
    text.split(ends).next().unwrap_or(text)
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn of_python_package(path: &str) -> Option<Owner<'_>> {
    let inside = after(path, &["/site-packages/", "/dist-packages/"])?;
    Some(Rank::Package.called(before(inside, &['/', '.'])))
}

/// The rest of a path in a directory such as `lib/python3.13t`.
fn in_python_library(path: &str) -> Option<&str> {
    let (version, rest) = after(path, &["/lib/python3", "/lib64/python3"])?.split_once('/')?;
    let version = version.trim_end_matches(".zip").trim_end_matches('t');
    let is_version = |letter: char| letter == '.' || letter.is_ascii_digit();
    version.chars().all(is_version).then_some(rest)
}

fn of_python<'a>(function: &str, file: &'a str) -> Option<Owner<'a>> {
    let standard = || {
        let inside = file
            .strip_prefix("<frozen ")
            .or_else(|| in_python_library(file))?;
        Some(Rank::Standard.called(before(inside, &['/', '.', '>'])))
    };
    let launcher = || {
        let name = after(file, &["/bin/"]).filter(|name| !name.contains('/'))?;
        (function == "<module>").then_some(Rank::Launcher.called(name))
    };
    of_python_package(file).or_else(standard).or_else(launcher)
}

fn of_javascript(file: &str) -> Option<Owner<'_>> {
    if file.starts_with("node:") {
        return Some(Rank::Standard.called("node"));
    }
    let inside = after(file, &["/node_modules/"])?;
    let parts = if inside.starts_with('@') { 2 } else { 1 };
    let end = inside.match_indices('/').nth(parts - 1);
    Some(Rank::Package.called(&inside[..end.map_or(inside.len(), |end| end.0)]))
}

/// The JVM writes a method as `int a.b.Class.method(long)`.
fn of_jit_name(function: &str) -> Option<Owner<'_>> {
    if function.is_empty() {
        return Some(Rank::Runtime.called("unnamed code"));
    }
    if V8_CODE_KINDS.iter().any(|kind| function.starts_with(kind)) {
        return Some(Rank::Runtime.called("node"));
    }
    if function == "Interpreter" {
        return Some(Rank::Runtime.called("interpreted Java"));
    }
    if function.starts_with("StubRoutines")
        || ["stub", "Blob", "adapters"]
            .iter()
            .any(|end| function.ends_with(end))
    {
        return Some(Rank::Runtime.called("libjvm"));
    }
    let method = before(function, &['(']).rsplit(' ').next()?;
    let package_in = |list: &'static str| {
        let holds = |package: &&str| {
            method
                .strip_prefix(package)
                .is_some_and(|rest| rest.starts_with('.'))
        };
        list.split(' ').find(holds)
    };
    let standard = package_in(JAVA_STANDARD_PACKAGES).map(|name| Rank::Standard.called(name));
    standard.or_else(|| Some(Rank::Package.called(package_in(JAVA_LIBRARIES)?)))
}

fn of_module(module: &str) -> Option<Owner<'_>> {
    let file = module.rsplit('/').next()?;
    let name = before(file, &['.']);
    let unversioned =
        name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '-');
    if let Some(package) = of_python_package(module).or_else(|| of_javascript(module)) {
        // Its machine code is further from the user than its Python or JavaScript is.
        return Some(Rank::Runtime.called(package.name));
    }
    if name.starts_with("ld-musl-") {
        return Some(Rank::Runtime.called("libc"));
    }
    if in_python_library(module).is_some() {
        return Some(Rank::Runtime.called("python"));
    }
    if is_in(RUNTIME_MODULES, unversioned) || is_in(RUNTIME_MODULES, name) {
        let is_loader = name.starts_with("ld-");
        return Some(Rank::Runtime.called(if is_loader { "ld.so" } else { unversioned }));
    }
    let is_system = SYSTEM_DIRECTORIES
        .iter()
        .any(|start| module.starts_with(start));
    (is_system && file.contains(".so")).then_some(Rank::Standard.called(name))
}

/// A function is named as `net/http.(*Server).Serve`.
fn of_go<'a>(function: &'a str, file: &'a str) -> Option<Owner<'a>> {
    let is_assembly = file.ends_with(".s");
    (file.ends_with(".go") || is_assembly).then_some(())?;
    // The module cache adds the version to a directory's name, and so does -trimpath.
    if let Some((module, _)) = file
        .split_once("@v")
        .filter(|(module, _)| !module.ends_with("/toolchain"))
    {
        return Some(Rank::Package.called(after(module, &["/pkg/mod/"]).unwrap_or(module)));
    }
    let path = before(function, &['(', '[']);
    let last_part = path.rfind('/').map_or(0, |slash| slash + 1);
    let package = &path[..last_part + before(&path[last_part..], &['.']).len()];
    if is_in(GO_STANDARD_PACKAGES, before(package, &['/'])) {
        return Some(Rank::Standard.called(package));
    }
    if is_assembly && file.contains("runtime/") {
        return Some(Rank::Standard.called("runtime"));
    }
    file.contains("/vendor/")
        .then_some(Rank::Package.called(package))
}

fn of_source_file(file: &str) -> Option<Owner<'_>> {
    if let Some(inside) = after(file, &["/registry/src/", "/git/checkouts/"]) {
        // The registry has a directory for each index, and a checkout has one for each commit.
        let name = inside
            .split('/')
            .nth(usize::from(file.contains("/registry/src/")))?;
        return Some(Rank::Package.called(name));
    }
    let rust = [
        "/rustc/",
        "/rust/deps/",
        "library/std/",
        "library/core/",
        "library/alloc/",
    ];
    if rust.iter().any(|start| file.starts_with(start)) || file.contains("/rustlib/src/") {
        return Some(Rank::Standard.called("std"));
    }
    if file.contains("/include/c++/") {
        return Some(Rank::Standard.called("std"));
    }
    if file.starts_with("/usr/include/") || file.starts_with("/usr/lib/gcc/") {
        return Some(Rank::Standard.called("system headers"));
    }
    file.contains("../sysdeps/")
        .then_some(Rank::Runtime.called("libc"))
}

/// For what is linked into the program and has no debug information.
fn of_symbol(function: &str, file: &str) -> Option<Owner<'static>> {
    file.is_empty().then_some(())?;
    let path = function.trim_start_matches(['<', '&']);
    // In `<Vec<T> as mine::Trait>::method`, the code may be that of the trait's crate.
    let is_standard = |path: &str| is_in("std core alloc __gnu_cxx __rustc", before(path, &[':']));
    let of_trait = after(path, &[" as "]);
    if path.contains("::") && is_standard(path) && of_trait.is_none_or(is_standard) {
        return Some(Rank::Standard.called("std"));
    }
    // C reserves these names for its implementation.
    let is_reserved =
        (function.starts_with("__") && !function.contains("_MOD_")) || function.starts_with("_IO_");
    (is_reserved
        || is_in(
            "_start start_thread clone clone3 libc_start_main_stage2",
            function,
        ))
    .then_some(Rank::Runtime.called("libc"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line has a kind, a function, a file and a module, and then a rank and a name.
    const CASES: &str = "
        python|view|/srv/app/views.py||Own|
        python|<module>|<string>||Own|
        python|load|/srv/lib/python3-tools/a.py||Own|
        python|main|/usr/local/bin/tool||Own|
        python|<module>|/srv/venv/bin/flask||Launcher|flask
        python|Flask.wsgi_app|/srv/venv/lib/python3.12/site-packages/flask/app.py||Package|flask
        python|f|/usr/lib/python3/dist-packages/six.py||Package|six
        python|f|/opt/conda/lib/python3.14t/http/server.py||Standard|http
        python|f|/usr/lib64/python3.9/threading.py||Standard|threading
        python|f|<frozen importlib._bootstrap>||Standard|importlib
        jit|handle|/app/index.js||Own|
        jit|f|/app/node_modules/a/node_modules/@aws/s3/lib/x.js||Package|@aws/s3
        jit|f|file:///app/node_modules/express/lib/router.js||Package|express
        jit|openSync|node:fs||Standard|node
        jit|Builtin:JSEntry|||Runtime|node
        jit||||Runtime|unnamed code
        jit|Interpreter|||Runtime|interpreted Java
        jit|StubRoutines (1)|||Runtime|libjvm
        jit|java.lang.String com.shop.Cart.name(java.util.List)|||Own|
        jit|void javaland.Main.run()|||Own|
        jit|boolean java.io.File.exists()|||Standard|java
        jit|void io.netty.Loop.run()|||Package|io.netty
        native|main|/src/app.c|/src/app|Own|
        native|parse||/opt/app/lib/libparse.so.1|Own|
        native|||/usr/lib/git-core/git|Own|
        native|__solver_MOD_step||/src/model|Own|
        native|open|./io/open64.c|/usr/lib/aarch64-linux-gnu/libc.so.6|Runtime|libc
        native|open||/lib/ld-musl-x86_64.so.1|Runtime|libc
        native|||/lib64/ld-linux-x86-64.so.2|Runtime|ld.so
        native|SSL_read||/usr/lib64/libssl.so.3|Standard|libssl
        native|_start||/src/app|Runtime|libc
        native|PyObject_Call|Objects/call.c|/opt/conda/bin/python3.14t|Runtime|python
        native|f||/opt/py/lib/python3.12/lib-dynload/_ssl.cpython-312.so|Runtime|python
        native|f||/v/lib/python3.12/site-packages/numpy/_core/_m.so|Runtime|numpy
        native|JavaMain||/opt/jdk/lib/libjli.so|Runtime|libjli
        native|f|/usr/include/c++/12/bits/std_function.h|/app|Standard|std
        native|main.run|/home/u/go/src/app/main.go|/app|Own|
        native|shop/internal/os.Open|/src/shop/internal/os/a.go|/app|Own|
        native|net/http.(*conn).serve|/usr/local/go/src/net/http/server.go|/app|Standard|net/http
        native|os.Open|/go/pkg/mod/golang.org/toolchain@v0.0.1-go1.24/src/os/file.go|/app|Standard|os
        native|runtime.goexit|runtime/asm_arm64.s|/app|Standard|runtime
        native|github.com/a/b.F|/go/pkg/mod/github.com/a/b@v1.2.0/f.go|/app|Package|github.com/a/b
        native|github.com/a/b.F[...]|/src/vendor/github.com/a/b/f.go|/app|Package|github.com/a/b
        native|app::main|/src/app/src/main.rs|/app|Own|
        native|<alloc::vec::Vec<T> as app::Load>::load||/app|Own|
        native|<std::fs::File as std::io::Read>::read||/app|Standard|std
        native|open|/rustc/0123abc/library/std/src/fs.rs|/app|Standard|std
        native|poll|/u/.cargo/registry/src/index.crates.io-19/tokio-1.4.0/src/a.rs|/app|Package|tokio-1.4.0";

    #[test]
    fn each_frame_has_its_owner() {
        for case in CASES.lines().skip(1) {
            let fields: Vec<_> = case.trim_start().split('|').collect();
            let kind = match fields[0] {
                "python" => FrameKind::Python,
                "jit" => FrameKind::Jit,
                _ => FrameKind::Native,
            };
            let frame = Frame {
                function: fields[1].as_bytes(),
                file: fields[2].as_bytes(),
                module: fields[3].as_bytes(),
                ..Frame::unknown(kind)
            };
            let Owner { rank, name } = owner_of(&frame);
            assert_eq!([&format!("{rank:?}"), name], fields[4..], "{case}");
        }
    }
}
