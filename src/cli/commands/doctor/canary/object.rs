//! The canary in the bucket, as the operator's own credentials write and remove it.

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::ByteStream;
use jiff::Timestamp;

use crate::aws::{Fault, s3_client};
use crate::domain::canary::Canary;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;
use crate::domain::time::{DAY, before};
use crate::job::canary::{find, remove};
use crate::stack::root::StackRoot;
use crate::store::s3::{S3Store, Versions};
use crate::store::{Entry, Kind, Store};

const CONTENT: &[u8] = b"Written by `scratch-reaper doctor --canary`. It may be deleted.\n";

pub struct Object<'a> {
    stack: &'a StackRoot,
    canary: &'a Canary,
    s3: Client,
    /// A put whose answer is lost may have taken effect.
    may_exist: bool,
    is_versioned: bool,
}

impl<'a> Object<'a> {
    pub fn new(stack: &'a StackRoot, canary: &'a Canary) -> Self {
        Self { stack, canary, s3: s3_client(&stack.aws), may_exist: false, is_versioned: true }
    }

    pub fn key(&self) -> &str {
        self.canary.key()
    }

    pub fn url(&self) -> String {
        format!("s3://{}/{}", self.stack.bucket(), Escaped(self.key()))
    }

    fn store(&self, versions: Versions) -> S3Store {
        S3Store::new(&self.s3, self.stack.bucket(), versions)
    }

    /// Nothing is written that could not be taken away again.
    pub async fn write(&mut self) -> Result<(), Diagnostic> {
        let before_writing = |error: Diagnostic| {
            let subject = format!("none is written, since you could not remove it again: {}", error.subject);
            Diagnostic::new(subject, error.fix)
        };
        self.prove_removal().await.map_err(before_writing)?;
        let request = self.s3.put_object().bucket(self.stack.bucket()).key(self.key());
        let put = request.body(ByteStream::from_static(CONTENT)).send().await.map_err(|error| Fault::of(&error));
        self.may_exist = !put.as_ref().is_err_and(Fault::is_denied);
        let rights = "s3:PutObject, and on an SSE-KMS bucket kms:GenerateDataKey";
        put.map(drop).map_err(|fault| fault.diagnose(&format!("write {}", self.url()), rights))
    }

    /// Deletes the key before it exists, and whatever a `doctor` that was killed has left.
    async fn prove_removal(&mut self) -> Result<(), Diagnostic> {
        let versioning = self.s3.get_bucket_versioning().bucket(self.stack.bucket()).send().await;
        self.is_versioned = !versioning.is_ok_and(|found| found.status().is_none());
        let mut entries = self.list(&Canary::key_prefix(&self.stack.site.scope)).await?;
        // A newer one may be that of another `doctor`, which still waits.
        entries.retain(|entry| entry.written.is_some_and(|written| written < before(Timestamp::now(), DAY)));
        // Without a version, the delete would leave a marker in a versioned bucket.
        let kind = Kind::Object { version: self.is_versioned.then(|| "null".into()) };
        entries.push(Entry { key: self.key().into(), kind, bytes: 0, written: None });
        self.delete(&entries).await
    }

    async fn list(&self, key_prefix: &str) -> Result<Vec<Entry>, Diagnostic> {
        let store = self.store(Versions::Delete);
        let entries = find(&store, &self.stack.site.scope, key_prefix).await.map_err(|error| error.diagnostic)?;
        match store.warnings().pop().filter(|_| self.is_versioned) {
            Some(warning) => Err(Diagnostic::new(warning, "then run this again")),
            None => Ok(entries),
        }
    }

    async fn delete(&self, entries: &[Entry]) -> Result<(), Diagnostic> {
        remove(&self.store(Versions::Delete), entries).await.map_err(|error| error.diagnostic)
    }

    /// Whether it has gone as far as the sweeper is meant to take it.
    pub async fn is_freed(&self) -> Result<bool, Diagnostic> {
        let (site, directory) = (&self.stack.site, self.canary.directory());
        let left = find(&self.store(Versions::of(site)), &site.scope, directory).await;
        left.map(|left| left.is_empty()).map_err(|error| error.diagnostic)
    }

    pub async fn remove(&self) -> Result<(), Diagnostic> {
        if !self.may_exist {
            return Ok(());
        }
        self.delete(&self.list(self.canary.directory()).await?).await?;
        match self.list(self.canary.directory()).await?.is_empty() {
            true => Ok(()),
            false => Err(Diagnostic::new("it is still listed after its delete", "delete it by hand")),
        }
    }
}
