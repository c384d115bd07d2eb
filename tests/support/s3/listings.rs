//! The listings that the demo's bucket lacks: of versions, uploads and parts.

use std::collections::BTreeMap;

use s3s::dto::*;
use scratch_reaper::demo::s3::{Listed, date, spell, walk};

use super::contents::{Contents, Upload, Version};

enum Entry<'a> {
    Version { key: &'a str, version: Version, is_latest: bool },
    Directory(&'a str),
}

/// The newest first, from the `count` oldest.
fn entries_of<'a>(key: &'a str, versions: &[Version], count: usize) -> Vec<Entry<'a>> {
    let entry = |n: usize| Entry::Version { key, version: versions[n], is_latest: n + 1 == versions.len() };
    (0..count).rev().map(entry).collect()
}

/// At least `wanted` of them, if there are so many.
fn entries<'a>(contents: &'a Contents, input: &'a ListObjectVersionsInput, wanted: usize) -> Vec<Entry<'a>> {
    let prefix = input.prefix.as_deref().unwrap_or_default();
    let (delimiter, after) = (input.delimiter.as_deref(), input.key_marker.as_deref().unwrap_or_default());
    let mut entries = Vec::new();
    if let Some(id) = input.version_id_marker.as_ref().filter(|_| after.starts_with(prefix)) {
        let versions = contents.versions(after);
        // The version that a page ended with may have been deleted since.
        let older = versions.iter().position(|version| version.id() == *id);
        let older = older.unwrap_or_else(|| versions.iter().take_while(|version| version.id() < *id).count());
        entries = entries_of(after, &versions, older);
    }
    let mut is_directory = BTreeMap::new();
    for listed in walk(&contents.objects, prefix, delimiter, after).take(wanted) {
        is_directory.insert(listed.name(), matches!(listed, Listed::Directory(_)));
    }
    for listed in walk(&contents.histories, prefix, delimiter, after).take(wanted) {
        is_directory.insert(listed.name(), matches!(listed, Listed::Directory(_)));
    }
    for (name, is_directory) in is_directory.into_iter().take(wanted) {
        if is_directory {
            entries.push(Entry::Directory(name));
        } else {
            let versions = contents.versions(name);
            entries.extend(entries_of(name, &versions, versions.len()));
        }
    }
    entries
}

pub fn versions(contents: &Contents, input: &ListObjectVersionsInput) -> ListObjectVersionsOutput {
    let spell = |key: &str| Some(spell(key, input.encoding_type.as_ref()));
    let limit = contents.limit(input.max_keys);
    let mut page = entries(contents, input, limit + 1);
    let is_truncated = page.len() > limit;
    page.truncate(limit);
    let (next_key_marker, next_version_id_marker) = match page.last().filter(|_| is_truncated) {
        Some(Entry::Version { key, version, .. }) => (spell(key), Some(version.id())),
        Some(Entry::Directory(name)) => (spell(name), None),
        None => (None, None),
    };
    let mut output = ListObjectVersionsOutput {
        prefix: spell(input.prefix.as_deref().unwrap_or_default()),
        encoding_type: input.encoding_type.clone(),
        is_truncated: Some(is_truncated),
        next_key_marker,
        next_version_id_marker,
        ..Default::default()
    };
    for entry in page {
        match entry {
            Entry::Directory(name) => {
                output.common_prefixes.get_or_insert_default().push(CommonPrefix { prefix: spell(name) });
            }
            Entry::Version { key, version, is_latest } => {
                let (key, version_id, is_latest) = (spell(key), Some(version.id()), Some(is_latest));
                let (size, last_modified) = (version.bytes.map(u64::cast_signed), date(version.at));
                if size.is_some() {
                    let entry = ObjectVersion { key, version_id, is_latest, last_modified, size, ..Default::default() };
                    output.versions.get_or_insert_default().push(entry);
                } else {
                    let entry = DeleteMarkerEntry { key, version_id, is_latest, last_modified, owner: None };
                    output.delete_markers.get_or_insert_default().push(entry);
                }
            }
        }
    }
    output
}

pub fn uploads(contents: &Contents, input: &ListMultipartUploadsInput) -> ListMultipartUploadsOutput {
    let after_key = input.key_marker.as_deref().unwrap_or_default();
    let prefix = input.prefix.as_deref().unwrap_or_default();
    let from = contents.uploads.range((after_key.max(prefix).to_owned(), String::new())..);
    let mut uploads = from.take_while(|((key, _), _)| key.starts_with(prefix)).filter(|((key, id), _)| {
        key.as_str() > after_key || input.upload_id_marker.as_ref().is_some_and(|after| id > after)
    });
    let page = uploads.by_ref().take(contents.limit(input.max_uploads)).map(|((key, id), upload)| MultipartUpload {
        key: Some(spell(key, input.encoding_type.as_ref())),
        upload_id: Some(id.clone()),
        initiated: date(upload.begun),
        ..Default::default()
    });
    let page: Vec<_> = page.collect();
    ListMultipartUploadsOutput {
        encoding_type: input.encoding_type.clone(),
        is_truncated: Some(uploads.next().is_some()),
        next_key_marker: page.last().and_then(|last| last.key.clone()),
        next_upload_id_marker: page.last().and_then(|last| last.upload_id.clone()),
        uploads: Some(page),
        ..Default::default()
    }
}

pub fn parts(contents: &Contents, upload: &Upload, input: &ListPartsInput) -> ListPartsOutput {
    let parts = (1..).zip(&upload.parts);
    let mut parts = parts.filter(|(number, _)| *number > input.part_number_marker.unwrap_or(0));
    let page = parts.by_ref().take(contents.limit(input.max_parts)).map(|(number, &(bytes, at))| Part {
        part_number: Some(number),
        size: Some(bytes.cast_signed()),
        last_modified: date(at),
        ..Default::default()
    });
    let page: Vec<_> = page.collect();
    ListPartsOutput {
        is_truncated: Some(parts.next().is_some()),
        next_part_number_marker: page.last().and_then(|last| last.part_number),
        parts: Some(page),
        ..Default::default()
    }
}
