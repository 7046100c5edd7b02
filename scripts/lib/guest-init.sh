#!/busybox sh
# shellcheck shell=dash
# Process 1 of a guest. First, from the initramfs, it makes the host's root the guest's;
# then, run again inside that root, it runs the job and powers off.
set -e
bb=/run/guest/busybox

# Builds a root in the current directory from another architecture's programs, and the host's other files.
assemble_root() {
    local own=/host$1 path name
    $bb mkdir -p proc sys dev run tmp var/tmp mnt usr etc
    for name in usr etc; do $bb mount --bind "$own/$name" $name; done
    for name in bin sbin lib; do $bb ln -s usr/$name $name; done
    for path in /host/*; do
        name=${path##*/}
        if [ -d "$path" ] && [ ! -L "$path" ] && [ ! -e "$name" ]; then
            $bb mkdir "$name"
            $bb mount --bind "$path" "$name"
        fi
    done
}

enter_host_root() {
    local bb=/busybox options=trans=virtio,version=9p2000.L,msize=512000
    for module in /modules/*; do $bb insmod "$module"; done
    $bb mkdir /host /root-to-be
    $bb mount -t 9p -o "$options,ro,cache=loose" host /host
    if [ -e /job/root ]; then
        $bb mount -t tmpfs -o mode=755 root /root-to-be
        cd /root-to-be
        assemble_root "$($bb cat /job/root)"
    else
        $bb mount --bind /host /root-to-be
        cd /root-to-be
    fi
    $bb mount -t proc proc proc
    $bb mount -t sysfs sysfs sys
    $bb mount -t cgroup2 cgroup2 sys/fs/cgroup
    $bb mount -t tracefs tracefs sys/kernel/tracing
    $bb mount -t devtmpfs devtmpfs dev
    $bb mkdir dev/pts dev/shm dev/mqueue
    $bb mount -t devpts -o ptmxmode=666 devpts dev/pts
    for scratch in dev/shm run tmp var/tmp; do $bb mount -t tmpfs tmpfs "$scratch"; done
    $bb ln -s /proc/self/fd dev/fd
    $bb ln -s fd/0 dev/stdin
    $bb ln -s fd/1 dev/stdout
    $bb ln -s fd/2 dev/stderr

    while read -r path; do
        if [ -d "/host$path" ]; then $bb mkdir -p ".$path"; else $bb touch ".$path"; fi
        $bb mount --bind "/host$path" ".$path"
    done </job/visible
    local index=0
    while read -r path; do
        $bb mkdir -p ".$path"
        $bb mount -t 9p -o "$options,cache=mmap" "share$index" ".$path"
        index=$((index + 1))
    done </job/shared

    $bb mkdir run/guest
    $bb cp /busybox /init /job/* run/guest
    exec $bb switch_root /root-to-be /run/guest/busybox sh /run/guest/init run
}

# The device of the virtio port called $1. The host announces its ports a little after boot.
port() {
    local name
    until name=$($bb grep -lsx "$1" /sys/class/virtio-ports/*/name); do $bb sleep 0.05; done
    name=${name%/name}
    echo "/dev/${name##*/}"
}

run_job() {
    cd /run/guest
    $bb ip link set lo up
    $bb hostname guest
    echo /run/guest/modprobe >/proc/sys/kernel/modprobe

    if [ -e root ]; then
        $bb mkfifo -m 666 compile
        # Open for writing too, the pipe does not end with its first request.
        $bb cat <>compile >"$(port compile)" &
    fi

    # A port can be opened only once, so the job gets pipes, which /dev/stdout can reopen.
    $bb mkfifo -m 666 stdout stderr
    $bb cat stdout >"$(port stdout)" &
    local out=$!
    $bb cat stderr >"$(port stderr)" &
    local err=$! status=0
    $bb setsid /bin/bash command </dev/null >stdout 2>stderr &
    wait $! || status=$?
    # What is left may hold the pipes open. Not every busybox has killall5.
    local task
    for task in /proc/[0-9]*; do
        case ${task#/proc/} in
        "$$" | "$out" | "$err") ;;
        *) kill -9 "${task#/proc/}" 2>/dev/null || true ;;
        esac
    done
    wait $out $err
    echo $status >"$(port status)"
    $bb sync
    $bb reboot -f
}

if [ "${1-}" = run ]; then run_job; else enter_host_root; fi
