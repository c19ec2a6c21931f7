use std::io::Write;

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::*;
use crate::catalog;

/// What CDK 2.278 names a folder with `FILES`.
const CDK_NAME: &str = "8e06dce58c4ba7ad8bb4aaa83e83e4534591d3d49f85c59d4c596f0f16a32784.zip";
/// And SAM CLI 1.170.
const SAM_NAME: &str = "c17a17ba3c7da5fa4b7cb1bc2b7ef633";
const FILES: [(&str, &str); 3] = [("a/b.py", "import os\r\n"), ("a-b.py", "\0\r\n"), ("main.py", "é")];

/// With each file's mode, and an extra field.
fn zip_with(files: &[(&str, &str)], mode: u32, extra: &[u8]) -> Vec<u8> {
    let (mut entries, mut directory) = (Vec::new(), Vec::new());
    let (short, long) = (|n: usize| (n as u16).to_le_bytes().to_vec(), |n: usize| (n as u32).to_le_bytes().to_vec());
    for (name, content) in files {
        let (mut crc, mut packed) = (Crc::new(), DeflateEncoder::new(Vec::new(), Compression::fast()));
        crc.update(content.as_bytes());
        packed.write_all(content.as_bytes()).unwrap();
        let packed = packed.finish().unwrap();
        let sums = [crc.sum() as usize, packed.len(), content.len()].map(long).concat();
        let header = [[20, 0, 8].map(short).concat(), long(0), sums, short(name.len()), short(extra.len())].concat();
        let place = [vec![0; 6], long((mode as usize) << 16), long(entries.len())].concat();
        directory.extend([b"PK\x01\x02\x14\x03", &*header, &place, name.as_bytes(), extra].concat());
        entries.extend([b"PK\x03\x04", &*header, name.as_bytes(), extra, &packed].concat());
    }
    let end = [short(files.len()), short(files.len()), long(directory.len()), long(entries.len()), short(0)].concat();
    [&*entries, &directory, b"PK\x05\x06\0\0\0\0", &end].concat()
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    zip_with(files, 0o100_644, &[])
}

fn is_named(key: &str, content: &[u8]) -> bool {
    let params = json!({ "Bucket": "b", "Key": key }).as_object().unwrap().clone();
    let op = catalog::operation("s3:PutObject").unwrap();
    let call = Call { op, region: String::new(), params, unknown: Vec::new(), payload: None };
    Asset::started_by(&call).is_some_and(|asset| asset.is_named_for(content))
}

#[test]
fn the_data_file_names_real_operations_and_parameters() {
    let operations: Vec<_> = FILE.starts.iter().chain(&FILE.ends).map(|id| catalog::operation(id).unwrap()).collect();
    for name in FILE.parameters.keys() {
        assert!(operations.iter().flat_map(|op| op.input()).any(|member| member.name == *name), "{name}");
    }
}

#[test]
fn a_folders_name_fits_its_files_in_any_order_and_no_others() {
    let [first, second, third] = FILES;
    for name in [CDK_NAME, SAM_NAME] {
        assert!(is_named(name, &zip(&FILES)) && is_named(&format!("app/{name}"), &zip(&[third, first, second])));
        for files in [
            &[first, second][..],
            &[first, second, ("main.py", "e")],
            &[first, second, ("Main.py", "é")],
            &[first, ("a-b.py", "\0\n"), third],
            &[first, second, third, ("more.py", "")],
            &[first, second, third, third],
        ] {
            assert!(!is_named(name, &zip(files)), "{files:?}");
        }
    }
}

#[test]
fn a_zip_that_could_be_unpacked_to_something_else_has_no_name() {
    let whole = zip(&FILES);
    let other_name = b"\x75\x70\x06\0\x01\0\0\0\0x";
    for (why, content) in [
        ("links", zip_with(&FILES, 0o120_644, &[])),
        ("unreadable", zip_with(&FILES, 0o100_600, &[])),
        ("setuid", zip_with(&FILES, 0o104_755, &[])),
        ("a second name", zip_with(&FILES, 0o100_644, other_name)),
        ("another zip before it", [zip(&[("main.py", "x")]), whole.clone()].concat()),
        ("and after it", [whole.clone(), zip(&[("main.py", "x")])].concat()),
    ] {
        assert!(!is_named(CDK_NAME, &content), "{why}");
    }
    for name in ["../a", "/a", "a/", "a\\b", "a\x03b"] {
        assert!(zip::hash_each(&zip(&[(name, "")]), |_| Ok(String::new())).is_none(), "{name}");
    }
}

#[test]
fn a_changed_bit_keeps_the_name_only_if_both_lists_still_have_each_file() {
    let whole = zip(&FILES);
    for bit in 0..whole.len() * 8 {
        let mut changed = whole.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        let is_listed_twice = |(name, _): &(&str, _)| memchr::memmem::find_iter(&changed, name).count() == 2;
        assert!(!is_named(SAM_NAME, &changed) || FILES.iter().all(is_listed_twice), "{bit}");
    }
    assert!((0..whole.len()).all(|length| !is_named(SAM_NAME, &whole[..length])));
}

#[test]
fn what_a_name_was_made_from_does_not_pass_for_the_asset() {
    let md5 = |text: &str| hex::encode(Md5::digest(text));
    let listing = format!("a.py{}b.py{}", md5("first"), md5("second"));
    assert!(is_named(&md5(&listing), &zip(&[("a.py", "first"), ("b.py", "second")])));
    assert!(!is_named(&md5(&listing), listing.as_bytes()));
    assert!(!is_named(&md5(&listing), &zip(&[(&format!("a.py{}b.py", md5("first")), "second")])));
    // CDK makes a name from an app's own `assetHash` in this way.
    assert!(!is_named(&format!("{}.json", hex::encode(Sha256::digest("v1"))), b"v1"));
}

#[test]
fn a_nested_template_is_named_for_its_compact_form() {
    let name = format!("{}.json", hex::encode(Sha256::digest(r#"{"a":["\" \\",12]}"#)));
    assert!(is_named(&name, br#"{ "a": [ "\" \\", 12 ] }"#));
    assert!(!is_named(&name, br#"{"a":["\"  \\",12]}"#) && !is_named(&name, br#"{"a":["\" \\",1 2]}"#));
}
