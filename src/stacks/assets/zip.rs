//! A reader for only those zips that every other reader would unpack to the same plain files.
//!
//! A zip lists its files twice, and may hide others between them. Libraries choose one reading, and nobody knows which
//! AWS's is. So here both lists must agree, and account for every byte.

use std::collections::HashSet;
use std::io::{self, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;

/// Of all the files together.
const MAX_UNPACKED: u64 = 128 << 20;
const END_RECORD: usize = 22;
const STORED: u32 = 0;
const DEFLATED: u32 = 8;
const SIZES_FOLLOW: u32 = 1 << 3;
const NAME_IS_UTF8: u32 = 1 << 11;
const DEFLATE_LEVEL: u32 = 0b110;
/// Times and owners. Another extra field may give the file another name or size.
const IDLE_EXTRAS: [u32; 3] = [0x000a, 0x5455, 0x7875];
/// Less the bits for writing and running: a regular file that anyone may read.
const PLAIN_MODE: u32 = 0o100_444;
const DOS_FOLDER: u32 = 0x10;

pub type HashOf = fn(&mut dyn Read) -> io::Result<String>;

struct Cursor<'a>(&'a [u8]);

/// What both lists say of a file.
#[derive(PartialEq)]
struct Header<'a> {
    flags: u32,
    method: u32,
    /// The CRC, the packed size and the size.
    sums: [u32; 3],
    name: &'a [u8],
}

/// Each file's name and hash. `None` for a zip that has no file, or anything but plain ones.
pub fn hash_each(zip: &[u8], hash_of: HashOf) -> Option<Vec<(&str, String)>> {
    let (rest, end) = zip.split_at_checked(zip.len().checked_sub(END_RECORD)?)?;
    let mut end = Cursor(end);
    end.expect(b"PK\x05\x06\0\0\0\0")?;
    let [here, count, length, start, comment] = end.numbers([2, 2, 4, 4, 2])?;
    let (entries, directory) = rest.split_at_checked(start as usize)?;
    require(here == count && count > 0 && length as usize == directory.len() && comment == 0)?;

    let (mut entries, mut directory) = (Cursor(entries), Cursor(directory));
    let (mut files, mut names, mut unpacked) = (Vec::new(), HashSet::new(), 0);
    for _ in 0..count {
        let header = directory.listed_at(start as usize - entries.0.len())?;
        let name = header.plain_name().filter(|name| names.insert(*name))?;
        unpacked += u64::from(header.sums[2]);
        require(unpacked <= MAX_UNPACKED)?;
        files.push((name, header.hash(entries.packed(&header)?, hash_of)?));
    }
    (entries.0.is_empty() && directory.0.is_empty()).then_some(files)
}

impl<'a> Cursor<'a> {
    /// The directory's next record, which must be of the entry at `offset`.
    fn listed_at(&mut self, offset: usize) -> Option<Header<'a>> {
        self.expect(b"PK\x01\x02")?;
        let [_versions, flags, method, _time, crc, packed, size] = self.numbers([4, 2, 2, 4, 4, 4, 4])?;
        let [name, extra, comment, disk, _text, attributes, at] = self.numbers([2, 2, 2, 2, 2, 4, 4])?;
        let is_plain = (attributes >> 16) & !0o333 == PLAIN_MODE && attributes & DOS_FOLDER == 0;
        require(is_plain && comment == 0 && disk == 0 && at as usize == offset)?;
        Some(Header { flags, method, sums: [crc, packed, size], name: self.name(name, extra)? })
    }

    /// The content of the next entry, which must be the one `listed`.
    fn packed(&mut self, listed: &Header) -> Option<&'a [u8]> {
        self.expect(b"PK\x03\x04")?;
        let [_version, flags, method, _time, crc, packed, size, name, extra] =
            self.numbers([2, 2, 2, 4, 4, 4, 4, 2, 2])?;
        let mut own = Header { flags, method, sums: [crc, packed, size], name: self.name(name, extra)? };
        let content = self.take(listed.sums[1])?;
        if flags & SIZES_FOLLOW != 0 {
            // Only a deflated stream shows by itself where it ends.
            require(own.sums == [0; 3] && (method == DEFLATED || content.is_empty()))?;
            self.expect(b"PK\x07\x08")?;
            own.sums = self.numbers([4; 3])?;
        }
        (own == *listed).then_some(content)
    }

    fn name(&mut self, length: u32, extra_length: u32) -> Option<&'a [u8]> {
        let (name, mut extras) = (self.take(length)?, Cursor(self.take(extra_length)?));
        while !extras.0.is_empty() {
            let [id, length] = extras.numbers([2, 2])?;
            extras.take(length).filter(|_| IDLE_EXTRAS.contains(&id))?;
        }
        Some(name)
    }

    fn numbers<const N: usize>(&mut self, widths: [u32; N]) -> Option<[u32; N]> {
        let mut numbers = [0; N];
        for (number, width) in numbers.iter_mut().zip(widths) {
            *number = self.take(width)?.iter().rfold(0, |high, low| high << 8 | u32::from(*low));
        }
        Some(numbers)
    }

    fn take(&mut self, length: u32) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    fn expect(&mut self, bytes: &[u8]) -> Option<()> {
        self.0 = self.0.strip_prefix(bytes)?;
        Some(())
    }
}

impl<'a> Header<'a> {
    fn plain_name(&self) -> Option<&'a str> {
        let name = str::from_utf8(self.name).ok().filter(|name| name.is_ascii() || self.flags & NAME_IS_UTF8 != 0)?;
        let is_odd = name.contains(|it: char| it.is_control() || it == '\\')
            || name.split('/').any(|step| matches!(step, "" | "." | ".."));
        (!is_odd).then_some(name)
    }

    fn hash(&self, mut packed: &[u8], hash_of: HashOf) -> Option<String> {
        require(self.flags & !(SIZES_FOLLOW | NAME_IS_UTF8 | DEFLATE_LEVEL) == 0)?;
        let [crc, _, size] = self.sums;
        let checked = |content: &mut dyn Read| {
            let mut content = CrcReader::new(content.take(u64::from(size) + 1));
            hash_of(&mut content).ok().filter(|_| (content.crc().sum(), content.crc().amount()) == (crc, size))
        };
        let hash = match self.method {
            STORED => checked(&mut packed),
            DEFLATED => checked(&mut DeflateDecoder::new(&mut packed)),
            _ => None,
        };
        hash.filter(|_| packed.is_empty())
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
