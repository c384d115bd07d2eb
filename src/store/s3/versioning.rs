//! Whether a bucket keeps versions, and so what a delete does there.

use super::{Gap, S3Store, Versions};
use crate::aws::Fault;
use crate::store::StoreError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Versioning {
    Never,
    /// Enabled or suspended.
    Used,
    /// The store does not know the question. Listing versions works on a bucket without any, too.
    Unknown,
    /// We may not ask.
    Denied,
}

impl S3Store {
    /// `Never` also where versions are to be kept, or may not be listed.
    pub(super) async fn versioning_to_list(&self, prefix: &str) -> Result<Versioning, StoreError> {
        let versioning = self.versioning(prefix).await?;
        Ok(if self.passes_versions_over() { Versioning::Never } else { versioning })
    }

    pub(super) async fn versioning(&self, prefix: &str) -> Result<Versioning, StoreError> {
        let ask = async || match self.ask_for_versioning(prefix).await? {
            Versioning::Denied if self.must_pay(prefix).await => self.ask_for_versioning(prefix).await,
            versioning => Ok(versioning),
        };
        self.versioning.get_or_try_init(ask).await.copied()
    }

    fn passes_versions_over(&self) -> bool {
        self.versions == Versions::Keep || self.has_gap(Gap::Versions)
    }

    async fn ask_for_versioning(&self, prefix: &str) -> Result<Versioning, StoreError> {
        if self.is_directory_bucket() {
            return Ok(Versioning::Never);
        }
        match self.client.get_bucket_versioning().bucket(&self.bucket).send().await {
            Ok(answer) if answer.status().is_some_and(|status| !status.as_str().is_empty()) => Ok(Versioning::Used),
            Ok(_) => Ok(Versioning::Never),
            Err(error) => match Fault::of(&error) {
                fault if fault.is_denied() => Ok(Versioning::Denied),
                fault if fault.is_refusal() || fault.status == Some(200) => Ok(Versioning::Unknown),
                fault => Err(self.explain(&fault, "list", prefix, "s3:GetBucketVersioning")),
            },
        }
    }

    /// Where we may learn neither whether there are versions nor which, no byte is known to be freed.
    pub(super) fn leaves_versions(&self) -> bool {
        match self.versioning.get() {
            None | Some(Versioning::Never) => false,
            Some(Versioning::Used | Versioning::Denied) => self.passes_versions_over(),
            Some(Versioning::Unknown) => self.versions == Versions::Keep,
        }
    }

    /// `None` if we may not ask. A lock needs versioning.
    pub(super) async fn has_object_lock(&self) -> Option<bool> {
        if matches!(self.versioning.get(), None | Some(Versioning::Never)) {
            return Some(false);
        }
        match self.client.get_object_lock_configuration().bucket(&self.bucket).send().await {
            Ok(answer) => Some(answer.object_lock_configuration.is_some_and(|lock| lock.object_lock_enabled.is_some())),
            // A bucket without a lock answers with an error too.
            Err(error) => {
                let fault = Fault::of(&error);
                (fault.is_refusal() && !fault.is_denied()).then_some(false)
            }
        }
    }
}
