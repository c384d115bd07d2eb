//! A store with ways of its own: the bucket, behind a server that changes what passes.

use http_body_util::BodyExt;
use hyper::HeaderMap;

use super::*;
use crate::support::http::{Request, Server, respond};

pub struct Asked {
    pub query: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Asked {
    /// Whether the query has this parameter, such as `versions`.
    pub fn has(&self, name: &str) -> bool {
        self.query.split('&').any(|pair| pair.split('=').next() == Some(name))
    }
}

pub type Answer = (u16, String);

pub fn error(status: u16, code: &str) -> Answer {
    (status, format!("<Error><Code>{code}</Code></Error>"))
}

pub struct Odd {
    pub store: S3Store,
    pub server: Server,
}

impl Odd {
    /// The bucket does its work, and then `edit` changes the body of its answer.
    pub fn editing(world: &World, edit: impl Fn(&Asked, String) -> String + Send + Sync + 'static) -> Self {
        Self::start(world, |_| None, edit)
    }

    /// The bucket is asked only if `instead` has no answer.
    pub fn answering(world: &World, instead: impl Fn(&Asked) -> Option<Answer> + Send + Sync + 'static) -> Self {
        Self::start(world, instead, |_, body| body)
    }

    fn start(
        world: &World,
        instead: impl Fn(&Asked) -> Option<Answer> + Send + Sync + 'static,
        edit: impl Fn(&Asked, String) -> String + Send + Sync + 'static,
    ) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let shared = Arc::new((client, world.endpoint(), instead, edit));
        let server = Server::start(move |request: Request| {
            let shared = shared.clone();
            async move {
                let ((client, endpoint, instead, edit), (head, body)) = (&*shared, request.into_parts());
                let asked = Asked {
                    query: head.uri.query().unwrap_or_default().into(),
                    headers: head.headers,
                    body: String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
                };
                if let Some((status, body)) = instead(&asked) {
                    return respond(status, "application/xml", body);
                }
                let request = client.request(head.method, format!("{endpoint}{}", head.uri));
                let answer = request.headers(asked.headers.clone()).body(asked.body.clone()).send().await.unwrap();
                respond(answer.status().as_u16(), "application/xml", edit(&asked, answer.text().await.unwrap()))
            }
        });
        let server = server.unwrap();
        let config = world.sdk_config().into_builder().endpoint_url(server.url()).build();
        Self { store: S3Store::new(&aws_sdk_s3::Client::new(&config), BUCKET, Versions::Delete), server }
    }
}
