//! Writes the `aws-chunked` framing, for an upload that came with a checksum trailer or with signed chunks.

use std::collections::VecDeque;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::wire::sigv4::{Hex, Signer};

pub(super) struct Framer {
    /// With the signature that the next one covers. At first that is the request's.
    signing: Option<(Signer, Hex)>,
    chunk: Vec<Bytes>,
    length: usize,
}

/// S3 wants every chunk but the last to be at least 8 KiB, and recommends this much.
const MIN_CHUNK: usize = 64 << 10;
const LINE_END: Bytes = Bytes::from_static(b"\r\n");

impl Framer {
    pub fn new(signing: Option<(Signer, Hex)>) -> Self {
        Self { signing, chunk: Vec::new(), length: 0 }
    }

    pub fn push(&mut self, block: Bytes, out: &mut VecDeque<Bytes>) {
        self.length += block.len();
        self.chunk.push(block);
        if self.length >= MIN_CHUNK {
            self.flush(out);
        }
    }

    /// `trailer` is a checksum's name and value.
    pub fn finish(&mut self, trailer: Option<(&str, &str)>, out: &mut VecDeque<Bytes>) {
        self.flush(out);
        let mut end = self.chunk_line();
        if let Some((name, value)) = trailer {
            end += &format!("{name}:{value}\r\n");
            if let Some((signer, previous)) = &self.signing {
                end += &format!("x-amz-trailer-signature:{}\r\n", signer.trailer(*previous, name, value).as_str());
            }
        }
        out.extend([end.into(), LINE_END]);
    }

    fn flush(&mut self, out: &mut VecDeque<Bytes>) {
        if self.length > 0 {
            out.push_back(self.chunk_line().into());
            out.extend(self.chunk.drain(..).chain([LINE_END]));
            self.length = 0;
        }
    }

    fn chunk_line(&mut self) -> String {
        let Some((signer, previous)) = &mut self.signing else { return format!("{:x}\r\n", self.length) };
        *previous = signer.chunk(*previous, Hex::finish(self.chunk.iter().fold(Sha256::new(), Digest::chain_update)));
        format!("{:x};chunk-signature={}\r\n", self.length, previous.as_str())
    }
}
