use std::fs::{self, File};
use std::io::Read;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use bytemuck::Zeroable;
use nix::fcntl::{OFlag, openat};
use nix::sched::{CloneFlags, unshare};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockProtocol, SockType};
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, chroot, fork};
use rtrace_beauty::descriptor::{Descriptor, Endpoints, Socket};
use rtrace_trace::internal::wire::descriptor::{SocketDescription, parse};

use super::*;
use crate::for_tests::cannot_run;

/// A stopped copy of this process, with the descriptors that it was told to keep.
struct Child(u32);

impl Child {
    /// `None` if `prepare`, which may make only syscalls, has failed.
    fn after(kept: &[&dyn AsRawFd], prepare: impl FnOnce() -> nix::Result<()>) -> Option<Child> {
        // SAFETY: the child makes only syscalls.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => {
                // Other tests wait for their own pipes and files to be closed.
                for fd in (3..1024).filter(|&fd| kept.iter().all(|it| it.as_raw_fd() != fd)) {
                    // SAFETY: the child never uses or drops what owns these.
                    unsafe { libc::close(fd) };
                }
                if prepare().is_ok() {
                    let _ = kill(Pid::this(), Signal::SIGSTOP);
                }
                // SAFETY: it takes no pointer.
                unsafe { libc::_exit(0) }
            }
            ForkResult::Parent { child } => {
                let status = waitpid(child, Some(WaitPidFlag::WUNTRACED)).unwrap();
                let is_ready = matches!(status, WaitStatus::Stopped(..));
                if !is_ready {
                    cannot_run("user namespaces are not allowed");
                }
                is_ready.then(|| Child(child.as_raw() as u32))
            }
        }
    }

    fn with(kept: &[&dyn AsRawFd]) -> Child {
        Child::after(kept, || Ok(())).unwrap()
    }

    fn describe(&self, fd: i32, all: bool) -> Option<(Descriptor, Described)> {
        let mut out = Vec::new();
        let described = Describer::default().describe(self.0, self.0, fd, all, &mut out);
        assert_eq!(described.is_none(), out.is_empty());
        described.map(|described| (parse(&out, described.is_cut).unwrap(), described))
    }

    fn all(&self, fd: &impl AsRawFd) -> Descriptor {
        self.describe(fd.as_raw_fd(), true).unwrap().0
    }

    fn socket(&self, fd: &impl AsRawFd) -> Socket {
        match self.all(fd) {
            Descriptor::Socket(socket) => socket,
            other => panic!("{other:?} is no socket"),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let pid = Pid::from_raw(self.0 as i32);
        kill(pid, Signal::SIGKILL).unwrap();
        waitpid(pid, None).unwrap();
    }
}

fn file(path: impl AsRef<Path>, deleted: bool) -> Descriptor {
    Descriptor::File(rtrace_beauty::descriptor::File {
        path: path.as_ref().as_os_str().as_encoded_bytes().to_vec(),
        deleted,
        cut: false,
    })
}

fn inode(fd: &impl AsFd) -> u64 {
    fstat(fd).unwrap().st_ino
}

fn new_socket(family: AddressFamily, kind: SockType, protocol: Option<SockProtocol>) -> OwnedFd {
    socket::socket(family, kind, SockFlag::SOCK_CLOEXEC, protocol).unwrap()
}

#[test]
fn deleted_files_are_told_from_those_that_are_named_so() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().canonicalize().unwrap().join(name);
    let names = ["plain", "a", "a (deleted)", "b (deleted)", "linked"];
    let files = names.map(|name| File::create(path(name)).unwrap());
    fs::hard_link(path("linked"), path("other")).unwrap();
    let deleted = ["a", "b (deleted)", "linked"];
    for name in deleted {
        fs::remove_file(path(name)).unwrap();
    }
    let child = Child::with(&files.each_ref().map(|file| file as &dyn AsRawFd));
    for (name, open) in names.iter().zip(&files) {
        assert_eq!(child.all(open), file(path(name), deleted.contains(name)));
    }
    let cwd = child.describe(libc::AT_FDCWD, false).unwrap().0;
    assert_eq!(cwd, file(std::env::current_dir().unwrap(), false));
    for fd in [-1, i32::MAX, ROOT_FD as i32] {
        assert_eq!(child.describe(fd, true), None);
    }
}

#[test]
fn what_has_no_path_is_described_only_on_request() {
    let (pipe, _writer) = std::io::pipe().unwrap();
    let event = nix::sys::eventfd::EventFd::new().unwrap();
    let namespace = File::open("/proc/self/ns/net").unwrap();
    let memory = memfd_create(c"a//b", MFdFlags::MFD_CLOEXEC).unwrap();
    let udp = new_socket(AddressFamily::Inet, SockType::Datagram, None);
    let child = Child::with(&[&pipe, &event, &namespace, &memory, &udp]);
    let (kind, name) = (b"net".to_vec(), b"[eventfd]".to_vec());
    let expected = [
        Descriptor::Pipe {
            inode: inode(&pipe),
        },
        Descriptor::Anonymous { name },
        Descriptor::Unnamed {
            kind,
            inode: inode(&namespace),
        },
    ];
    for (fd, expected) in [pipe.as_fd(), event.as_fd(), namespace.as_fd()]
        .iter()
        .zip(expected)
    {
        assert_eq!(child.all(fd), expected);
        assert_eq!(child.describe(fd.as_raw_fd(), false), None);
    }
    assert_eq!(child.describe(udp.as_raw_fd(), false), None);
    assert_eq!(child.all(&memory), file("/memfd:a//b", true));
}

#[test]
fn paths_start_at_the_threads_own_root() {
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path().canonicalize().unwrap();
    let jail = top.join("jail");
    fs::create_dir(&jail).unwrap();
    let inside = File::create(jail.join("in (deleted)")).unwrap();
    let outside = File::create(top.join("jailer")).unwrap();
    for (mounts, inner_path, is_outside_root) in [
        (CloneFlags::empty(), "/in (deleted)".into(), false),
        (CloneFlags::CLONE_NEWNS, jail.join("in (deleted)"), true),
    ] {
        let enter = || unshare(CloneFlags::CLONE_NEWUSER | mounts).and_then(|()| chroot(&jail));
        let Some(child) = Child::after(&[&inside, &outside], enter) else {
            return;
        };
        let describe = |fd| {
            child
                .describe(fd, false)
                .map(|it| (it.0, it.1.is_outside_root))
        };
        let expected = (file(inner_path, false), is_outside_root);
        assert_eq!(describe(inside.as_raw_fd()), Some(expected));
        let expected = (file(top.join("jailer"), false), true);
        assert_eq!(describe(outside.as_raw_fd()), Some(expected));
        assert_eq!(describe(ROOT_FD as i32).unwrap().0, file(&jail, false));
    }
}

#[test]
fn a_path_too_long_for_proc_keeps_its_end() {
    let top = tempfile::tempdir().unwrap();
    let name = "d".repeat(199);
    let mut directory = OwnedFd::from(File::open(top.path()).unwrap());
    for _ in 0..25 {
        mkdirat(&directory, &*name, Mode::S_IRWXU).unwrap();
        directory = openat(&directory, &*name, OFlag::O_CLOEXEC, Mode::empty()).unwrap();
    }
    let flags = OFlag::O_CREAT | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
    let deep = openat(&directory, "f", flags, Mode::S_IRWXU).unwrap();
    let child = Child::with(&[&directory, &deep]);
    for (fd, last) in [(&directory, ""), (&deep, "/f")] {
        let expected = Descriptor::File(rtrace_beauty::descriptor::File {
            path: (format!("/{name}").repeat(21) + last).into_bytes(),
            deleted: false,
            cut: true,
        });
        assert_eq!(child.all(fd), expected);
    }
}

#[test]
fn sockets_have_the_same_endpoints_from_a_copy_and_from_the_tables() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().ok();
    let tcp = TcpStream::connect(server.unwrap()).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let unix_listener = UnixListener::bind(&path).unwrap();
    let unix = UnixStream::connect(&path).unwrap();
    let accepted = unix_listener.accept().unwrap().0;
    let protocol = Some(SockProtocol::NetlinkSockDiag);
    let netlink = new_socket(AddressFamily::Netlink, SockType::Raw, protocol);
    socket::bind(netlink.as_raw_fd(), &socket::NetlinkAddr::new(0, 0)).unwrap();
    let port = socket::getsockname::<socket::NetlinkAddr>(netlink.as_raw_fd());
    let port = port.unwrap().pid();

    let child = Child::with(&[&listener, &tcp, &udp, &unix, &netlink]);
    let inet = |local, peer| Endpoints::Inet { local, peer };
    let to_server = Endpoints::Unix {
        peer_inode: Some(inode(&accepted)),
        name: Vec::new(),
        peer_name: path.into_os_string().into_encoded_bytes(),
    };
    for (fd, name, endpoints) in [
        (listener.as_fd(), "TCP", inet(server, None)),
        (tcp.as_fd(), "TCP", inet(tcp.local_addr().ok(), server)),
        (udp.as_fd(), "UDP", inet(udp.local_addr().ok(), None)),
        (unix.as_fd(), "UNIX", to_server),
        (netlink.as_fd(), "NETLINK", Endpoints::Netlink { port }),
    ] {
        let copied = child.socket(&fd);
        assert!(copied.protocol_name.starts_with(name.as_bytes()));
        assert_eq!((copied.inode, &copied.endpoints), (inode(&fd), &endpoints));

        let mut listed = SocketDescription::zeroed();
        listed.protocol_name[..copied.protocol_name.len()].copy_from_slice(&copied.protocol_name);
        socket_tables::look_up(child.0, copied.inode, &mut Default::default(), &mut listed);
        let mut payload = Vec::new();
        push_header(&mut payload, fd_kind::SOCKET, copied.inode, false);
        payload.extend(bytes_of(&listed));
        assert_eq!(parse(&payload, false), Some(Descriptor::Socket(copied)));
    }
    assert!(child.describe(netlink.as_raw_fd(), false).is_some());
}

type TakesAddress = unsafe extern "C" fn(i32, *const libc::sockaddr, libc::socklen_t) -> i32;

fn call_with_port(call: TakesAddress, socket: &impl AsRawFd, port: u16) {
    let mut address = [0u8; 16];
    address[..2].copy_from_slice(&(libc::AF_INET as u16).to_ne_bytes());
    address[2..4].copy_from_slice(&port.to_be_bytes());
    address[4..8].copy_from_slice(&[127, 0, 0, 1]);
    // SAFETY: the kernel reads the 16 bytes of `address`.
    unsafe { call(socket.as_raw_fd(), address.as_ptr().cast(), 16) };
}

#[test]
fn a_refused_socket_has_no_endpoints_and_keeps_its_error() {
    let closed = new_socket(AddressFamily::Inet, SockType::Stream, None);
    let closed = TcpListener::from(closed);
    call_with_port(libc::bind, &closed, 0);
    let address = closed.local_addr().unwrap();
    let mut tcp = TcpStream::from(new_socket(AddressFamily::Inet, SockType::Stream, None));
    tcp.set_nonblocking(true).unwrap();
    call_with_port(libc::connect, &tcp, address.port());
    let mut ready = [nix::poll::PollFd::new(
        tcp.as_fd(),
        nix::poll::PollFlags::POLLOUT,
    )];
    nix::poll::poll(&mut ready, None::<u8>).unwrap();

    let child = Child::with(&[&tcp, &closed]);
    let inet = |local| Endpoints::Inet { local, peer: None };
    assert_eq!(child.socket(&tcp).endpoints, inet(None));
    assert_eq!(child.socket(&closed).endpoints, inet(Some(address)));
    let error = tcp.read(&mut [0]).unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::ECONNREFUSED));
}

#[test]
fn a_peer_is_found_in_another_network_namespace() {
    let places = [(); 2].map(|()| File::open("/dev/null").unwrap());
    let Some(child) = Child::after(&[&places[0], &places[1]], || {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        let (one, other) = socket::socketpair(
            AddressFamily::Unix,
            SockType::Datagram,
            None,
            SockFlag::empty(),
        )?;
        for (end, place) in [one, other].iter().zip(&places) {
            // SAFETY: the child never uses the descriptors that this replaces.
            unsafe { libc::dup2(end.as_raw_fd(), place.as_raw_fd()) };
        }
        Ok(())
    }) else {
        return;
    };
    let peer = format!("/proc/{}/fd/{}", child.0, places[1].as_raw_fd());
    let expected = Endpoints::Unix {
        peer_inode: Some(fs::metadata(peer).unwrap().ino()),
        name: Vec::new(),
        peer_name: Vec::new(),
    };
    assert_eq!(child.socket(&places[0]).endpoints, expected);
}
