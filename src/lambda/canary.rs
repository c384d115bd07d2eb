//! The sweeper's part in `doctor --canary`. It takes no lease, reads no evidence and writes no audit record.

use super::functions::Functions;
use crate::domain::canary::Canary;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;
use crate::job::canary::{CanaryAnswer, CanaryRequest, CanaryStep, find, remove};
use crate::ledger::dynamo::DynamoLedger;
use crate::site::Site;
use crate::store::Store;

impl Functions {
    pub async fn canary(&self, request: &CanaryRequest) -> CanaryAnswer {
        let (site, ledger, canary) = match self.root_of(request).await {
            Ok(found) => found,
            Err(failure) => return CanaryAnswer { site_failure: Some(failure), ..CanaryAnswer::default() },
        };
        let (answer, written) = match request.step {
            CanaryStep::Begin => (CanaryAnswer::default(), ledger.expect_canary(&canary, self.clock.now()).await),
            CanaryStep::End => (self.list_and_delete(&site, &canary).await, ledger.forget_canary(&canary).await),
        };
        CanaryAnswer { table_failure: written.err().map(|error| error.diagnostic().clone()), ..answer }
    }

    async fn list_and_delete(&self, site: &Site, canary: &Canary) -> CanaryAnswer {
        let (store, mut answer) =
            (&self.store(site), CanaryAnswer { is_dry_run: site.is_dry_run(), ..CanaryAnswer::default() });
        let listed = async {
            store.uploads(canary.directory(), None).await?;
            find(store, &site.scope, canary.directory()).await
        };
        match listed.await {
            Err(error) => answer.list_failure = Some(error.diagnostic),
            Ok(entries) => {
                answer.is_listed = !entries.is_empty();
                if !site.is_dry_run() {
                    answer.delete_failure = remove(store, &entries).await.err().map(|error| error.diagnostic);
                }
            }
        }
        CanaryAnswer { warnings: store.warnings(), ..answer }
    }

    /// Whoever may invoke the sweeper can name any key, so only a canary's is taken.
    async fn root_of(
        &self,
        CanaryRequest { bucket, key, .. }: &CanaryRequest,
    ) -> Result<(Site, DynamoLedger, Canary), Diagnostic> {
        let roots = self.fleet().await.map(|fleet| self.every_root(&fleet));
        let roots = roots
            .map_err(|error| Diagnostic::new(error.to_string(), "do as that message says, then run this again"))?;
        let in_bucket = roots.into_iter().filter(|(site, _)| site.scope.root.bucket() == Some(bucket));
        let mut found = in_bucket.filter_map(|(site, ledger)| Some((Canary::of_key(&site.scope, key)?, site, ledger)));
        found.next().map(|(canary, site, ledger)| (site, ledger, canary)).ok_or_else(|| {
            Diagnostic::new(
                format!("s3://{}/{} is no canary of a root that the sweeper serves", Escaped(bucket), Escaped(key)),
                "if the stack has just changed, wait for its next sweep; then run this again",
            )
        })
    }
}
