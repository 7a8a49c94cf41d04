//! The system call that a process is in, and the file, lock or pipe that it waits on. Nothing here touches that file,
//! whose file system may be the very trouble.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use crate::read::live::{Awaited, AwaitedKind};
use crate::read::text::printable;

/// Which of a call's arguments says what it waits on.
#[derive(Clone, Copy)]
enum Object {
    None,
    Descriptor,
    Lock,
    Path(usize),
}

#[cfg(target_os = "linux")]
const CALLS: &[(libc::c_long, &str, Object)] = &[
    (libc::SYS_read, "read", Object::Descriptor),
    (libc::SYS_readv, "read", Object::Descriptor),
    (libc::SYS_pread64, "read", Object::Descriptor),
    (libc::SYS_write, "write", Object::Descriptor),
    (libc::SYS_writev, "write", Object::Descriptor),
    (libc::SYS_pwrite64, "write", Object::Descriptor),
    (libc::SYS_fsync, "fsync", Object::Descriptor),
    (libc::SYS_fdatasync, "fsync", Object::Descriptor),
    (libc::SYS_close, "close", Object::Descriptor),
    (libc::SYS_getdents64, "getdents", Object::Descriptor),
    (libc::SYS_ioctl, "ioctl", Object::Descriptor),
    (libc::SYS_recvfrom, "recv", Object::Descriptor),
    (libc::SYS_recvmsg, "recv", Object::Descriptor),
    (libc::SYS_sendto, "send", Object::Descriptor),
    (libc::SYS_connect, "connect", Object::Descriptor),
    (libc::SYS_accept4, "accept", Object::Descriptor),
    (libc::SYS_flock, "flock", Object::Lock),
    (libc::SYS_fcntl, "fcntl", Object::Lock),
    (libc::SYS_openat, "open", Object::Path(1)),
    (libc::SYS_newfstatat, "stat", Object::Path(1)),
    (libc::SYS_statx, "stat", Object::Path(1)),
    (libc::SYS_mkdirat, "mkdir", Object::Path(1)),
    (libc::SYS_unlinkat, "unlink", Object::Path(1)),
    (libc::SYS_futex, "futex", Object::None),
    (libc::SYS_ppoll, "poll", Object::None),
    (libc::SYS_pselect6, "select", Object::None),
    (libc::SYS_epoll_pwait, "poll", Object::None),
    (libc::SYS_nanosleep, "sleep", Object::None),
    (libc::SYS_clock_nanosleep, "sleep", Object::None),
    (libc::SYS_wait4, "wait", Object::None),
    (libc::SYS_waitid, "wait", Object::None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_poll, "poll", Object::None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_epoll_wait, "poll", Object::None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, "open", Object::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, "stat", Object::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, "rename", Object::Path(0)),
];
#[cfg(not(target_os = "linux"))]
const CALLS: &[(libc::c_long, &str, Object)] = &[];

/// Fails only if the kernel refuses to tell.
pub fn of(pid: u32) -> io::Result<(String, Option<Awaited>)> {
    let text = match fs::read_to_string(format!("/proc/{pid}/syscall")) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        text => text.unwrap_or_default(),
    };
    // `running`, or -1 outside a call, or the number and the arguments in hexadecimal.
    let mut fields = text.split_whitespace();
    let Some(number) = fields.next().and_then(|number| number.parse::<libc::c_long>().ok()).filter(|&own| own >= 0)
    else {
        return Ok(Default::default());
    };
    let Some(&(_, name, object)) = CALLS.iter().find(|call| call.0 == number) else {
        return Ok((format!("system call {number}"), None));
    };
    let arguments: Vec<u64> =
        fields.filter_map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect();
    Ok((name.to_owned(), awaited(pid, object, &arguments)))
}

fn awaited(pid: u32, object: Object, arguments: &[u64]) -> Option<Awaited> {
    let link = |name: String| {
        fs::read_link(format!("/proc/{pid}/{name}")).ok().map(|path| printable(path.as_os_str().as_encoded_bytes()))
    };
    let (name, whole) = match object {
        Object::None => return None,
        Object::Descriptor | Object::Lock => {
            link(format!("fd/{}", arguments.first()?)).map(|path| (path.clone(), path))?
        }
        Object::Path(index) => {
            let path = string_at(pid, *arguments.get(index)?)?;
            let whole =
                if path.starts_with('/') { path.clone() } else { format!("{}/{path}", link("cwd".to_owned())?) };
            (path, whole)
        }
    };
    let waits_in = fs::read_to_string(format!("/proc/{pid}/wchan")).unwrap_or_default();
    let kind = match object {
        Object::Lock => AwaitedKind::Lock,
        _ if name.starts_with("socket:") => AwaitedKind::Socket,
        _ if name.starts_with("pipe:")
            || ["pipe", "fifo", "wait_for_partner"].iter().any(|word| waits_in.contains(word)) =>
        {
            AwaitedKind::Pipe
        }
        _ => AwaitedKind::File,
    };
    let read =
        |path: String| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default();
    let holder = (kind == AwaitedKind::Lock).then(|| holder(&read("/proc/locks".to_owned()), pid)).flatten();
    Some(Awaited { kind, name, file_system: file_system(&read(format!("/proc/{pid}/mounts")), &whole), holder })
}

fn string_at(pid: u32, address: u64) -> Option<String> {
    let mut bytes = [0; 512];
    let length = File::open(format!("/proc/{pid}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    bytes[..length].split(|&byte| byte == 0).next().filter(|text| !text.is_empty()).map(printable)
}

/// `/proc/locks` lists a waiter as `1: -> FLOCK ADVISORY WRITE 4101 …`, under the holder's line with the same number.
pub(super) fn holder(locks: &str, waiter: u32) -> Option<u32> {
    let entries = || {
        locks.lines().filter_map(|line| {
            let (number, rest) = line.split_once(':')?;
            let pid = rest.split_whitespace().filter(|word| *word != "->").nth(3)?.parse::<u32>().ok();
            Some((number, rest.contains("->"), pid))
        })
    };
    let (lock, ..) = entries().find(|&(_, waits, pid)| waits && pid == Some(waiter))?;
    entries().find(|&(number, waits, _)| number == lock && !waits)?.2
}

/// The type of the innermost mount that holds the path.
pub(super) fn file_system(mounts: &str, path: &str) -> Option<String> {
    let mounted = mounts.lines().filter_map(|line| line.split(' ').nth(1).zip(line.split(' ').nth(2)));
    let holding = mounted.filter(|(folder, _)| std::path::Path::new(path).starts_with(folder));
    holding.max_by_key(|(folder, _)| folder.len()).map(|(_, kind)| kind.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_holder_of_a_lock_and_the_file_system_of_a_path_are_found() {
        let locks = "1: POSIX  ADVISORY  READ 90 fe:00:7 0 EOF\n2: FLOCK  ADVISORY  WRITE 70 fe:00:9 0 EOF\n\
                     2: -> FLOCK  ADVISORY  WRITE 71 fe:00:9 0 EOF\n";
        assert_eq!((holder(locks, 71), holder(locks, 70)), (Some(70), None));
        let mounts = "/dev/a / ext4 rw 0 0\nshelf:/x /data nfs4 rw 0 0\n";
        assert_eq!(file_system(mounts, "/data/a.bin").as_deref(), Some("nfs4"));
        assert_eq!(file_system(mounts, "/database").as_deref(), Some("ext4"));
    }
}
