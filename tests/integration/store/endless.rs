//! A listing that would never end is an error, whatever tokens it comes with.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::odd::Odd;
use super::*;

/// The keys in the page of this number.
type Pages = fn(usize) -> Vec<String>;

fn endless(world: &World, pages: Pages) -> (Odd, Arc<AtomicUsize>) {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let odd = Odd::answering(world, move |asked| {
        let (root, item, next, more) = match () {
            () if asked.has("list-type") => ("ListBucketResult", "Contents", "NextContinuationToken", ""),
            () if asked.has("versions") => ("ListVersionsResult", "Version", "NextKeyMarker", ""),
            () if asked.has("uploads") => {
                ("ListMultipartUploadsResult", "Upload", "NextKeyMarker", "<UploadId>u</UploadId>")
            }
            () if asked.has("uploadId") => ("ListPartsResult", "Part", "NextPartNumberMarker", ""),
            () => return None,
        };
        let number = counter.fetch_add(1, SeqCst);
        let show = |name: &String| format!("<{item}><Key>r/{name}</Key><PartNumber>{name}</PartNumber>{more}</{item}>");
        let items: String = pages(number).iter().map(show).collect();
        let is_truncated = number < 1000;
        Some((
            200,
            format!("<{root}>{items}<IsTruncated>{is_truncated}</IsTruncated><{next}>{number}</{next}></{root}>"),
        ))
    });
    (odd, sent)
}

async fn to_the_end(store: &S3Store, listing: &str) -> Result<(), StoreError> {
    if listing == "parts" {
        return store.measure(Entry::new("r/1".into(), Kind::Upload { id: "u".into() }, 0, None)).await.map(drop);
    }
    let mut from = None;
    loop {
        from = match listing {
            "uploads" => store.uploads("r/", from.as_ref()).await?.next,
            _ => store.list("r/", Depth::All, from.as_ref()).await?.next,
        };
        if from.is_none() {
            return Ok(());
        }
    }
}

#[tokio::test]
async fn a_circle_a_repeated_key_and_empty_pages_for_ever_are_each_refused_in_every_kind_of_listing() {
    let faults: [(Pages, &str); 3] = [
        (|number| vec![(number.min(2) + number.saturating_sub(2) % 5).to_string()], "round in a circle"),
        (|_| vec!["1".into()], "round in a circle"),
        (|number| if number == 0 { vec!["1".into()] } else { Vec::new() }, "empty pages in a row"),
    ];
    for listing in ["objects", "versions", "uploads", "parts"] {
        for (pages, cause) in faults {
            let (world, _) = bucket(&[]).await;
            if listing == "versions" {
                world.s3.enable_versioning();
            }
            let (odd, sent) = endless(&world, pages);
            let error = to_the_end(&odd.store, listing).await.expect_err(listing);
            assert!(error.to_string().contains(cause) && error.severity == Severity::Lasting, "{listing}: {error}");
            assert!(sent.load(SeqCst) < 100, "{listing}");
        }
    }
}
