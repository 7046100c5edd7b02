//! What `msgctl`, `semctl` and `shmctl` read and write. The structs end at their last used member.
//! At entry they are settings, of which the kernel takes only a few members.

use crate::prelude::*;

/// `struct ipc64_perm`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Permissions {
    key: u32,
    owner: [u32; 2],
    creator: [u32; 2],
    mode: u32,
    unused: [u64; 3],
}

/// A struct of a 32-bit program: the nine words of its permissions, and then its other members.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Narrow<Members>([u32; 9], Members);

/// In a 32-bit program, a time has a word for each half.
type SplitTime = [u32; 2];

fn join_time([low, high]: SplitTime) -> i64 {
    i64::from(high) << 32 | i64::from(low)
}

impl From<[u32; 9]> for Permissions {
    fn from(words: [u32; 9]) -> Self {
        padded(bytemuck::cast_slice(&words))
    }
}

impl Permissions {
    fn write(&self, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("uid").id(self.owner[0]);
            out.field("gid").id(self.owner[1]);
            out.field("mode").octal(self.mode as u16);
            if when == When::Exit {
                out.field("key").uint(self.key);
                out.field("cuid").id(self.creator[0]);
                out.field("cgid").id(self.creator[1]);
            }
        });
    }
}

/// One field for each of the `names`, which are parted by spaces.
fn write_numbers<T: Copy + Into<i128>>(names: &str, numbers: &[T], out: &mut dyn Sink) {
    for (name, &number) in names.split(' ').zip(numbers) {
        match number.into() {
            negative @ ..0 => out.field(name).int(negative as i64),
            other => out.field(name).uint(other as u64),
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Queue {
    permissions: Permissions,
    times: [i64; 3],
    bytes: u64,
    messages: u64,
    capacity: u64,
    last_sender: i32,
    last_receiver: i32,
}

impl From<Narrow<[u32; 11]>> for Queue {
    fn from(Narrow(permissions, members): Narrow<[u32; 11]>) -> Self {
        let [times @ .., bytes, messages, capacity, sender, receiver] = members;
        Queue {
            permissions: permissions.into(),
            times: bytemuck::cast::<_, [SplitTime; 3]>(times).map(join_time),
            bytes: bytes.into(),
            messages: messages.into(),
            capacity: capacity.into(),
            last_sender: sender as i32,
            last_receiver: receiver as i32,
        }
    }
}

impl Struct for Queue {
    layouts!(of::<Narrow<[u32; 11]>>());

    fn decode(&self, _: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            self.permissions.write(when, out.field("msg_perm"));
            if when == When::Entry {
                return out.field("msg_qbytes").uint(self.capacity);
            }
            write_numbers("msg_stime msg_rtime msg_ctime", &self.times, out);
            out.only(Part::Native, |out| out.field("msg_cbytes").uint(self.bytes));
            out.field("msg_qnum").uint(self.messages);
            out.field("msg_qbytes").uint(self.capacity);
            out.field("msg_lspid").pid(self.last_sender);
            out.field("msg_lrpid").pid(self.last_receiver);
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SemaphoreSet {
    permissions: Permissions,
    /// x86-64 alone has a spare word after each time.
    times: [[i64; 2]; 2],
    count: u64,
}

/// The permissions, the times and the count, as arm64 has them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GenericSemaphoreSet(Permissions, [i64; 2], u64);

impl From<GenericSemaphoreSet> for SemaphoreSet {
    fn from(GenericSemaphoreSet(permissions, times, count): GenericSemaphoreSet) -> Self {
        SemaphoreSet {
            permissions,
            times: times.map(|time| [time, 0]),
            count,
        }
    }
}

impl From<Narrow<[u32; 5]>> for SemaphoreSet {
    fn from(Narrow(permissions, members): Narrow<[u32; 5]>) -> Self {
        let [times @ .., count] = members;
        let times = bytemuck::cast::<_, [SplitTime; 2]>(times).map(join_time);
        GenericSemaphoreSet(permissions.into(), times, count.into()).into()
    }
}

impl Struct for SemaphoreSet {
    const I386: Layout<Self> = Layout::of::<Narrow<[u32; 5]>>();
    const ARM: Layout<Self> = Self::I386;
    const AARCH64: Layout<Self> = Layout::of::<GenericSemaphoreSet>();

    fn decode(&self, _: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            self.permissions.write(when, out.field("sem_perm"));
            if when == When::Exit {
                write_numbers(
                    "sem_otime sem_ctime",
                    &self.times.map(|[time, _]| time),
                    out,
                );
                out.field("sem_nsems").uint(self.count);
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Segment {
    permissions: Permissions,
    size: u64,
    times: [i64; 3],
    creator: i32,
    last_user: i32,
    attached: u64,
}

impl From<Narrow<[u32; 10]>> for Segment {
    fn from(Narrow(permissions, members): Narrow<[u32; 10]>) -> Self {
        let [size, times @ .., creator, last_user, attached] = members;
        Segment {
            permissions: permissions.into(),
            size: size.into(),
            times: bytemuck::cast::<_, [SplitTime; 3]>(times).map(join_time),
            creator: creator as i32,
            last_user: last_user as i32,
            attached: attached.into(),
        }
    }
}

impl Struct for Segment {
    layouts!(of::<Narrow<[u32; 10]>>());

    fn decode(&self, _: &Context, when: When, out: &mut dyn Sink) {
        out.record(|out| {
            self.permissions.write(when, out.field("shm_perm"));
            if when == When::Exit {
                out.field("shm_segsz").uint(self.size);
                out.field("shm_cpid").pid(self.creator);
                out.field("shm_lpid").pid(self.last_user);
                out.field("shm_nattch").uint(self.attached);
                write_numbers("shm_atime shm_dtime shm_ctime", &self.times, out);
            }
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct QueueLimits {
    limits: [i32; 7],
    segments: u16,
    padding: u16,
}

impl Struct for QueueLimits {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            write_numbers(
                "msgpool msgmap msgmax msgmnb msgmni msgssz msgtql",
                &self.limits,
                out,
            );
            out.field("msgseg").uint(self.segments);
        });
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct SemaphoreLimits([i32; 10]);

impl Struct for SemaphoreLimits {
    layouts!(Same);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        let names = "semmap semmni semmns semmnu semmsl semopm semume semusz semvmx semaem";
        out.record(|out| write_numbers(names, &self.0, out));
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct SegmentLimits([u64; 5]);

impl Struct for SegmentLimits {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| write_numbers("shmmax shmmin shmmni shmseg shmall", &self.0, out));
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SegmentUsage {
    /// An `int`, and its padding.
    used: u64,
    pages: [u64; 5],
}

impl Struct for SegmentUsage {
    layouts!(UnsignedLongs);

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        out.record(|out| {
            out.field("used_ids").int(self.used as i32);
            write_numbers(
                "shm_tot shm_rss shm_swp swap_attempts swap_successes",
                &self.pages,
                out,
            );
        });
    }
}
