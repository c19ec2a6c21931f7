//! Writes the `aws-chunked` framing, for an upload that came with a checksum trailer or with signed chunks.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use crate::wire::sigv4::{Hex, Signer};

pub(super) struct Framer {
    /// With the signature that the next one covers. At first that is the request's.
    signing: Option<(Signer, Hex)>,
    /// Small blocks are copied here, since each would keep a whole read buffer alive.
    gathered: BytesMut,
}

/// S3 wants every chunk but the last to be at least 8 KiB, and recommends this much.
const MIN_CHUNK: usize = 64 << 10;
const LINE_END: Bytes = Bytes::from_static(b"\r\n");

impl Framer {
    pub fn new(signing: Option<(Signer, Hex)>) -> Self {
        Self { signing, gathered: BytesMut::new() }
    }

    pub fn push(&mut self, block: Bytes, out: &mut VecDeque<Bytes>) {
        if self.gathered.is_empty() && block.len() >= MIN_CHUNK {
            return self.write_chunk(block, out);
        }
        self.gathered.extend_from_slice(&block);
        if self.gathered.len() >= MIN_CHUNK {
            self.flush(out);
        }
    }

    /// `trailer` is a checksum's name and value.
    pub fn finish(&mut self, trailer: Option<(&str, &str)>, out: &mut VecDeque<Bytes>) {
        self.flush(out);
        let mut end = self.chunk_line(&[]);
        if let Some((name, value)) = trailer {
            end += &format!("{name}:{value}\r\n");
            if let Some((signer, previous)) = &self.signing {
                end += &format!("x-amz-trailer-signature:{}\r\n", signer.trailer(*previous, name, value).as_str());
            }
        }
        out.extend([end.into(), LINE_END]);
    }

    fn flush(&mut self, out: &mut VecDeque<Bytes>) {
        if !self.gathered.is_empty() {
            let chunk = self.gathered.split().freeze();
            self.write_chunk(chunk, out);
        }
    }

    fn write_chunk(&mut self, chunk: Bytes, out: &mut VecDeque<Bytes>) {
        out.extend([self.chunk_line(&chunk).into(), chunk, LINE_END]);
    }

    fn chunk_line(&mut self, chunk: &[u8]) -> String {
        let Some((signer, previous)) = &mut self.signing else { return format!("{:x}\r\n", chunk.len()) };
        *previous = signer.chunk(*previous, Hex::sha256(chunk));
        format!("{:x};chunk-signature={}\r\n", chunk.len(), previous.as_str())
    }
}
