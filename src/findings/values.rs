//! What an account, an ARN, a pattern or an address range stands for.

use std::net::IpAddr;

use crate::catalog::is_account_id;

/// The account that an id or ARN certainly belongs to.
pub fn account_of(text: &str) -> Option<&str> {
    // With StringLike, a wildcard earlier in an ARN can swallow colons, and so the real account.
    let shifted = text.split(':').take(4).any(|part| part.contains('*'));
    if is_account_id(text) { Some(text) } else { account_in_arn(text).filter(|_| !shifted) }
}

/// Not `Arn::parse`: this may be a pattern, or lack its resource.
pub fn account_in_arn(text: &str) -> Option<&str> {
    text.strip_prefix("arn:")?.split(':').nth(3).filter(|account| is_account_id(account))
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// IAM's matching: `*` is any run, `?` any one character, and case is ignored. `name` is short and ASCII.
pub fn glob(pattern: &str, name: &str) -> bool {
    // Bit n is set where the pattern so far can match the first n bytes.
    let mut reached: u128 = 1;
    for wanted in pattern.trim().bytes() {
        let fits = |(_, byte): &(usize, u8)| wanted == b'?' || wanted.eq_ignore_ascii_case(byte);
        reached = match wanted {
            _ if reached == 0 => return false,
            b'*' => u128::MAX << reached.trailing_zeros(),
            _ => (reached & name.bytes().enumerate().filter(fits).fold(0, |bits, (at, _)| bits | 1 << at)) << 1,
        };
    }
    reached >> name.len() & 1 == 1
}

/// Private, or no wider than one organization's addresses. Two halves of the internet are not narrow.
pub fn is_narrow(range: &str) -> bool {
    let Some((address, bits)) = range.split_once('/') else { return range.parse::<IpAddr>().is_ok() };
    match (address.parse(), bits.parse::<u8>()) {
        (Ok(IpAddr::V4(address)), Ok(bits)) => match address.octets() {
            [10, ..] => bits >= 8,
            [100, 64..128, ..] => bits >= 10,
            [172, 16..32, ..] => bits >= 12,
            _ => bits >= 16,
        },
        (Ok(IpAddr::V6(address)), Ok(bits)) => bits >= if address.is_unique_local() { 7 } else { 32 },
        _ => false,
    }
}
