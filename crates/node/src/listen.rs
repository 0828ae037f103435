//! The flags that say where a node listens, and who may administer it.

use std::{
    env,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use switchyard_http::{Grant, Listeners, TlsFiles};
use switchyard_model::layout::ADMIN_SOCKET;

const MIN_TOKEN_CHARS: usize = 16;

#[derive(Clone, clap::Args)]
pub struct ListenArgs {
    /// Serves the admin API and remote adapters; off loopback it needs TLS
    #[arg(long, env = "SWITCHYARD_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub listen: Option<SocketAddr>,
    /// Serves health, readiness and metrics, with no token
    #[arg(long, env = "SWITCHYARD_METRICS_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub metrics_listen: Option<SocketAddr>,
    /// Serves the public services over plain HTTP; with none, only /healthz
    #[arg(long, env = "SWITCHYARD_PUBLIC_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub public_listen: Option<SocketAddr>,
    /// Takes links from peers over QUIC, on UDP [default: federation.listen]
    #[arg(long, env = "SWITCHYARD_QUIC_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub quic_listen: Option<SocketAddr>,
    /// Takes links from peers over Noise, on TCP [default: federation.listen]
    #[arg(long, env = "SWITCHYARD_NOISE_LISTEN", value_name = "IP:PORT", help_heading = "Listeners")]
    pub noise_listen: Option<SocketAddr>,
    /// The admin listener's certificate chain, as PEM
    #[arg(long, env = "SWITCHYARD_TLS_CERT", requires_all = ["tls_key", "listen"], value_name = "FILE")]
    #[arg(help_heading = "Listeners")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "SWITCHYARD_TLS_KEY", requires = "tls_cert", value_name = "FILE", help_heading = "Listeners")]
    tls_key: Option<PathBuf>,
    /// The authorities whose certificates a client may present, as PEM; --grant gives those their roles
    #[arg(
        long,
        env = "SWITCHYARD_TLS_CLIENT_CA",
        requires = "tls_cert",
        value_name = "FILE",
        help_heading = "Listeners"
    )]
    tls_client_ca: Option<PathBuf>,
    /// Refuse every client that has no such certificate, whatever its token
    #[arg(long, env = "SWITCHYARD_TLS_REQUIRE_CLIENT_CERT", requires = "tls_client_ca", help_heading = "Listeners")]
    tls_require_client_cert: bool,
    /// A second admin socket, outside the data directory, for the users and groups that --grant names
    #[arg(long, env = "SWITCHYARD_SHARED_SOCKET", value_name = "PATH", help_heading = "Listeners")]
    shared_socket: Option<PathBuf>,
    /// Roles for user:NAME, group:NAME or cert:DNS_NAME, as in group:ops=operator,route-admin; may be repeated
    #[arg(
        long = "grant",
        env = "SWITCHYARD_GRANTS",
        value_delimiter = ' ',
        value_name = "WHO=ROLES",
        help_heading = "Listeners"
    )]
    grants: Vec<Grant>,
    /// A file with a token that may administer this router; SWITCHYARD_ADMIN_TOKEN may hold the token itself
    #[arg(long, env = "SWITCHYARD_ADMIN_TOKEN_FILE", value_name = "FILE", help_heading = "Listeners")]
    pub admin_token_file: Option<PathBuf>,
}

impl ListenArgs {
    pub(crate) fn links(&self) -> switchyard_federation::Listeners {
        switchyard_federation::Listeners { quic: self.quic_listen, noise: self.noise_listen }
    }

    pub(crate) fn http(&self, data_dir: &Path) -> Listeners {
        let tls = self.tls_cert.clone().zip(self.tls_key.clone()).map(|(cert, key)| TlsFiles {
            cert,
            key,
            client_ca: self.tls_client_ca.clone(),
            requires_client_cert: self.tls_require_client_cert,
        });
        Listeners {
            socket: data_dir.join(ADMIN_SOCKET),
            shared_socket: self.shared_socket.clone(),
            grants: self.grants.clone(),
            admin: self.listen,
            tls,
            metrics: self.metrics_listen,
            public: self.public_listen,
        }
    }

    /// Those that give their holder power over the node.
    pub(crate) fn private_files(&self) -> impl Iterator<Item = PathBuf> {
        [&self.tls_key, &self.admin_token_file, &self.shared_socket].into_iter().flatten().cloned()
    }

    pub(crate) fn admin_token(&self) -> Result<Option<String>> {
        let token = match (&self.admin_token_file, env::var("SWITCHYARD_ADMIN_TOKEN")) {
            (Some(path), _) => {
                switchyard_text::read_credential(path).with_context(|| format!("cannot read {}", path.display()))?
            }
            (None, Ok(token)) => token,
            (None, Err(env::VarError::NotPresent)) => return Ok(None),
            (None, Err(_)) => bail!("SWITCHYARD_ADMIN_TOKEN is not UTF-8"),
        };
        let token = token.trim_start_matches('\u{feff}').trim();
        ensure!(
            token.len() >= MIN_TOKEN_CHARS && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the admin token must be {MIN_TOKEN_CHARS} or more visible ASCII characters; `openssl rand -hex 32` makes one"
        );
        Ok(Some(token.to_owned()))
    }
}
