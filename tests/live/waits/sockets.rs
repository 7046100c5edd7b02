//! The far ends of local sockets. All are in network namespaces of the test's own.

use super::{assert_block, checked_json, look};

#[test]
fn far_ends_in_a_container_and_across_its_border() {
    let scene = r#"scene "
import ctypes
libc = ctypes.CDLL(None)
def new_network():
    assert libc.unshare(0x40000000) == 0 and os.system('ip link set lo up') == 0
def listen(family, address):
    listener = socket.socket(family); listener.bind(address); listener.listen(0); return listener
def client(text, family, address):
    def body():
        near = socket.socket(family); near.connect(address); near.recv(1)
    task(text, body)
def server(text, listener, accepts):
    task(text, lambda: kept.append(listener.accept()) if accepts else None)
    listener.close()
kept = []
new_network()
server('unix server', listen(socket.AF_UNIX, 'served'), True)
server('unix idler', listen(socket.AF_UNIX, 'idle'), False)
new_network()
server('tcp server', listen(socket.AF_INET6, ('::ffff:127.0.0.1', 81)), True)
server('tcp idler', listen(socket.AF_INET, ('0.0.0.0', 82)), False)
server('acceptor', listen(socket.AF_INET, ('127.0.0.1', 83)), True)
client('unix client', socket.AF_UNIX, 'served')
client('unix early', socket.AF_UNIX, 'idle')
client('tcp client', socket.AF_INET, ('127.0.0.1', 81))
client('tcp early', socket.AF_INET, ('127.0.0.1', 82))
while open('/proc/net/tcp').read().count(' 01 ') < 3: time.sleep(0.01)
ready(); signal.pause()"
        until ls -l /proc/$(pgrep 'tcp server')/fd | grep -c socket | grep -qx 2; do sleep 0.01; done
        /usr/bin/python3 -c "import socket; late = socket.socket(socket.AF_UNIX); late.connect('idle')" &
        settle"#;
    let targets = "-p $(pgrep -d, 'client|early|acceptor'),$!";
    let text = look(&format!(
        "{scene}\nrtrace --waits {targets}; {}",
        checked_json(targets)
    ));
    for lines in [
        [
            "unix client/`#` is in recvfrom(3<UNIX:[`#`->`#``(,served)?`]>)",
            "the other end is held by unix server/`*`, as fd 4",
        ],
        [
            "unix early/`#` is in recvfrom(3<UNIX:[`#`,idle]>)",
            "has not been accepted by unix idler/`*`, as fd 3",
        ],
        [
            "python3/`#` is in connect(3<UNIX:[`#`,idle]>)",
            "has not been accepted by unix idler/`*`, as fd 3 (a guess)",
        ],
        [
            "tcp client/`#` is in recvfrom(3<TCP:[127.0.0.1:`#`->127.0.0.1:81]>)",
            "the other end is held by tcp server/`*`, as fd 4",
        ],
        [
            "tcp early/`#` is in recvfrom(3<TCP:[127.0.0.1:`#`->127.0.0.1:82]>)",
            "has not been accepted by tcp idler/`*`, as fd 3",
        ],
        [
            "acceptor/`#` is in accept4(3<TCP:[127.0.0.1:83]>)",
            "it waits for a connection",
        ],
    ] {
        assert_block(&text, &lines);
    }
}

#[test]
fn a_deadlock_through_a_socket_and_a_pidfd() {
    let text = look(
        r#"scene "
near, far = socket.socketpair()
child = os.fork()
if child == 0: near.close(); name('child'); far.recv(1)
far.close(); name('parent'); ready(); select.select([os.pidfd_open(child)], [], [])"
        rtrace --waits -p $!"#,
    );
    assert_block(
        &text,
        &[
            "DEADLOCK",
            "parent/`#` waits for the end of `#`",
            "child/`#` wants to read 4<UNIX:[`#`->`#`]>, whose other end is held by `#`",
        ],
    );
}
