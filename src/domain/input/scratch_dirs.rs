//! Where scratch is, as people write it: Impala's `scratch_dirs`, or a list of roots.

use super::pasted::{self, entries, is_typeset_dash};
use crate::domain::BadInput;
use crate::domain::prefix::{Root, overlap};
use crate::domain::text::Escaped;

const MOST_IN_A_LIST: usize = 500;

/// The directory that Impala makes for itself in each of its scratch directories.
const SUBDIRECTORY: &str = "impala-scratch/";

/// The remote entry of Impala's `scratch_dirs`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScratchDir {
    root: Root,
    /// The remote entries behind it.
    ignored: Vec<String>,
}

impl ScratchDir {
    /// Impala uses only the first remote entry. The local ones are its buffers, and are never swept.
    pub fn parse(scratch_dirs: &str) -> Result<Self, BadInput> {
        check_has_no_comment(scratch_dirs)?;
        let is_remote = |entry: &&str| scheme(entry).is_some_and(|(scheme, _)| scheme != "file");
        let mut remote = entries(scratch_dirs).map(|(entry, _)| entry).filter(is_remote);
        let Some(entry) = remote.next() else {
            return Err(BadInput(format!(
                "`{}` has no S3 directory: give Impala's scratch_dirs, such as s3a://bucket/path. \
                 Impala's local directories are never swept; for another engine's, add --engine or --layout",
                Escaped(pasted::value(scratch_dirs))
            )));
        };
        let Some(rest) = on_s3(entry)? else {
            return Err(BadInput(format!(
                "`{}` is the first remote entry, the only one that Impala uses, and it is not on S3: \
                 only s3a://bucket/path can be swept",
                Escaped(entry)
            )));
        };
        let (place, options) = rest.split_once(':').unwrap_or((rest, ""));
        if !is_limit_and_priority(options.trim_end_matches('/')) {
            return Err(BadInput(format!(
                "`{}` is not s3a://bucket/path[:limit[:priority]]: a store's host and port go in AWS_ENDPOINT_URL",
                Escaped(entry)
            )));
        }
        let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
        let shown =
            |entry: &str| on_s3(entry).map_or("one with a login in it".into(), |_| format!("`{}`", Escaped(entry)));
        Ok(Self { root: s3_root(bucket, &format!("{path}/{SUBDIRECTORY}"))?, ignored: remote.map(shown).collect() })
    }

    /// What the operator may not expect of how the setting was read.
    pub fn warning(&self) -> Option<String> {
        let (root, ignored) = (&self.root, self.ignored.join(", "));
        let second = (!ignored.is_empty()).then(|| {
            format!(
                "Impala uses only the first remote entry of scratch_dirs, so the root is {root}, and the rest is \
                 ignored ({ignored}): if older scratch lies there, sweep it by itself"
            )
        });
        let dash = root.path().contains(is_typeset_dash).then(|| {
            format!("{root} has a typeset dash in its path, which is taken as it is: write `-` if that is meant")
        });
        second.into_iter().chain(dash).reduce(|first, second| format!("{first}; {second}"))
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
        Self { root: root.clone(), ignored: Vec::new() }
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

/// Roots as given, each once. One that lies in another is refused. Each has yet to pass `Engine::check_root`.
pub fn roots(list: &str) -> Result<Vec<Root>, BadInput> {
    check_has_no_comment(list)?;
    let mut roots: Vec<Root> = Vec::new();
    for (entry, joined_to) in entries(list) {
        // `file://` is put once before the whole of be.conf's `/a;/b`.
        let is_local = entry.starts_with('/') && scheme(joined_to).is_some_and(|(scheme, _)| scheme == "file");
        let root = if is_local { Root::local(entry) } else { root(entry) }?;
        if roots.contains(&root) {
            continue;
        }
        if let Some(other) = roots.iter().find(|other| overlap(other, &root)) {
            return Err(BadInput(format!(
                "{root} and {other} lie one in the other, so one's scratch could pass for the other's: name only one"
            )));
        }
        if roots.len() == MOST_IN_A_LIST {
            return Err(BadInput(format!(
                "more than {MOST_IN_A_LIST} roots are given: sweep each cluster's by themselves"
            )));
        }
        roots.push(root);
    }
    if roots.is_empty() {
        return Err(BadInput("no root is given: write s3://bucket/path or file:///path".into()));
    }
    Ok(roots)
}

/// A directory that is only named in a comment must not pass for a further entry.
fn check_has_no_comment(list: &str) -> Result<(), BadInput> {
    let has_comment = |entry: &str| entry.split_whitespace().any(|word| word.starts_with('#'));
    if entries(list).skip_while(|(entry, _)| !has_comment(entry)).nth(1).is_some() {
        return Err(BadInput("a directory follows a `#`, and may be part of a comment: take the comment out".into()));
    }
    Ok(())
}

fn root(entry: &str) -> Result<Root, BadInput> {
    match (on_s3(entry)?, scheme(entry)) {
        (Some(place), _) => {
            let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
            s3_root(bucket, path)
        }
        (_, Some((scheme, path))) if scheme == "file" => {
            Root::local(path.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(path))
        }
        _ if entry.starts_with('/') => {
            Err(BadInput(format!("`{0}` is no root: for a local directory write file://{0}", Escaped(entry))))
        }
        _ => Err(BadInput(format!("`{}` is no root: write s3://bucket/path or file:///path", Escaped(entry)))),
    }
}

fn s3_root(bucket: &str, path: &str) -> Result<Root, BadInput> {
    if bucket.contains(is_typeset_dash) {
        return Err(BadInput(format!("the bucket's name `{}` has a typeset dash: write `-`", Escaped(bucket))));
    }
    Root::s3(bucket, path)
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
pub fn is_limit_and_priority(options: &str) -> bool {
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
            "/buffer;s3a://lake/a/b; /other;",
            "—scratch_dirs=/buffer,s3a://lake/a/b:1G –remote_tmp_file_size=32M",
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
            ("s3a://my–lake/a", "typeset dash"),
            ("--scratch_dirs=/buffer --ldap_bind_password=x", "`/buffer` has no S3"),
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
    fn a_root_that_is_nested_or_relative_is_refused() {
        for (list, cause) in [
            ("s3://b/x/y,s3://b/x", "one in the other"),
            ("file:///d,file:///d/e", "one in the other"),
            ("s3://b/,s3://b/x", "one in the other"),
            ("s3://b/x;/d/spill", "file:///d/spill"),
            ("file:///", "absolute path"),
            ("file://d/spill", "absolute path"),
            ("/d/spill", "file:///d/spill"),
            ("hdfs://nn/x", "no root"),
            (" , ", "no root"),
        ] {
            assert!(urls(list).unwrap_err().contains(cause), "{list}");
        }
    }

    #[test]
    fn semicolons_join_roots_and_one_scheme_serves_local_ones() {
        let read = urls("file:///d1/spill; /d2/spill;s3://b;").unwrap();
        assert_eq!(read, ["file:///d1/spill/", "file:///d2/spill/", "s3://b/"]);
    }

    #[test]
    fn white_space_sets_roots_apart_unless_it_is_in_a_name() {
        for gap in [" ", "\t", "\r\n", "\u{a0}", "\" \"", " \\\n  ", " ; "] {
            assert_eq!(urls(&format!("s3://b/my spool{gap}s3://c/x")).unwrap(), ["s3://b/my spool/", "s3://c/x/"]);
        }
        assert_eq!(urls("file:///d1\r\n/d2 /x").unwrap(), ["file:///d1/", "file:///d2 /x/"]);
    }

    #[test]
    fn a_directory_in_a_comment_is_never_taken_for_a_root() {
        for list in ["s3://b/new # was s3://b/old", "s3://b/new\n#  s3://b/old", "# s3://b/old"] {
            assert!(urls(list).unwrap_err().contains("comment") && ScratchDir::parse(list).is_err(), "{list}");
        }
        assert_eq!(urls("s3://b/x,s3://b/run #2").unwrap(), ["s3://b/x/", "s3://b/run #2/"]);
    }

    #[test]
    fn a_second_remote_entry_and_a_typeset_dash_get_a_warning_that_shows_no_login() {
        let warning = |text| ScratchDir::parse(text).unwrap().warning();
        assert_eq!(warning("/buffer,s3a://lake/a,file:///other"), None);
        let second = warning("s3a://lake/a,s3a://other/b,s3a://KEY:secret@c").unwrap();
        assert!(second.contains("ignored (`s3a://other/b`") && !second.contains("secret"), "{second}");
        assert!(warning("s3a://lake/a–b").unwrap().contains("typeset dash"));
    }
}
