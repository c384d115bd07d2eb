//! Choosing a login that the server takes, and explaining a refusal.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::DATE;
use secrecy::ExposeSecret;

use super::answer::Answer;
use super::challenge::Challenge;
use super::kerberos::Kerberos;
use super::trust::Withheld;
use super::{Access, Endpoint, Fetch, Problem, digest};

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
pub(super) struct Logins(Mutex<BTreeMap<Endpoint, (Method, u32)>>);

impl Logins {
    /// Any answer but a 401.
    pub async fn send(&self, call: &Fetch<'_>) -> Result<Answer, Problem> {
        let (access, endpoint) = (&call.web.access, call.endpoint);
        let remembered = self.lock().get_mut(endpoint).map(|(method, uses)| {
            *uses = uses.wrapping_add(1);
            (method.clone(), *uses)
        });
        let mut guessed = true;
        let (mut method, mut uses) = remembered.unwrap_or((first_method(call), 1));
        let mut refused_ticket = None;
        let mut last_status = StatusCode::UNAUTHORIZED;
        for _ in 0..MAX_REQUESTS {
            may_send(&method, call).map_err(|why| withheld(why, last_status, call))?;
            let login = authorization(&mut method, uses, call).await;
            let answer =
                call.send(login.map_err(|problem| refused_ticket.take().unwrap_or(problem))?.as_deref()).await?;
            last_status = answer.status;
            if guessed && let Some(offered) = wants_kerberos_instead(&method, &answer, call).await {
                if access.kerberos().is_none() {
                    access.note_refusal();
                    return Err(unauthorized(endpoint, &why_refused(access, &Method::Anonymous, &offered)));
                }
                (method, uses, guessed) = (Method::Kerberos(0), 1, false);
                continue;
            }
            if !answer.is_refusal(call.get) {
                let mut known = self.lock();
                if method != Method::Anonymous && known.get(endpoint).is_none_or(|(old, _)| *old != method) {
                    known.insert(endpoint.clone(), (method, uses));
                }
                return Ok(answer);
            }
            if method == Method::Anonymous && call.get.starts_no_login {
                return Ok(answer);
            }
            let offered = Challenge::all(&answer);
            if method == Method::Anonymous
                && let Some(first) = choose(access, &offered)
            {
                guessed = first.guessed_scheme().is_some_and(|scheme| !offers(&offered, scheme));
                (method, uses) = (first, 1);
                continue;
            }
            if answer.status != StatusCode::UNAUTHORIZED {
                // Whoever asked for the page knows best what its refusal means.
                access.note_refusal();
                return Ok(answer);
            }
            // Impala makes no new offer when it refuses a ticket.
            if let (Method::Kerberos(service), Some(kerberos)) = (&mut method, access.kerberos())
                && (offered.is_empty() || offers(&offered, "negotiate"))
            {
                let problem = unauthorized(endpoint, &why_ticket_refused(call, *service, &answer));
                *service += 1;
                refused_ticket = Some(problem.clone());
                kerberos.forget();
                if *service < call.web.services.len() {
                    continue;
                }
                access.note_refusal();
                return Err(problem);
            }
            // A refused login is not tried again: directories lock accounts for that.
            match choose(access, &offered).filter(|next| is_worth_trying(&method, next, guessed)) {
                Some(next) => (method, uses, guessed) = (next, 1, false),
                None => {
                    access.note_refusal();
                    return Err(unauthorized(endpoint, &why_refused(access, &method, &offered)));
                }
            }
        }
        Err(unauthorized(endpoint, "it keeps changing its challenge; ask each coordinator by its own address"))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Endpoint, (Method, u32)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn offers(offered: &[Challenge], scheme: &str) -> bool {
    offered.iter().any(|challenge| challenge.scheme == scheme)
}

/// Impala with SPNEGO answers any other login with a 500 and no challenge. Only a request without one shows that.
async fn wants_kerberos_instead(method: &Method, answer: &Answer, call: &Fetch<'_>) -> Option<Vec<Challenge>> {
    let scheme = method.guessed_scheme().filter(|_| answer.status == StatusCode::INTERNAL_SERVER_ERROR)?;
    let bare = call.send(None).await.ok().filter(|bare| bare.status == StatusCode::UNAUTHORIZED)?;
    Some(Challenge::all(&bare)).filter(|offered| offers(offered, "negotiate") && !offers(offered, scheme))
}

fn first_method(call: &Fetch<'_>) -> Method {
    let access = &call.web.access;
    // Over plain HTTP the server must first refuse: it may want no login, or Digest, which hides the password.
    if !call.endpoint.is_https() || call.web.check(call.endpoint).is_err() {
        return Method::Anonymous;
    }
    match (access.token(), access.password()) {
        (Some(_), _) => Method::Bearer,
        _ if access.kerberos().is_some_and(Kerberos::has_keytab) => Method::Anonymous,
        (None, Some(_)) => Method::Basic,
        (None, None) => Method::Anonymous,
    }
}

fn may_send(method: &Method, call: &Fetch<'_>) -> Result<(), Withheld> {
    match (method, call.web.check(call.endpoint)) {
        (Method::Anonymous, _) => Ok(()),
        // A user with no password, as a new Doris or StarRocks has, gives nothing away.
        (Method::Basic, Err(Withheld::NoScheme)) if !call.web.access.has_secret() => Ok(()),
        (_, verdict) => verdict,
    }
}

fn choose(access: &Access, offered: &[Challenge]) -> Option<Method> {
    let offers = |scheme| offers(offered, scheme);
    if access.token().is_some() {
        return Some(Method::Bearer);
    }
    let kerberos = access.kerberos().filter(|_| offers("negotiate"));
    let Some(login) = access.password().filter(|_| !kerberos.is_some_and(Kerberos::has_keytab)) else {
        return kerberos.map(|_| Method::Kerberos(0));
    };
    let usable =
        |challenge: &&Challenge| challenge.scheme == "digest" && digest::answer(challenge, login, "/", 1, "").is_some();
    match offered.iter().find(usable) {
        Some(challenge) => Some(Method::Digest(challenge.clone())),
        None if kerberos.is_some() && !offers("basic") => Some(Method::Kerberos(0)),
        // Not every UI that takes Basic says so, but one that wants Digest must not be shown the password.
        None => (offers("basic") || !offers("digest") && !offers("negotiate")).then_some(Method::Basic),
    }
}

fn is_worth_trying(refused: &Method, next: &Method, guessed: bool) -> bool {
    match (refused, next) {
        (Method::Digest(_), Method::Digest(challenge)) => {
            guessed || challenge.get("stale").is_some_and(|stale| stale.eq_ignore_ascii_case("true"))
        }
        _ => guessed && refused != next,
    }
}

async fn authorization(method: &mut Method, uses: u32, call: &Fetch<'_>) -> Result<Option<String>, Problem> {
    let access = &call.web.access;
    Ok(match method {
        Method::Anonymous => None,
        Method::Bearer => access.token().map(|token| format!("Bearer {}", token.expose_secret())),
        Method::Basic => access.password().map(|login| {
            format!("Basic {}", BASE64_STANDARD.encode([&login.user, ":", login.password.expose_secret()].concat()))
        }),
        Method::Kerberos(service) => match access.kerberos() {
            Some(kerberos) => Some(negotiate(kerberos, service, call).await?),
            None => None,
        },
        Method::Digest(challenge) => {
            let mut cnonce = [0; 16];
            aws_lc_rs::rand::fill(&mut cnonce)
                .map_err(|_| Problem::new("the system gave no random bytes", "try again"))?;
            let uri = &call.url[url::Position::BeforePath..];
            access.password().and_then(|login| digest::answer(challenge, login, uri, uses, &digest::hex(&cnonce)))
        }
    })
}

/// Moves `service` on past those that the KDC does not know.
async fn negotiate(kerberos: &Kerberos, service: &mut usize, call: &Fetch<'_>) -> Result<String, Problem> {
    let mut why = None;
    while let Some(name) = call.web.services.get(*service) {
        let late = "the KDC did not answer in time; check its address, and TCP to it";
        let token = tokio::time::timeout_at(call.deadline, kerberos.authorization(name, host(call.endpoint))).await;
        match token.unwrap_or_else(|_| Err(late.to_owned().into())) {
            Ok(token) => return Ok(token),
            Err(failure) if failure.is_unknown_service => why = why.or(Some(failure.why)),
            Err(failure) => {
                why = Some(failure.why);
                break;
            }
        }
        *service += 1;
    }
    call.web.access.note_refusal();
    Err(unauthorized(call.endpoint, &format!("it asks for Kerberos, but {}", why.unwrap_or_default())))
}

fn host(endpoint: &Endpoint) -> &str {
    endpoint.name().unwrap_or(endpoint.host())
}

fn why_ticket_refused(call: &Fetch<'_>, service: usize, answer: &Answer) -> String {
    const USUAL_TOLERANCE_SECONDS: i64 = 300;
    let date = answer.headers.get(DATE).and_then(|date| date.to_str().ok());
    let theirs = date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
    match theirs.map(|theirs| theirs.duration_since(Timestamp::now()).as_secs().abs()) {
        Some(skew) if skew >= USUAL_TOLERANCE_SECONDS => {
            format!("it refused the Kerberos ticket, and there is a clock skew of {skew} s to it; set both by NTP")
        }
        _ => format!(
            "it refused the Kerberos ticket; check that its keytab has the current key of {}/{}, and that it admits \
             this principal{}",
            call.web.services.get(service).map_or("", String::as_str),
            host(call.endpoint),
            if call.web.access.kerberos().is_some_and(Kerberos::has_keytab) { "" } else { ", then run `kinit` again" }
        ),
    }
}

fn unauthorized(endpoint: &Endpoint, advice: &str) -> Problem {
    Problem { status: Some(401), ..Problem::new(format!("{endpoint} answered 401"), advice) }
}

fn withheld(why: Withheld, refusal: StatusCode, call: &Fetch<'_>) -> Problem {
    let advice = format!("it was sent no login, {}", why.explain(call.endpoint, &call.web.access));
    let problem = unauthorized(call.endpoint, &advice);
    match refusal {
        StatusCode::UNAUTHORIZED => problem,
        _ => Problem { subject: format!("{} wants a login", call.endpoint), ..problem },
    }
}

fn why_refused(access: &Access, method: &Method, offered: &[Challenge]) -> String {
    let offers = |scheme| offers(offered, scheme);
    let password = access.setting("SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD", "`user` and `password`");
    let token = access.setting("SCRATCH_REAPER_TOKEN", "`token`");
    let takes_password = offers("basic") || offers("digest");
    match method {
        Method::Bearer if takes_password && !offers("bearer") => {
            format!("it refused the token and asks for a password; renew {token}, or set {password}")
        }
        Method::Bearer => format!("it refused the token, which may have expired; renew {token}"),
        Method::Basic | Method::Digest(_) if takes_password || offered.is_empty() => {
            format!("it refused the login; check {password}")
        }
        _ if offers("digest") && access.password().is_some() => {
            "it wants a kind of Digest other than MD5 or SHA-256 with qop=auth; offer one of those".into()
        }
        _ if takes_password => format!("set {password}"),
        _ if offers("negotiate") => {
            format!("it asks for Kerberos; set {}", access.setting("--keytab", "`keytab` and `kdc`"))
        }
        _ if offers("bearer") => format!("set {token}"),
        _ => format!("set {password}, or {token}"),
    }
}
