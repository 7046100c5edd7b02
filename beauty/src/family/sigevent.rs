//! How a timer or a message queue notifies.

use super::signal::write_signal_number;
use crate::generated::ipc::NOTIFICATIONS;
use crate::prelude::*;

/// `struct sigevent`, without its padding.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sigevent {
    value: u64,
    signal: i32,
    notify: u32,
    /// A thread's id, or a function and its thread's attributes.
    target: [u64; 2],
}

impl From<[u32; 5]> for Sigevent {
    fn from([value, signal, notify, function, attributes]: [u32; 5]) -> Self {
        Sigevent {
            value: value.into(),
            signal: signal as i32,
            notify,
            target: [function.into(), attributes.into()],
        }
    }
}

impl Struct for Sigevent {
    layouts!(of::<[u32; 5]>());

    fn decode(&self, _: &Context, _: When, out: &mut dyn Sink) {
        let how = NOTIFICATIONS.name(self.notify.into());
        out.record(|out| {
            if self.value != 0 {
                out.field("sigev_value").record(|out| {
                    out.field("sival_int").int(self.value as i32);
                    out.field("sival_ptr").address(self.value);
                });
            }
            match how {
                None | Some("SIGEV_NONE") => out.field("sigev_signo").uint(self.signal as u32),
                Some(_) => write_signal_number(self.signal, out.field("sigev_signo")),
            }
            out.field("sigev_notify").named(&NOTIFICATIONS, self.notify);
            match how {
                Some("SIGEV_THREAD_ID") => out
                    .field("sigev_notify_thread_id")
                    .pid(self.target[0] as i32),
                Some("SIGEV_THREAD") => {
                    out.field("sigev_notify_function").address(self.target[0]);
                    out.field("sigev_notify_attributes").address(self.target[1]);
                }
                _ => {}
            }
        });
    }
}
