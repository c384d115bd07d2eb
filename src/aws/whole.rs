//! The SDK reads XML as far as it makes sense, and takes that for all of it. A listing that is cut off would then hide
//! a query's newest files, and the result of a delete the keys that stayed.

use aws_sdk_s3::config::interceptors::FinalizerInterceptorContextMut;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_smithy_runtime_api::client::orchestrator::{Metadata, OrchestratorError};
use memchr::memchr_iter;

/// The element that is the answer to each request of ours that has one.
const ROOTS: [(&str, &str); 9] = [
    ("ListObjectsV2", "ListBucketResult"),
    ("ListObjectVersions", "ListVersionsResult"),
    ("ListMultipartUploads", "ListMultipartUploadsResult"),
    ("ListParts", "ListPartsResult"),
    ("DeleteObjects", "DeleteResult"),
    ("GetBucketVersioning", "VersioningConfiguration"),
    ("GetBucketLifecycleConfiguration", "LifecycleConfiguration"),
    ("GetObjectLockConfiguration", "ObjectLockConfiguration"),
    ("GetBucketNotificationConfiguration", "NotificationConfiguration"),
];

/// Why an answer with a successful status is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("the answer is empty")]
    Empty,
    #[error("the answer's XML is cut off or damaged")]
    CutOff,
    #[error("the answer is not one of S3's")]
    Foreign,
    /// A store that does not know `?uploads` or `?versions` may ignore the word, and list the objects.
    #[error("the store answered with another kind of listing")]
    OtherListing,
}

/// Turns a flawed answer into an error. One that may have been damaged on the way is asked for again.
#[derive(Debug)]
pub struct WholeAnswers;

impl Intercept for WholeAnswers {
    fn name(&self) -> &'static str {
        "WholeAnswers"
    }

    fn modify_before_attempt_completion(
        &self,
        context: &mut FinalizerInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let operation = config.load::<Metadata>().map(Metadata::name);
        let due = ROOTS.iter().find(|(name, _)| Some(*name) == operation).map(|(_, root)| *root);
        let response = context.response().filter(|response| response.status().is_success());
        let flaw = due.zip(response.and_then(|response| response.body().bytes()));
        let flaw = flaw.and_then(|(due, body)| check(body, due).err());
        if let Some((flaw, outcome)) = flaw.zip(context.output_or_error_mut()) {
            *outcome = Err(match flaw {
                Flaw::Empty | Flaw::CutOff => OrchestratorError::response(flaw.into()),
                Flaw::Foreign | Flaw::OtherListing => OrchestratorError::other(flaw),
            });
        }
        Ok(())
    }
}

fn check(body: &[u8], due: &str) -> Result<(), Flaw> {
    if body.trim_ascii().is_empty() {
        return Err(Flaw::Empty);
    }
    let text = str::from_utf8(body).map_err(|_| Flaw::CutOff)?;
    let is_remark = |piece: &&str| piece.starts_with(['?', '!']);
    let (lead, rest) = text.split_once('<').ok_or(Flaw::Foreign)?;
    // As `split`, which is several times slower on pieces as short as these.
    let (ends, mut start) = (memchr_iter(b'<', rest.as_bytes()).chain([rest.len()]), 0);
    let mut pieces = ends.map(|end| &rest[std::mem::replace(&mut start, end + 1)..end]);
    if !lead.trim_start_matches('\u{feff}').trim().is_empty() {
        return Err(Flaw::Foreign);
    }
    let first = pieces.find(|piece| !is_remark(piece)).and_then(|piece| piece.split_once('>')).ok_or(Flaw::CutOff)?.0;
    match name(first).rsplit(':').next().unwrap_or_default() {
        // The SDK reads an error that comes with a 200.
        "Error" => return Ok(()),
        root if root == due => {}
        root if root.starts_with("List") => return Err(Flaw::OtherListing),
        _ => return Err(Flaw::Foreign),
    }
    // The SDK's parser gives up without a word at these too. The fold has no early exit, so that it is vectorized.
    let has_control = body.iter().fold(false, |found, &b| found | (b < b' ' && !matches!(b, b'\t' | b'\n' | b'\r')));
    let is_sound = !has_control && ["]]>", "\u{fffe}", "\u{ffff}"].iter().all(|illegal| !text.contains(illegal));
    if is_sound && closes_in_order(first, pieces.filter(|piece| !is_remark(piece))) {
        Ok(())
    } else {
        Err(Flaw::CutOff)
    }
}

/// Whether the root and all within it are closed, and nothing follows. Each piece runs from one `<` to the next.
fn closes_in_order<'t>(root: &'t str, pieces: impl Iterator<Item = &'t str>) -> bool {
    let mut open = Vec::from_iter((!root.ends_with('/')).then(|| name(root)));
    for piece in pieces {
        let Some(tag) = piece.bytes().position(|b| b == b'>').map(|end| &piece[..end]) else { return false };
        match tag.strip_prefix('/') {
            Some(closed) if open.pop() == Some(closed.trim_ascii_end()) => {}
            None if !open.is_empty() => open.extend((!tag.ends_with('/')).then(|| name(tag))),
            _ => return false,
        }
    }
    open.is_empty()
}

fn name(tag: &str) -> &str {
    &tag[..tag.bytes().position(|b| b == b'/' || b.is_ascii_whitespace()).unwrap_or(tag.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_whole_in_any_spelling_and_no_beginning_of_it_is() {
        for whole in [
            "<R/>",
            "<?xml version=\"1.0\"?>\n<R xmlns=\"http://s3/\" />",
            "\u{feff}<!-- x --><s3:R xmlns:s3='a'>\n <A><B/><C>é > &lt;/R&gt;</C></A>\r\n</s3:R >",
        ] {
            assert_eq!(check(format!("{whole}\n").as_bytes(), "R"), Ok(()), "{whole}");
            assert!((0..whole.len()).all(|end| check(&whole.as_bytes()[..end], "R").is_err()), "{whole}");
        }
    }

    #[test]
    fn damage_in_the_middle_is_found_too() {
        for damaged in ["<R><A></R>", "<R></A></R>", "<R><A<B/></R>", "<R></R><R></R>", "<R>\0</R>", "<R>]]></R>"] {
            assert_eq!(check(damaged.as_bytes(), "R"), Err(Flaw::CutOff), "{damaged}");
        }
    }
}
