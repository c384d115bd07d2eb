//! Where scratch is, as people write it: Impala's `scratch_dirs`, or a list of roots.

use crate::domain::BadInput;
use crate::domain::prefix::{Root, overlap};
use crate::domain::text::Text;

/// The directory that Impala makes for itself in each of its scratch directories.
const SUBDIRECTORY: &str = "impala-scratch/";
const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

/// The remote entry of Impala's `scratch_dirs`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScratchDir {
    root: Root,
}

impl ScratchDir {
    /// Impala uses only the first remote entry. The local ones are its buffers, and are never swept.
    pub fn parse(scratch_dirs: &str) -> Result<Self, BadInput> {
        let is_remote = |entry: &&str| scheme(entry).is_some_and(|(scheme, _)| scheme != "file");
        let Some(entry) = entries(scratch_dirs).find(is_remote) else {
            return Err(BadInput(format!(
                "`{}` has no S3 directory: give Impala's scratch_dirs, such as s3a://bucket/path. \
                 Impala's local directories are never swept; for another engine's, add --engine or --layout",
                Text(scratch_dirs)
            )));
        };
        let Some(rest) = on_s3(entry)? else {
            return Err(BadInput(format!(
                "`{}` is the first remote entry, the only one that Impala uses, and it is not on S3: \
                 only s3a://bucket/path can be swept",
                Text(entry)
            )));
        };
        let (place, options) = rest.split_once(':').unwrap_or((rest, ""));
        if !is_limit_and_priority(options.trim_end_matches('/')) {
            return Err(BadInput(format!(
                "`{}` is not s3a://bucket/path[:limit[:priority]]: a store's host and port go in AWS_ENDPOINT_URL",
                Text(entry)
            )));
        }
        let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
        Ok(Self { root: Root::s3(bucket, &format!("{path}/{SUBDIRECTORY}"))? })
    }

    pub fn bucket(&self) -> &str {
        self.root.bucket().unwrap_or_default()
    }

    /// Without slashes at its ends, and empty for the top of the bucket.
    pub fn path(&self) -> &str {
        self.root.path().strip_suffix(SUBDIRECTORY).unwrap_or_default().trim_end_matches('/')
    }

    /// `<path>/impala-scratch/`.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The directory that leads to this root of Impala's.
    pub fn of(root: &Root) -> Self {
        Self { root: root.clone() }
    }

    /// As `scratch_dirs` has it.
    pub fn url(&self) -> String {
        format!("s3a://{}/{}", self.bucket(), self.path())
    }

    /// The path itself, if it ends in `impala-scratch`. It is the root that was meant, unless `root` holds anything.
    pub fn itself(&self) -> Option<Root> {
        let is_named_like_a_root = self.path().rsplit('/').next() == SUBDIRECTORY.strip_suffix('/');
        Root::s3(self.bucket(), self.path()).ok().filter(|_| is_named_like_a_root)
    }
}

/// Roots as given, comma-separated, each once. One that lies in another is refused.
pub fn roots(list: &str) -> Result<Vec<Root>, BadInput> {
    let mut roots: Vec<Root> = Vec::new();
    for entry in entries(list) {
        let root = root(entry)?;
        if roots.contains(&root) {
            continue;
        }
        if let Some(other) = roots.iter().find(|other| overlap(other, &root)) {
            return Err(BadInput(format!(
                "{root} and {other} lie one in the other, so one's scratch could pass for the other's: name only one"
            )));
        }
        roots.push(root);
    }
    match roots.is_empty() {
        true => Err(BadInput("no root is given: write s3://bucket/path or file:///path".into())),
        false => Ok(roots),
    }
}

fn root(entry: &str) -> Result<Root, BadInput> {
    match (on_s3(entry)?, scheme(entry)) {
        (Some(place), _) => {
            let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
            Root::s3(bucket, path)
        }
        (_, Some((scheme, path))) if scheme == "file" => {
            Root::local(path.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(path))
        }
        _ if entry.starts_with('/') => {
            Err(BadInput(format!("`{0}` is no root: for a local directory write file://{0}", Text(entry))))
        }
        _ => Err(BadInput(format!("`{}` is no root: write s3://bucket/path or file:///path", Text(entry)))),
    }
}

/// The entries of a comma list, without the flag's name, quotes and spaces that are pasted with it.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}' || QUOTES.contains(&c);
    let list = list.trim_matches(is_padding);
    let value = list.trim_start_matches('-').strip_prefix("scratch_dirs");
    let value = value.map_or(list, |value| value.trim_start_matches(|c| is_padding(c) || c == '=' || c == ':'));
    value.split(',').map(move |entry| entry.trim_matches(is_padding)).filter(|entry| !entry.is_empty())
}

fn scheme(entry: &str) -> Option<(String, &str)> {
    entry.split_once("://").map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest))
}

/// What follows the scheme, if that is S3's.
fn on_s3(entry: &str) -> Result<Option<&str>, BadInput> {
    let Some((scheme, rest)) = scheme(entry) else { return Ok(None) };
    // Hadoop once took `key:secret@bucket`, and a secret may hold a slash. It must not be echoed.
    if rest.split_once('@').is_some_and(|(login, _)| login.split('/').next().is_some_and(|user| user.contains(':'))) {
        return Err(BadInput("a directory has a login in it: leave that out, and set AWS_PROFILE instead".into()));
    }
    Ok(matches!(scheme.as_str(), "s3" | "s3a" | "s3n").then_some(rest))
}

/// `150G`, `1KB:1`, `:1` or nothing.
fn is_limit_and_priority(options: &str) -> bool {
    let (limit, priority) = options.split_once(':').unwrap_or((options, ""));
    let amount = limit.trim_end_matches(|c| "KMGTPBIkmgtpbi% ".contains(c));
    (limit.is_empty() || amount.trim().parse::<f64>().is_ok())
        && (priority.is_empty() || priority.parse::<i64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(list: &str) -> Result<Vec<String>, String> {
        roots(list).map(|roots| roots.iter().map(Root::url).collect()).map_err(|error| error.0)
    }

    #[test]
    fn scratch_dirs_is_read_in_every_form_that_impala_takes_or_people_paste() {
        for form in [
            "s3a://lake/a/b",
            "s3://lake/a/b/",
            "S3A://lake//a/b:150G",
            "s3a://lake/a/b/:1KB:1,/buffer",
            "/buffer:150G , s3a://lake/a/b::1 ,",
            "file:///buffer,s3a://lake/a/b:1.5TB/",
            "s3a://lake/a/b,s3a://other/c,hdfs://nn:8020/d",
            "--scratch_dirs=\"s3a://lake/a/b::1,/buffer\"",
            " -scratch_dirs='/buffer, s3a://lake/a/b'\r\n",
            "scratch_dirs = “s3a://lake/a/b”",
        ] {
            let dir = ScratchDir::parse(form).unwrap();
            assert_eq!((dir.bucket(), dir.path(), dir.itself()), ("lake", "a/b", None), "{form}");
            assert_eq!(dir.root().url(), "s3://lake/a/b/impala-scratch/");
        }
    }

    #[test]
    fn impala_may_use_the_top_of_a_bucket() {
        for form in ["s3a://lake", "s3a://lake/", "s3a://lake:150G"] {
            let dir = ScratchDir::parse(form).unwrap();
            assert_eq!((dir.path(), dir.root().path()), ("", "impala-scratch/"));
        }
    }

    #[test]
    fn only_a_path_whose_last_name_is_impala_scratch_may_be_the_root_itself() {
        let itself = |text| ScratchDir::parse(text).unwrap().itself().map(|root| root.url());
        assert_eq!(itself("s3a://lake/a/impala-scratch/").unwrap(), "s3://lake/a/impala-scratch/");
        assert_eq!(itself("s3a://lake/my-impala-scratch"), None);
        assert_eq!(itself("s3a://impala-scratch"), None);
    }

    #[test]
    fn what_cannot_be_swept_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "no S3 directory"),
            ("/buffer,file:///other", "never swept"),
            ("hdfs://nn:8020/tmp,s3a://lake/a", "first remote entry"),
            ("/buffer,ofs://om/v/b,s3a://lake/a", "first remote entry"),
            ("s3a://minio:9000/lake/a", "AWS_ENDPOINT_URL"),
            ("s3a://lake/a:b", "limit"),
            ("s3a://lake/a:1G:1:1", "limit"),
            ("s3a:///a", "no bucket name"),
            ("s3a://lake/a/../b", "`..`"),
        ] {
            assert!(ScratchDir::parse(text).unwrap_err().0.contains(cause), "{text}");
        }
    }

    #[test]
    fn a_login_in_a_directory_is_refused_and_not_echoed() {
        let text = "s3a://KEY:s3/cret@lake/a";
        for message in [ScratchDir::parse(text).unwrap_err().0, urls(text).unwrap_err()] {
            assert!(message.contains("login") && !message.contains("cret"), "{message}");
        }
    }

    #[test]
    fn roots_are_taken_as_given_and_each_once() {
        let list = "s3a://b/x:y, file:///d1/spill/,file://localhost/d1//spill,s3://b/x:yz,s3://c/x:y/z";
        assert_eq!(urls(list).unwrap(), ["s3://b/x:y/", "file:///d1/spill/", "s3://b/x:yz/", "s3://c/x:y/z/"]);
    }

    #[test]
    fn a_root_that_is_nested_relative_or_the_top_is_refused() {
        for (list, cause) in [
            ("s3://b/x/y,s3://b/x", "one in the other"),
            ("file:///d,file:///d/e", "one in the other"),
            ("s3://b/", "top of bucket"),
            ("file:///", "absolute path"),
            ("file://d/spill", "absolute path"),
            ("/d/spill", "file:///d/spill"),
            ("hdfs://nn/x", "no root"),
            (" , ", "no root"),
        ] {
            assert!(urls(list).unwrap_err().contains(cause), "{list}");
        }
    }
}
