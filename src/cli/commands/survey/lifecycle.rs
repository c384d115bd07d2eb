//! `--write-lifecycle`: a bucket's lifecycle configuration with backstops, for the operator to apply.

use std::path::Path;

use super::new_file::NewFile;
use super::verdict::aws_flags;
use crate::aws::Flags;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, count, quoted};
use crate::survey::SurveyReport;
use crate::survey::backstop::{Draft, draft, obstacle};

/// The survey must be of one bucket.
pub fn write(file: &NewFile, report: &SurveyReport, flags: &Flags) -> Result<(), Error> {
    let Some(bucket) = report.buckets.first() else { return Ok(()) };
    let Draft { input, kept, added } = draft(bucket, &report.roots, report.at).map_err(|why| file.failure(&why))?;
    file.write(&format!("{input:#}\n"))?;
    for root in report.roots.iter().filter(|root| root.kind.is_scratch()) {
        if let Some(why) = obstacle(root) {
            tracing::warn!("no rule is drafted for {}, since {why}", Escaped(&root.place.url()));
        }
    }
    let rules = format!(
        "{} and {}",
        count(kept as u64, "present rule", "present rules"),
        count(added as u64, "new one", "new ones")
    );
    if added == 0 {
        tracing::info!("wrote {rules} to {file}, so there is nothing to apply");
    } else {
        tracing::info!(
            "wrote {rules} to {file}. Check that each new rule's days exceed your longest query. Apply it now, since it \
             replaces any rule that is added meanwhile: {}",
            command(file.path, flags)
        );
    }
    Ok(())
}

fn command(path: &Path, flags: &Flags) -> String {
    let input = format!("file://{}", path.to_string_lossy());
    format!("aws s3api put-bucket-lifecycle-configuration{} --cli-input-json {}", aws_flags(flags), quoted(&input))
}
