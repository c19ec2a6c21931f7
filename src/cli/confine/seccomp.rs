//! A system call filter against typing into the terminal.
//!
//! The command shares the operator's terminal. With `TIOCSTI` or `TIOCLINUX` it could leave `countersign approve`
//! in the input, for the operator's shell to run. A new session would stop that too, and job control with it.

use anyhow::{Result, bail};

const LOAD: u16 = 0x20;
const JUMP_IF_EQUAL: u16 = 0x15;
const RETURN: u16 = 0x06;

/// Offsets in `struct seccomp_data`. The kernel reads only the low half of an ioctl's request.
const SYSCALL: u32 = 0;
const SECOND_ARGUMENT_LOW: u32 = 24;

const TIOCSTI: u32 = 0x5412;
const TIOCLINUX: u32 = 0x541c;
const ALLOW: u32 = 0x7fff_0000;
const FAIL_WITH_EPERM: u32 = 0x0005_0001;

/// The filter, as the array of `struct sock_filter` that bubblewrap loads.
pub fn filter() -> Result<Vec<u8>> {
    // ioctl's number in each ABI that the processor runs. No other call with such a number takes these requests.
    let ioctl: &[u32] = match std::env::consts::ARCH {
        "x86_64" => &[16, 54, 0x4000_0202],
        "aarch64" => &[29, 54],
        other => bail!("the terminal cannot be protected on {other}"),
    };
    let mut program = vec![(LOAD, 0, 0, SYSCALL)];
    // Each match jumps over the rest of the numbers and the return that follows them.
    let skips = (1..=ioctl.len() as u8).rev();
    program.extend(ioctl.iter().zip(skips).map(|(number, skip)| (JUMP_IF_EQUAL, skip, 0, *number)));
    program.extend([
        (RETURN, 0, 0, ALLOW),
        (LOAD, 0, 0, SECOND_ARGUMENT_LOW),
        (JUMP_IF_EQUAL, 2, 0, TIOCSTI),
        (JUMP_IF_EQUAL, 1, 0, TIOCLINUX),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, FAIL_WITH_EPERM),
    ]);
    let encode = |(code, if_true, if_false, value): (u16, u8, u8, u32)| {
        [code.to_ne_bytes().as_slice(), &[if_true, if_false], &value.to_ne_bytes()].concat()
    };
    Ok(program.into_iter().flat_map(encode).collect())
}
