//! Private CAs and client certificates. Verification cannot be switched off.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::domain::BadInput;

#[derive(Clone, Default)]
pub(super) struct Tls {
    cas: Vec<CertificateDer<'static>>,
    identity: Option<Arc<CertifiedKey>>,
}

impl Tls {
    pub fn new(ca: Option<&str>, cert: Option<&str>, key: Option<&str>) -> Result<Self, BadInput> {
        let cas = ca.map(|pem| certificates(pem, "CA certificate")).transpose()?.unwrap_or_default();
        if !cas.is_empty() && RootCertStore::empty().add_parsable_certificates(cas.iter().cloned()).0 == 0 {
            return Err(BadInput("the CA certificate is damaged: export it again as PEM".into()));
        }
        let identity = match (cert, key) {
            (None, None) => None,
            (None, Some(_)) => return Err(BadInput("a client key is set without its certificate: give both".into())),
            (Some(cert), key) => Some(Arc::new(identity(cert, key.unwrap_or(cert))?)),
        };
        Ok(Self { cas, identity })
    }

    pub fn without_identity(&self) -> Self {
        Self { identity: None, ..self.clone() }
    }

    pub fn has_identity(&self) -> bool {
        self.identity.is_some()
    }

    pub fn is_set(&self) -> bool {
        !self.cas.is_empty() || self.has_identity()
    }

    /// Trusts the system's CAs as well: a gateway may have a public certificate and the daemons private ones.
    pub fn config(&self) -> Result<ClientConfig, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.cas.iter().cloned().chain(rustls_native_certs::load_native_certs().certs));
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into())
            .build()
            .map_err(|_| "this system has no CA certificates: give the cluster's CA with --ca-cert")?;
        let verifier = Arc::new(Verifier { chains, pinned: self.cas.clone() });
        let builder = ClientConfig::builder_with_provider(default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        Ok(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone()))),
            None => builder.with_no_client_auth(),
        })
    }
}

/// A secret's editor turns line breaks into spaces or `\n`.
fn repaired(pem: &str) -> String {
    pem.replace("\\n", "\n")
        .replace("-----BEGIN", "\n-----BEGIN")
        .replace("-----END", "\n-----END")
        .replace("----- ", "-----\n")
}

fn certificates(pem: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, BadInput> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(repaired(pem).as_bytes()).collect();
    read.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
        BadInput(format!("the {what} is no PEM certificate: give one that starts with -----BEGIN CERTIFICATE-----"))
    })
}

fn identity(cert: &str, key: &str) -> Result<CertifiedKey, BadInput> {
    let chain = certificates(cert, "client certificate")?;
    if key.contains("ENCRYPTED") {
        return Err(BadInput("the client key has a passphrase: remove it with `openssl pkey -in KEY -out NEW`".into()));
    }
    let key = PrivateKeyDer::from_pem_slice(repaired(key).as_bytes())
        .map_err(|_| BadInput("the client certificate comes with no PEM private key: give the key too".into()))?;
    CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| match error {
        Error::InconsistentKeys(_) => BadInput("the client key is not the client certificate's: give its own".into()),
        _ => BadInput("the client certificate or key is unusable: use X.509 v3 with RSA, ECDSA or Ed25519".into()),
    })
}

/// The usual checks, and one more way to pass: the server shows the very certificate that was given as the CA.
/// `openssl req -x509` marks a self-signed certificate as a CA, which may otherwise not be a server's.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    pinned: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(cert, intermediates, name, ocsp, now) {
            // The dates are checked before this fault is found.
            Err(Error::InvalidCertificate(CertificateError::Other(fault)))
                if fault.to_string().contains("CaUsedAsEndEntity") =>
            {
                if !self.pinned.iter().any(|pinned| pinned == cert) {
                    return Err(CertificateError::UnknownIssuer.into());
                }
                verify_server_name(&ParsedCertificate::try_from(cert)?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
