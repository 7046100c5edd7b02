//! Debug files from servers. Each test has a network of its own, with only a loopback device.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use super::names::{own_frames, prepare};
use super::native::{assert_three, build};
use super::{FLAGS, Stack, marked, send_byte};
use crate::support::{Running, as_user, program, rtrace, run, scratch, under_both, wait_until};

const ADDRESS: &str = "127.0.0.1:8002";
const BUILD_ID: &str = "0123456789abcdef";

/// A stripped `app`, and its debug file in `served/`.
struct Site(TempDir);

impl Site {
    fn new() -> Option<Self> {
        let busybox = program("busybox")?;
        // This moves only the test's thread, and what it starts.
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        run(Command::new(busybox).args(["ip", "link", "set", "lo", "up"])).success();
        let site = Self(scratch());
        let built = build("three.c", &[&format!("-Wl,--build-id=0x{BUILD_ID}")]);
        site.prepare(&format!(
            "mkdir served; objcopy --only-keep-debug {built:?} served/app.debug
            objcopy -S {built:?} app"
        ));
        Some(site)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn prepare(&self, script: &str) {
        prepare(self.0.path(), script);
    }

    fn serve(&self, server: &mut Command) -> Running {
        let server = Running::start(server.current_dir(self.path("served")));
        wait_until("the server listens", || TcpStream::connect(ADDRESS).is_ok());
        server
    }

    fn serve_by_debuginfod(&self) -> Option<Running> {
        let mut command = as_user(program("debuginfod")?);
        let server = self.serve(command.args(["-F", "-p", "8002", "-d", "../index", "."]));
        let finder = program("debuginfod-find")?;
        wait_until("the server has scanned its files", || {
            let cache = scratch();
            let mut find = as_user(&finder);
            find.args(["debuginfo", BUILD_ID]).env_clear();
            find.env("DEBUGINFOD_URLS", format!("http://{ADDRESS}"));
            let found = find.env("DEBUGINFOD_CACHE_PATH", cache.path()).output();
            found.unwrap().status.success()
        });
        Some(server)
    }

    /// Traces `script`, with the trace in the file `trace`.
    fn start(&self, scheme: &str, script: &str) -> Running {
        let mut command = rtrace();
        command
            .args(FLAGS)
            .args(["-o", "trace", "--", "sh", "-c", script]);
        for name in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "SSL_CERT_DIR"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command
            .env("DEBUGINFOD_URLS", format!("{scheme}://{ADDRESS}/"))
            .env("DEBUGINFOD_CACHE_PATH", self.path("cache"))
            .env("SSL_CERT_FILE", self.path("trusted.pem"));
        Running::start(command.current_dir(self.0.path()))
    }

    fn stacks(&self) -> Vec<Stack> {
        let text = fs::read_to_string(self.path("trace")).unwrap_or_default();
        let whole_lines = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        marked(whole_lines)
            .into_iter()
            .map(|(_, stack)| stack)
            .collect()
    }

    /// Runs `app` once, and returns its stack and the notices.
    fn trace_once(&self, scheme: &str) -> (Stack, String) {
        let notices = self.start(scheme, "./app").finish().success().stderr;
        (self.stacks().remove(0), notices)
    }

    /// Runs `app` again and again in one trace, until its frames have names.
    fn trace_until_named(&self, scheme: &str) -> String {
        let tracer = self.start(scheme, "while read go; do ./app; done");
        let is_named = |stack: &Stack| !stack.within("three.c").is_empty();
        let mut runs = 0;
        wait_until("the frames have names", || {
            let stacks = self.stacks();
            if stacks.len() == runs {
                send_byte(&tracer);
                runs += 1;
            }
            stacks.last().is_some_and(is_named)
        });
        let notices = tracer.finish().success().stderr;
        assert_three(self.stacks().last().unwrap());
        notices
    }

    #[track_caller]
    fn assert_unnamed(&self, stack: &Stack) {
        assert_eq!(
            own_frames(stack, &self.path("app")),
            [("", 0); 4],
            "{stack:#?}"
        );
    }

    fn cached(&self) -> Option<Vec<u8>> {
        fs::read(self.path(&format!("cache/{BUILD_ID}/debuginfo"))).ok()
    }
}

under_both!(frames_get_names_once_the_file_has_come_and_at_once_in_the_next_trace);
fn frames_get_names_once_the_file_has_come_and_at_once_in_the_next_trace() {
    let Some(site) = Site::new() else { return };
    let Some(server) = site.serve_by_debuginfod() else {
        return;
    };
    let notices = site.trace_until_named("http");
    assert!(notices.contains("after its first frames"), "{notices}");
    assert_eq!(site.cached(), fs::read(site.path("served/app.debug")).ok());

    drop(server);
    assert_three(&site.trace_once("http").0);
    // elfutils finds the file in the same cache, though its server has gone.
    let mut find = as_user("debuginfod-find");
    find.args(["debuginfo", BUILD_ID]).env_clear();
    find.env("DEBUGINFOD_URLS", format!("http://{ADDRESS}"));
    run(find.env("DEBUGINFOD_CACHE_PATH", site.path("cache"))).success();
}

/// As after `sudo -E`.
#[test]
fn root_writes_to_another_user_s_cache_as_that_user() {
    const USER: u32 = 4321;
    let Some(site) = Site::new() else { return };
    let Some(_server) = site.serve_by_debuginfod() else {
        return;
    };
    site.prepare(&format!(
        "chmod 755 .; mkdir cache forbidden; ln -s ../forbidden cache/{BUILD_ID}
        chown -hR {USER}:{USER} cache"
    ));
    let notices = site.trace_once("http").1;
    assert!(notices.contains("Permission denied"), "{notices}");
    assert_eq!(fs::read_dir(site.path("forbidden")).unwrap().count(), 0);

    site.prepare(&format!("rm cache/{BUILD_ID}"));
    site.trace_until_named("http");
    for made in ["", "debuginfo"] {
        let made = site.path("cache").join(BUILD_ID).join(made);
        assert_eq!(made.metadata().unwrap().uid(), USER, "{made:?}");
    }
}

under_both!(the_file_that_dwz_made_is_fetched_too);
fn the_file_that_dwz_made_is_fetched_too() {
    let Some(site) = program("dwz").and_then(|_| Site::new()) else {
        return;
    };
    site.prepare(
        r#"gcc -O1 -g "$0/three.c" -o served/sibling
        dwz -m served/shared -M /nowhere/shared served/app.debug served/sibling; rm served/sibling"#,
    );
    let Some(_server) = site.serve_by_debuginfod() else {
        return;
    };
    site.trace_until_named("http");
    let shared = fs::read(site.path("served/shared")).ok();
    let mut cached = fs::read_dir(site.path("cache")).unwrap();
    assert!(cached.any(|entry| fs::read(entry.unwrap().path().join("debuginfo")).ok() == shared));
}

under_both!(a_server_that_never_answers_holds_up_no_call);
fn a_server_that_never_answers_holds_up_no_call() {
    let Some(site) = Site::new() else { return };
    let _silent = TcpListener::bind(ADDRESS).unwrap();
    let tracer = site.start("http", "./app; ./app; read go; :");
    wait_until("both calls are shown", || site.stacks().len() == 2);
    site.assert_unnamed(&site.stacks()[1]);
    let notices = tracer.finish().success().stderr;
    assert!(notices.contains("debuginfod has not yet sent"), "{notices}");
    assert_eq!(site.cached(), None);
}

under_both!(https_is_used_with_a_trusted_certificate_and_a_wrong_file_never);
fn https_is_used_with_a_trusted_certificate_and_a_wrong_file_never() {
    let Some(site) = program("openssl").and_then(|_| Site::new()) else {
        return;
    };
    let served = format!("served/buildid/{BUILD_ID}");
    site.prepare(&format!(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out own.pem -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        mkdir -p {served}; cp /bin/true {served}/debuginfo; : >trusted.pem"
    ));
    let mut openssl = as_user("openssl");
    openssl.args(["s_server", "-WWW", "-accept", ADDRESS]);
    let _server = site.serve(openssl.args(["-key", "../key.pem", "-cert", "../own.pem"]));

    for (change, cause) in [
        (":", "invalid peer certificate"),
        (
            "cp own.pem trusted.pem",
            "something other than the debug file",
        ),
    ] {
        site.prepare(change);
        let (stack, notices) = site.trace_once("https");
        site.assert_unnamed(&stack);
        assert!(notices.contains(cause), "{notices}");
        assert_eq!(site.cached(), None);
    }
    site.prepare(&format!("cp served/app.debug {served}/debuginfo"));
    site.trace_until_named("https");
}
