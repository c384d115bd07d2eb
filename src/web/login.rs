//! Fetching a page with a login that the server takes, and explaining a refusal.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{DATE, HeaderValue};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout_at};

use super::challenge::{Challenge, Offer};
use super::kerberos::Kerberos;
use super::page::HttpAnswer;
use super::trust::Withheld;
use super::{Access, Endpoint, Get, Problem, Web, digest};

/// The most requests for one page: one to learn the login, and some for other services and stale nonces.
const MAX_REQUESTS: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
enum Method {
    Anonymous,
    Bearer,
    Basic,
    Digest(Challenge),
    /// With the position of its service among those to try.
    Kerberos(usize),
}

impl Method {
    /// As a challenge names it, if it is one that may be sent without being offered.
    fn guessed_scheme(&self) -> Option<&'static str> {
        match self {
            Self::Bearer => Some("bearer"),
            Self::Basic => Some("basic"),
            Self::Digest(_) => Some("digest"),
            Self::Anonymous | Self::Kerberos(_) => None,
        }
    }
}

/// The method that last worked at each endpoint, and how often it has been used.
#[derive(Default)]
pub(super) struct Methods(Mutex<BTreeMap<Endpoint, (Method, u32)>>);

impl Methods {
    fn use_again(&self, endpoint: &Endpoint) -> Option<(Method, u32)> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (method, uses) = known.get_mut(endpoint)?;
        *uses = uses.wrapping_add(1);
        Some((method.clone(), *uses))
    }

    fn remember(&self, endpoint: &Endpoint, method: Method, uses: u32) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if method != Method::Anonymous && known.get(endpoint).is_none_or(|(old, _)| *old != method) {
            known.insert(endpoint.clone(), (method, uses));
        }
    }
}

/// One page being fetched, which takes several requests if a login is negotiated.
pub(super) struct Fetch<'a> {
    pub web: &'a Web,
    pub endpoint: &'a Endpoint,
    pub get: &'a Get,
    pub deadline: Instant,
}

impl Fetch<'_> {
    pub async fn run(&self) -> Result<HttpAnswer, Problem> {
        let Web { access, methods, services, .. } = self.web;
        let (mut method, mut uses) = methods.use_again(self.endpoint).unwrap_or((self.first_method(), 1));
        let mut is_guess = true;
        let mut refused_ticket = None;
        let mut last_status = StatusCode::UNAUTHORIZED;
        for _ in 0..MAX_REQUESTS {
            self.may_send(&method).map_err(|why| self.withheld(why, last_status))?;
            let login = self.authorization(&mut method, uses).await;
            let answer = self.send(login.map_err(|problem| refused_ticket.take().unwrap_or(problem))?).await?;
            last_status = answer.status;
            if is_guess && let Some(offer) = self.wants_kerberos_instead(&method, &answer).await {
                if access.kerberos.is_none() {
                    return Err(self.give_up(&why_refused(access, &Method::Anonymous, &offer, self.get)));
                }
                (method, uses, is_guess) = (Method::Kerberos(0), 1, false);
                continue;
            }
            if !answer.is_refusal(self.get) {
                methods.remember(self.endpoint, method, uses);
                return Ok(answer);
            }
            if method == Method::Anonymous && self.get.starts_no_login {
                return Ok(answer);
            }
            let offer = Offer::read(&answer.headers);
            let next = choose(access, &offer);
            if let (Method::Anonymous, Some(first)) = (&method, &next) {
                is_guess = first.guessed_scheme().is_some_and(|scheme| !offer.has(scheme));
                (method, uses) = (first.clone(), 1);
                continue;
            }
            if answer.status != StatusCode::UNAUTHORIZED {
                // Whoever asked for the page knows best what its refusal means.
                access.note_refusal();
                return Ok(answer);
            }
            // Impala makes no new offer when it refuses a ticket.
            if let (Method::Kerberos(service), Some(kerberos)) = (&mut method, &access.kerberos)
                && (offer.0.is_empty() || offer.has("negotiate"))
            {
                let why = self.why_ticket_refused(*service, &answer);
                kerberos.forget();
                *service += 1;
                if *service >= services.len() {
                    return Err(self.give_up(&why));
                }
                refused_ticket = Some(self.unauthorized(&why));
                continue;
            }
            // A refused login is not tried again: directories lock accounts for that.
            let Some(next) = next.filter(|next| is_worth_trying(&method, next, is_guess)) else {
                return Err(self.give_up(&why_refused(access, &method, &offer, self.get)));
            };
            (method, uses, is_guess) = (next, 1, false);
        }
        Err(self.unauthorized("it keeps changing its challenge; ask each coordinator by its own address"))
    }

    /// One request.
    async fn send(&self, authorization: Option<String>) -> Result<HttpAnswer, Problem> {
        let Self { web, endpoint, get, deadline } = *self;
        let mut request = web.client(endpoint, get)?.get(get.url(endpoint));
        for (name, text) in get.header.clone().into_iter().chain(authorization.map(|text| ("Authorization", text))) {
            let mut value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
                Problem::new(format!("the {name} header would hold a control character"), "check the login")
            })?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        if web.check(endpoint).is_ok() {
            request = request.headers(web.access.headers.clone());
        }
        let sent = timeout_at(deadline, request.send()).await.map_err(|_| Problem::timeout(endpoint))?;
        let response = sent.map_err(|error| Problem::transport(endpoint, &error, web.access.origin))?;
        let answer = timeout_at(deadline, HttpAnswer::read(response, get)).await;
        answer.unwrap_or(Err("it took too long to arrive")).map_err(|why| Problem::unreadable(endpoint, get.path, why))
    }

    fn first_method(&self) -> Method {
        let access = &self.web.access;
        // Over plain HTTP the server must first refuse: it may want no login, or Digest, which hides the password.
        if !self.endpoint.is_https() || self.web.check(self.endpoint).is_err() {
            Method::Anonymous
        } else if access.token.is_some() {
            Method::Bearer
        } else if access.password.is_some() && !access.has_keytab() {
            Method::Basic
        } else {
            Method::Anonymous
        }
    }

    fn may_send(&self, method: &Method) -> Result<(), Withheld> {
        match (method, self.web.check(self.endpoint)) {
            (Method::Anonymous, _) => Ok(()),
            // A user with no password, as a new Doris or StarRocks has, gives nothing away.
            (Method::Basic, Err(Withheld::NoScheme)) if !self.web.access.has_secret() => Ok(()),
            (_, verdict) => verdict,
        }
    }

    /// Impala with SPNEGO answers any other login with a 500 and no challenge. Only a request without one shows that.
    async fn wants_kerberos_instead(&self, method: &Method, answer: &HttpAnswer) -> Option<Offer> {
        let scheme = method.guessed_scheme().filter(|_| answer.status == StatusCode::INTERNAL_SERVER_ERROR)?;
        let bare = self.send(None).await.ok().filter(|bare| bare.status == StatusCode::UNAUTHORIZED)?;
        Some(Offer::read(&bare.headers)).filter(|offer| offer.has("negotiate") && !offer.has(scheme))
    }

    async fn authorization(&self, method: &mut Method, uses: u32) -> Result<Option<String>, Problem> {
        let Access { password, token, kerberos, .. } = &self.web.access;
        Ok(match (method, password, kerberos) {
            (Method::Bearer, ..) => token.as_ref().map(|token| format!("Bearer {}", token.expose_secret())),
            (Method::Basic, Some(login), _) => {
                let pair = format!("{}:{}", login.user, login.password.expose_secret());
                Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
            }
            (Method::Digest(challenge), Some(login), _) => {
                let cnonce = digest::cnonce().ok_or(Problem::new("the system gave no random bytes", "try again"))?;
                let uri = &self.get.url(self.endpoint)[url::Position::BeforePath..];
                digest::answer(challenge, login, uri, uses, &cnonce)
            }
            (Method::Kerberos(service), _, Some(kerberos)) => Some(self.negotiate(kerberos, service).await?),
            _ => None,
        })
    }

    /// Moves `service` on past those that the KDC does not know.
    async fn negotiate(&self, kerberos: &Kerberos, service: &mut usize) -> Result<String, Problem> {
        let give_up = |why: &str| self.give_up(&format!("it asks for Kerberos, but {why}"));
        let mut first_unknown = None;
        while let Some(name) = self.web.services.get(*service) {
            let token = timeout_at(self.deadline, kerberos.authorization(name, self.endpoint.name())).await;
            match token.map_err(|_| give_up("the KDC did not answer in time; check its address, and TCP to it"))? {
                Ok(token) => return Ok(token),
                Err(failure) if failure.is_unknown_service => first_unknown = first_unknown.or(Some(failure.why)),
                Err(failure) => return Err(give_up(&failure.why)),
            }
            *service += 1;
        }
        Err(give_up(&first_unknown.unwrap_or_default()))
    }

    fn why_ticket_refused(&self, service: usize, answer: &HttpAnswer) -> String {
        const USUAL_TOLERANCE_SECONDS: i64 = 300;
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let theirs = answer.header(DATE).and_then(|date| parser.parse_timestamp(date).ok());
        match theirs.map(|theirs| theirs.duration_since(Timestamp::now()).as_secs().abs()) {
            Some(skew) if skew >= USUAL_TOLERANCE_SECONDS => {
                format!("it refused the Kerberos ticket, and there is a clock skew of {skew} s to it; set both by NTP")
            }
            _ => format!(
                "it refused the Kerberos ticket; check that its keytab has the current key of {}/{}, and that it \
                 admits this principal{}",
                self.web.services.get(service).map_or("", String::as_str),
                self.endpoint.name(),
                if self.web.access.has_keytab() { "" } else { ", then run `kinit` again" }
            ),
        }
    }

    fn unauthorized(&self, advice: &str) -> Problem {
        Problem { status: Some(401), ..Problem::new(format!("{} answered 401", self.endpoint), advice) }
    }

    /// The same, once nothing is left to try with these settings.
    fn give_up(&self, advice: &str) -> Problem {
        self.web.access.note_refusal();
        self.unauthorized(advice)
    }

    fn withheld(&self, why: Withheld, refusal: StatusCode) -> Problem {
        let why = why.explain(self.endpoint, self.web.access.origin);
        let mut problem = self.unauthorized(&format!("it was sent no login, {why}"));
        if refusal != StatusCode::UNAUTHORIZED {
            problem.subject = format!("{} wants a login", self.endpoint);
        }
        problem
    }
}

fn choose(access: &Access, offer: &Offer) -> Option<Method> {
    if access.token.is_some() {
        return Some(Method::Bearer);
    }
    let takes_ticket = access.kerberos.is_some() && offer.has("negotiate");
    if takes_ticket && (access.has_keytab() || access.password.is_none()) {
        return Some(Method::Kerberos(0));
    }
    let login = access.password.as_ref()?;
    let is_usable = |one: &&Challenge| one.scheme == "digest" && digest::answer(one, login, "/", 1, "").is_some();
    match offer.0.iter().find(is_usable) {
        Some(challenge) => Some(Method::Digest(challenge.clone())),
        None if takes_ticket && !offer.has("basic") => Some(Method::Kerberos(0)),
        // Not every UI that takes Basic says so, but one that wants Digest must not be shown the password.
        None => (offer.has("basic") || !offer.has("digest") && !offer.has("negotiate")).then_some(Method::Basic),
    }
}

fn is_worth_trying(refused: &Method, next: &Method, was_guess: bool) -> bool {
    match (refused, next) {
        (Method::Digest(_), Method::Digest(challenge)) => {
            was_guess || challenge.get("stale").is_some_and(|stale| stale.eq_ignore_ascii_case("true"))
        }
        _ => was_guess && refused != next,
    }
}

fn why_refused(access: &Access, method: &Method, offer: &Offer, get: &Get) -> String {
    let password = access.origin.setting("SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD", "`user` and `password`");
    let token = access.origin.setting("SCRATCH_REAPER_TOKEN", "`token`");
    let takes_password = offer.has("basic") || offer.has("digest");
    match method {
        Method::Bearer if takes_password && !offer.has("bearer") => {
            format!("it refused the token and asks for a password; renew {token}, or set {password}")
        }
        Method::Bearer => format!("it refused the token, which may have expired; renew {token}"),
        Method::Basic | Method::Digest(_) if takes_password || offer.0.is_empty() => {
            let rights = get.needs.map(|rights| format!("see that the user has {rights}, and then "));
            format!("it refused the login; {}check {password}", rights.unwrap_or_default())
        }
        _ if offer.has("digest") && access.password.is_some() => {
            "it wants a kind of Digest other than MD5 or SHA-256 with qop=auth; offer one of those".into()
        }
        _ if takes_password => format!("set {password}"),
        _ if offer.has("negotiate") => {
            format!("it asks for Kerberos; set {}", access.origin.setting("--keytab", "`keytab` and `kdc`"))
        }
        _ if offer.has("bearer") => format!("set {token}"),
        _ => format!(
            "set {}",
            access.origin.setting(&format!("{password}, or {token}"), "`user` and `password`, or `token`,")
        ),
    }
}
