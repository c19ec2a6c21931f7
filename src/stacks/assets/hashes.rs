//! The ways in which the tools hash an asset for its name.
//!
//! The hash of a folder is that of a listing of its files. So the listing itself, uploaded as a file, would have the
//! folder's name, and so would a zip with a file whose name spells out several entries. Each way rules those out.
//!
//! A name leaves open what its tool's hash leaves out: permission bits, and for CDK line endings and text that is not
//! UTF-8. SAM and the CLI use MD5, so whoever wrote a file may have prepared a second with the same name.

use std::io::{self, Read};

use md5::Md5;
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};

use super::zip;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hash {
    /// Of the file as it is.
    Md5,
    /// Of a JSON object as it is, or without the space between its tokens.
    Sha256OfJson,
    /// SAM's `dir_checksum` of the files in a zip.
    SamFolder,
    /// CDK's `fingerprint` of the files in a zip, with its default options.
    CdkFolder,
    /// The same of one file.
    CdkFile,
}

/// CDK reads a file in blocks of this size, and its hash of text depends on that.
const BLOCK: usize = 8 << 10;
const MD5_DIGITS: usize = 32;

impl Hash {
    pub fn gives(self, content: &[u8], name: &str) -> bool {
        let is_name = |hash: Option<String>| hash.is_some_and(|hash| hash == name);
        match self {
            Self::Md5 => {
                !content.last_chunk::<MD5_DIGITS>().is_some_and(|end| is_hex(end)) && is_name(md5(&mut &*content).ok())
            }
            Self::Sha256OfJson => {
                let has_name = |json: &[u8]| hex::encode(Sha256::digest(json)) == name;
                is_json_object(content) && (has_name(content) || has_name(&without_space(content)))
            }
            Self::SamFolder => is_name(sam_folder(content)),
            Self::CdkFolder => is_name(cdk_folder(content)),
            Self::CdkFile => is_name(cdk_content(&mut &*content).ok().map(|hash| cdk_listing([("", hash)]))),
        }
    }
}

fn sam_folder(content: &[u8]) -> Option<String> {
    let mut files = zip::hash_each(content, md5)?;
    files.sort();
    let mut listing = Md5::new();
    for (name, hash) in files {
        // Nothing stands between the entries.
        (!name.as_bytes().windows(MD5_DIGITS).any(is_hex)).then_some(())?;
        listing.update(name);
        listing.update(hash);
    }
    Some(hex::encode(listing.finalize()))
}

fn cdk_folder(content: &[u8]) -> Option<String> {
    let mut files = zip::hash_each(content, cdk_content)?;
    // As JavaScript sorts the names in each folder.
    files.sort_by_cached_key(|(name, _)| Vec::from_iter(name.replace('/', "\0").encode_utf16()));
    Some(cdk_listing(files))
}

/// A zip's names have no control characters, so none can pass for several fields.
fn cdk_listing<'a>(files: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut listing = Sha256::new_with_prefix("\x01options.extra\x02\x03\x01options.follow\x02external\x03");
    files.into_iter().for_each(|(name, hash)| listing.update(format!("\x01file:{name}\x02{hash}\x03")));
    hex::encode(listing.finalize())
}

/// A file is text unless its first block has a zero byte. Text is hashed with Unix line endings.
fn cdk_content(file: &mut dyn Read) -> io::Result<String> {
    let (mut hash, mut size, mut is_binary) = (Sha256::new(), 0, None);
    let mut ends_in_return = false;
    each_block(file, |block| {
        if *is_binary.get_or_insert_with(|| block.contains(&0)) {
            size += block.len();
            return hash.update(block);
        }
        let text = format!("{}{}", if ends_in_return { "\r" } else { "" }, String::from_utf8_lossy(block));
        ends_in_return = text.ends_with('\r');
        let text = text.strip_suffix('\r').unwrap_or(&text).replace("\r\n", "\n");
        size += text.len();
        hash.update(text);
    })?;
    // CDK hashes the end of such a text in another way, which is not worth having here.
    if ends_in_return {
        return Err(io::ErrorKind::Unsupported.into());
    }
    Ok(format!("{size}:{}", hex::encode(hash.finalize())))
}

fn md5(file: &mut dyn Read) -> io::Result<String> {
    let mut hash = Md5::new();
    each_block(file, |block| hash.update(block))?;
    Ok(hex::encode(hash.finalize()))
}

fn each_block(file: &mut dyn Read, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
    let mut block = Vec::with_capacity(BLOCK);
    while (&mut *file).take(BLOCK as u64).read_to_end(&mut block)? > 0 {
        visit(&block);
        block.clear();
    }
    Ok(())
}

fn is_hex(bytes: &[u8]) -> bool {
    bytes.iter().all(u8::is_ascii_hexdigit)
}

fn is_json_object(content: &[u8]) -> bool {
    content.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(content).is_ok()
}

fn without_space(json: &[u8]) -> Vec<u8> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let is_kept = |byte: &u8| {
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_in_string || !byte.is_ascii_whitespace()
    };
    json.iter().copied().filter(is_kept).collect()
}
