//! Reads a source file by the name that the program has for it.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rawzip::{CompressionMethod, ZipArchive};

const LARGEST_FILE_BYTES: u64 = 16 << 20;

/// `root` goes before the name.
pub fn read(root: &str, file: &str) -> Option<Vec<u8>> {
    read_up_to(root, file, LARGEST_FILE_BYTES)
}

pub fn read_up_to(root: &str, file: &str, most_bytes: u64) -> Option<Vec<u8>> {
    let (outer, inner) = locate(root, file)?;
    let opened = crate::foreign::open(outer)?;
    match inner.to_str()? {
        "" => {
            let length = Some(opened.metadata().ok()?.len()).filter(|&length| length <= most_bytes)?;
            whole(opened, length, most_bytes)
        }
        inner => from_archive(opened, inner, most_bytes),
    }
}

/// The file on disk, and the rest of the name: Python names a module in an archive as if that were a folder.
pub fn locate(root: &str, file: &str) -> Option<(PathBuf, PathBuf)> {
    // Never a device or a pipe: reading `/dev/stdin` would take the program's input.
    if !file.starts_with('/')
        || ["/dev/std", "/dev/fd/", "/proc/"].iter().any(|start| file.starts_with(start))
    {
        return None;
    }
    let file = &format!("{root}{file}");
    let path = if file.contains(char::REPLACEMENT_CHARACTER) { real_path(file)? } else { file.into() };
    let outer = path.ancestors().find(|outer| outer.exists())?;
    Some((outer.to_owned(), path.strip_prefix(outer).ok()?.to_owned()))
}

fn whole(reader: impl Read, likely_bytes: u64, most_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = crate::foreign::room(likely_bytes as usize)?;
    let length = reader.take(most_bytes + 1).read_to_end(&mut bytes).ok()?;
    (length as u64 <= most_bytes).then_some(bytes)
}

fn from_archive(file: File, name: &str, most_bytes: u64) -> Option<Vec<u8>> {
    let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_file(file, &mut buffer).ok()?;
    let mut entries = archive.entries(&mut buffer);
    loop {
        let entry = entries.next_entry().ok()??;
        if entry.file_path().as_ref() == name.as_bytes() {
            let data = archive.get_entry(entry.wayfinder()).ok()?.reader();
            return match entry.compression_method() {
                CompressionMethod::STORE => whole(data, 0, most_bytes),
                CompressionMethod::DEFLATE => whole(flate2::read::DeflateDecoder::new(data), 0, most_bytes),
                _ => None,
            };
        }
    }
}

/// Names are kept as UTF-8, in which other bytes are all alike. Where that leaves a choice, none is made.
fn real_path(file: &str) -> Option<PathBuf> {
    let outline = |name: &str| {
        let mut letters: Vec<char> = name.chars().collect();
        letters.dedup_by(|next, last| next == last && *last == char::REPLACEMENT_CHARACTER);
        letters
    };
    Path::new(file).iter().try_fold(PathBuf::new(), |folder, name| {
        let wanted = outline(name.to_str()?);
        if !wanted.contains(&char::REPLACEMENT_CHARACTER) {
            return Some(folder.join(name));
        }
        let entries = fs::read_dir(folder).ok()?.flatten();
        let mut alike = entries.filter(|entry| outline(&entry.file_name().to_string_lossy()) == wanted);
        alike.next().filter(|_| alike.next().is_none()).map(|entry| entry.path())
    })
}
