//! Where each opcode keeps the arguments of its syscall, as its `prep` function in the kernel reads them.

/// A member of `struct io_uring_sqe`.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u8,
    /// 0 for an argument that a request does not have.
    pub size: u8,
    /// A zero stands for the member `len`, where older programs put it.
    pub or_len: bool,
}

const fn field(offset: u8, size: u8) -> Field {
    Field {
        offset,
        size,
        or_len: false,
    }
}

const NONE: Field = field(0, 0);
const FD: Field = field(4, 4);
const OFF: Field = field(8, 8);
const ADDR: Field = field(16, 8);
const LEN: Field = field(24, 4);
const FLAGS: Field = field(28, 4);
const FILE_INDEX: Field = field(44, 4);
const ADDR_LEN: Field = field(44, 2);
const ADDR3: Field = field(48, 8);
const OFF_OR_LEN: Field = Field {
    or_len: true,
    ..OFF
};
const ADDR_OR_LEN: Field = Field {
    or_len: true,
    ..ADDR
};

pub const RAW_FIELDS: [Field; 6] = [FD, OFF, ADDR, LEN, FLAGS, FILE_INDEX];

/// What a source of records has to know of an opcode, as bits.
pub struct Traits;

impl Traits {
    /// It works on the file `fd`, which may be a registered one.
    pub const FILE: u32 = 1;
    /// With a `file_index`, it makes a registered file and no descriptor.
    pub const OPENS: u32 = 2;
    /// With a `file_index`, it closes that registered file.
    pub const CLOSES: u32 = 4;
    /// It reads its second argument's memory only when it runs, which in a link is later.
    pub const TAKES_DATA: u32 = 8;
    /// Its second argument leads to a vector, which the program may reuse once it is submitted.
    pub const VECTOR: u32 = 16;
    /// That argument is a `msghdr`.
    pub const MESSAGE: u32 = 32;
    /// Its `ioprio` holds the flags of sending and receiving.
    pub const SENDS_OR_RECEIVES: u32 = 64;
    /// The top bit of its flags makes its other descriptor a registered file.
    pub const SPLICES: u32 = 128;
    /// The lowest bit of its `ioprio` makes it a multishot request.
    pub const ACCEPTS: u32 = 256;
    pub const MULTISHOT: u32 = 512;
}

#[derive(Debug)]
pub struct Opcode {
    pub code: u8,
    pub name: &'static str,
    /// The syscall that has all of its arguments, and lends their names and kinds.
    pub lender: &'static str,
    pub fields: [Field; 6],
    pub traits: u32,
    /// The arguments that are offsets here, and pointers to offsets in the syscall.
    pub by_value: &'static [u8],
}

impl Opcode {
    /// Which argument is the request's `fd`.
    pub fn file_argument(&self) -> u8 {
        let is_fd = |field: &Field| field.offset == FD.offset;
        self.fields.iter().position(is_fd).unwrap_or(0) as u8
    }

    const fn with_arguments_of(mut self, lender: &'static str) -> Opcode {
        self.lender = lender;
        self
    }

    const fn by_value(mut self, arguments: &'static [u8]) -> Opcode {
        self.by_value = arguments;
        self
    }
}

const fn op(code: u8, name: &'static str, given: &[Field], traits: u32) -> Opcode {
    let (mut fields, mut index) = ([NONE; 6], 0);
    while index < given.len() {
        fields[index] = given[index];
        index += 1;
    }
    Opcode {
        code,
        name,
        lender: name,
        fields,
        traits,
        by_value: &[],
    }
}

const FILE: u32 = Traits::FILE;
const OPENS: u32 = Traits::OPENS;
const WRITES: u32 = FILE | Traits::TAKES_DATA;
const SOCKET: u32 = Traits::SENDS_OR_RECEIVES;
const VECTOR: u32 = Traits::VECTOR;
const MESSAGE: u32 = SOCKET | VECTOR | Traits::MESSAGE;
const BUFFER: &[Field] = &[FD, ADDR, LEN, OFF];
const BUFFERS: &[Field] = &[FD, ADDR, LEN, OFF, NONE, FLAGS];
const SENT: &[Field] = &[FD, ADDR, LEN, FLAGS, OFF, ADDR_LEN];

pub const FDATASYNC: Opcode = op(3, "fdatasync", &[FD], FILE);

#[rustfmt::skip]
pub static KNOWN: &[Opcode] = &[
    op(1, "readv", BUFFERS, FILE | VECTOR).with_arguments_of("preadv2"),
    op(2, "writev", BUFFERS, WRITES | VECTOR).with_arguments_of("pwritev2"),
    op(3, "fsync", &[FD, FLAGS], FILE),
    op(4, "read", BUFFER, FILE).with_arguments_of("pread64"),
    op(5, "write", BUFFER, WRITES).with_arguments_of("pwrite64"),
    op(8, "sync_file_range", &[FD, OFF, LEN, FLAGS], FILE),
    op(9, "sendmsg", &[FD, ADDR, FLAGS], WRITES | MESSAGE),
    op(10, "recvmsg", &[FD, ADDR, FLAGS], FILE | MESSAGE),
    op(13, "accept4", &[FD, ADDR, OFF, FLAGS], FILE | OPENS | Traits::ACCEPTS),
    op(16, "connect", &[FD, ADDR, OFF], FILE),
    op(17, "fallocate", &[FD, LEN, OFF, ADDR], FILE),
    op(18, "openat", &[FD, ADDR, FLAGS, LEN], OPENS),
    op(19, "close", &[FD], Traits::CLOSES),
    op(21, "statx", &[FD, ADDR, FLAGS, LEN, OFF], 0),
    op(22, "read", BUFFER, FILE).with_arguments_of("pread64"),
    op(23, "write", BUFFER, WRITES).with_arguments_of("pwrite64"),
    op(24, "fadvise64", &[FD, OFF, ADDR_OR_LEN, FLAGS], FILE),
    op(25, "madvise", &[ADDR, OFF_OR_LEN, FLAGS], 0),
    op(26, "sendto", SENT, WRITES | SOCKET),
    op(27, "recvfrom", &[FD, ADDR, LEN, FLAGS], FILE | SOCKET),
    op(28, "openat2", &[FD, ADDR, OFF, LEN], OPENS),
    op(29, "epoll_ctl", &[FD, LEN, OFF, ADDR], 0),
    op(30, "splice", &[FILE_INDEX, ADDR, FD, OFF, LEN, FLAGS], FILE | Traits::SPLICES).by_value(&[1, 3]),
    op(33, "tee", &[FILE_INDEX, FD, LEN, FLAGS], FILE | Traits::SPLICES),
    op(34, "shutdown", &[FD, LEN], FILE),
    op(35, "renameat2", &[FD, ADDR, LEN, OFF, FLAGS], 0),
    op(36, "unlinkat", &[FD, ADDR, FLAGS], 0),
    op(37, "mkdirat", &[FD, ADDR, LEN], 0),
    op(38, "symlinkat", &[ADDR, FD, OFF], 0),
    op(39, "linkat", &[FD, ADDR, LEN, OFF, FLAGS], 0),
    op(41, "fsetxattr", &[FD, ADDR, OFF, LEN, FLAGS], FILE),
    op(42, "setxattr", &[ADDR3, ADDR, OFF, LEN, FLAGS], 0),
    op(43, "fgetxattr", &[FD, ADDR, OFF, LEN], FILE),
    op(44, "getxattr", &[ADDR3, ADDR, OFF, LEN], 0),
    op(45, "socket", &[FD, OFF, LEN], OPENS),
    op(47, "sendto", SENT, WRITES | SOCKET),
    op(48, "sendmsg", &[FD, ADDR, FLAGS], WRITES | MESSAGE),
    op(49, "read", BUFFER, FILE | Traits::MULTISHOT).with_arguments_of("pread64"),
    op(55, "ftruncate", &[FD, OFF], FILE),
    op(56, "bind", &[FD, ADDR, OFF], FILE),
    op(57, "listen", &[FD, LEN], FILE),
    op(60, "readv", BUFFERS, FILE | VECTOR).with_arguments_of("preadv2"),
    op(61, "writev", BUFFERS, WRITES | VECTOR).with_arguments_of("pwritev2"),
    op(62, "pipe2", &[ADDR, FLAGS], OPENS),
];
