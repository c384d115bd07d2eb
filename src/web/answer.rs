//! What a server sent for one request, and whether that asks for a login.

use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};

use super::{Get, MAX_PAGE_BYTES};

/// It has no `Debug`, since it holds SQL.
pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Empty unless the status is 200.
    pub body: Vec<u8>,
}

impl Answer {
    pub async fn read(mut response: Response, get: &Get) -> Result<Self, &'static str> {
        let (status, headers) = (response.status(), response.headers().clone());
        if status == StatusCode::OK {
            return Ok(Self { status, headers, body: read_body(&mut response).await? });
        }
        if get.shares_connections {
            // A connection serves again only once its answer has been read.
            let _unused = read_body(&mut response).await;
        }
        Ok(Self { status, headers, body: Vec::new() })
    }

    /// Whether the server wants a login, or another one. A redirect, a 404 or an error asks for none.
    pub fn is_refusal(&self, get: &Get) -> bool {
        match self.status {
            StatusCode::UNAUTHORIZED => true,
            StatusCode::FORBIDDEN => !get.is_403_final,
            StatusCode::OK => is_login_page(&self.body) || get.refuses.is_some_and(|refuses| refuses(&self.body)),
            _ => false,
        }
    }
}

/// Any other HTML is more likely another program's, at a mistyped port.
fn is_login_page(body: &[u8]) -> bool {
    let has = |word: &str| body.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
    body.trim_ascii_start().starts_with(b"<") && has("<form") && has("password")
}

async fn read_body(response: &mut Response) -> Result<Vec<u8>, &'static str> {
    const TOO_LARGE: &str = "it is larger than 64 MiB; shorten the SQL that the page shows";
    if response.content_length().is_some_and(|length| length > MAX_PAGE_BYTES as u64) {
        return Err(TOO_LARGE);
    }
    let mut body = Vec::with_capacity(response.content_length().unwrap_or(0) as usize);
    while let Some(chunk) = response.chunk().await.map_err(|_| "it was cut off")? {
        if body.len() + chunk.len() > MAX_PAGE_BYTES {
            return Err(TOO_LARGE);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_form_for_a_password_asks_for_a_login() {
        let pages = ["<html><FORM><input type=Password>", "<html><form><input name=search>", "<p>password</p>"];
        assert_eq!(pages.map(|page| is_login_page(page.as_bytes())), [true, false, false]);
    }
}
