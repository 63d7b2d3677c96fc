//! The flags for TLS, and the acceptor and connector that they describe.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

#[derive(Args)]
pub(crate) struct TlsOptions {
    /// The TCP port for TLS; 0 picks a free one
    #[arg(long, value_name = "PORT")]
    pub tls_port: Option<u16>,

    /// The server's certificate and any intermediate ones, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_port")]
    tls_cert_file: Option<PathBuf>,

    /// The server's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_port")]
    tls_key_file: Option<PathBuf>,

    /// The authorities that sign clients' certificates, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_port")]
    tls_ca_cert_file: Option<PathBuf>,

    /// Whether a TLS client must show a certificate
    #[arg(long, default_value = "yes", value_name = "CHOICE")]
    tls_auth_clients: AuthClients,

    /// Whether a replica reaches its primary by TLS, with these same files
    #[arg(long, default_value = "no", value_name = "WHETHER")]
    tls_replication: Whether,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Whether {
    Yes,
    No,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum AuthClients {
    Yes,
    No,
    Optional,
}

impl TlsOptions {
    pub fn demands_certificates(&self) -> bool {
        self.tls_auth_clients == AuthClients::Yes
    }

    fn identity(&self) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let chain = certificates(self.tls_cert_file.as_deref().context("--tls-port needs --tls-cert-file")?)?;
        let key_file = self.tls_key_file.as_deref().context("--tls-port needs --tls-key-file")?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .with_context(|| format!("cannot read an unencrypted private key from {}", key_file.display()))?;
        Ok((chain, key))
    }

    /// For the link to a primary, if that has TLS.
    pub fn connector(&self) -> anyhow::Result<Option<TlsConnector>> {
        if self.tls_replication == Whether::No {
            return Ok(None);
        }
        let file = self.tls_ca_cert_file.as_deref().context("--tls-replication needs --tls-ca-cert-file")?;
        let (chain, key) = self.identity()?;
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authorities(file)?)
            .with_client_auth_cert(chain, key)
            .context("cannot use --tls-cert-file with --tls-key-file")?;
        Ok(Some(Arc::new(config).into()))
    }

    pub fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let (chain, key) = self.identity()?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(self.client_verifier()?)
            .with_single_cert(chain, key)
            .context("cannot use --tls-cert-file with --tls-key-file")?;
        Ok(Arc::new(config).into())
    }

    fn client_verifier(&self) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
        if self.tls_auth_clients == AuthClients::No {
            return Ok(WebPkiClientVerifier::no_client_auth());
        }
        let missing = "checking clients' certificates needs --tls-ca-cert-file; --tls-auth-clients no asks for none";
        let file = self.tls_ca_cert_file.as_deref().context(missing)?;
        let verifier = WebPkiClientVerifier::builder_with_provider(authorities(file)?.into(), provider());
        Ok(if self.demands_certificates() { verifier } else { verifier.allow_unauthenticated() }.build()?)
    }
}

// Deprecated for its lack of post-quantum key exchange. The one that has it, aws-lc, is slow to build.
#[allow(deprecated)]
fn provider() -> Arc<CryptoProvider> {
    crypto::ring::default_provider().into()
}

fn authorities(file: &Path) -> anyhow::Result<RootCertStore> {
    let mut authorities = RootCertStore::empty();
    for certificate in certificates(file)? {
        authorities.add(certificate).with_context(|| format!("cannot use a certificate in {}", file.display()))?;
    }
    Ok(authorities)
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = read.with_context(|| format!("cannot read certificates from {}", file.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no certificate in PEM", file.display());
    Ok(certificates)
}
