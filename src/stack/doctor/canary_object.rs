//! The canary in the bucket, as the operator's own credentials write and remove it.

use aws_sdk_s3::Client;
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::ServerSideEncryption;
use jiff::Timestamp;

use crate::aws::{Fault, s3_client};
use crate::domain::canary::Canary;
use crate::domain::diagnostic::{Blame, Diagnostic};
use crate::domain::text::Escaped;
use crate::domain::time::{DAY, before};
use crate::job::canary::{find, remove};
use crate::stack::root::StackRoot;
use crate::store::s3::{S3Store, Versions};
use crate::store::{Entry, Kind, Store};

const CONTENT: &[u8] = b"Written by `scratch-reaper doctor --canary`. It may be deleted.\n";
const RIGHTS: &str = "s3:PutObject, and on an SSE-KMS bucket kms:GenerateDataKey. If the bucket's policy demands an \
    encryption header with a certain key, make that key the bucket's default, and allow s3:GetEncryptionConfiguration";

/// The headers with which a put asks for encryption.
#[derive(Clone, Default, PartialEq)]
struct Encryption {
    algorithm: Option<ServerSideEncryption>,
    key: Option<String>,
}

pub struct Object<'a> {
    stack: &'a StackRoot,
    pub canary: &'a Canary,
    s3: Client,
    /// A put whose answer is lost may have taken effect.
    may_exist: bool,
    is_versioned: bool,
    encryption: Encryption,
}

impl<'a> Object<'a> {
    pub fn new(stack: &'a StackRoot, canary: &'a Canary) -> Self {
        let s3 = s3_client(&stack.aws);
        Self { stack, canary, s3, may_exist: false, is_versioned: true, encryption: Encryption::default() }
    }

    pub fn url(&self) -> String {
        format!("s3://{}/{}", self.stack.bucket(), Escaped(self.canary.key()))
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
        let Err(refusal) = self.put().await else { return Ok(()) };
        // A bucket's policy may deny a put that lacks a header, and S3 does not say which.
        if refusal.blame == Some(Blame::Rights) {
            for encryption in self.likely_encryptions().await {
                self.encryption = encryption;
                match self.put().await {
                    Err(error) if error.blame == Some(Blame::Rights) => {}
                    outcome => return outcome,
                }
            }
        }
        Err(refusal)
    }

    /// The bucket's own default, if that can be read, and then each usual kind.
    async fn likely_encryptions(&self) -> Vec<Encryption> {
        let answer = self.s3.get_bucket_encryption().bucket(self.stack.bucket()).send().await.ok();
        let rules = answer.and_then(|answer| answer.server_side_encryption_configuration).map(|found| found.rules);
        let mut likely = Vec::new();
        for default in rules.into_iter().flatten().filter_map(|rule| rule.apply_server_side_encryption_by_default) {
            likely.push(Encryption { algorithm: Some(default.sse_algorithm), key: default.kms_master_key_id });
        }
        for algorithm in [ServerSideEncryption::Aes256, ServerSideEncryption::AwsKms] {
            likely.push(Encryption { algorithm: Some(algorithm), key: None });
        }
        likely.dedup();
        likely
    }

    /// Writes it with the headers that `write` has found to work.
    pub async fn put(&mut self) -> Result<(), Diagnostic> {
        let Encryption { algorithm, key } = self.encryption.clone();
        let request = self.s3.put_object().bucket(self.stack.bucket()).key(self.canary.key());
        let request = request.set_server_side_encryption(algorithm).set_ssekms_key_id(key);
        let put = request.body(ByteStream::from_static(CONTENT)).send().await.map_err(|error| Fault::of(&error));
        self.may_exist |= !put.as_ref().is_err_and(Fault::is_denied);
        put.map(drop).map_err(|fault| fault.diagnose(&format!("write {}", self.url()), RIGHTS))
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
        entries.push(Entry::new(self.canary.key().into(), kind, 0, None));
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
        if !self.list(self.canary.directory()).await?.is_empty() {
            return Err(Diagnostic::new("it is still listed after its delete", "delete it by hand"));
        }
        Ok(())
    }
}
