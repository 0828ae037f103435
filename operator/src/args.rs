//! The command line, which the chart fills in.

use std::net::SocketAddr;

/// Keeps a Switchyard backbone in step with the custom resources of one namespace
#[derive(clap::Parser)]
#[command(name = "switchyard-operator", version)]
pub(crate) struct Args {
    /// The backbone's name; an Adapter's objects are called NAME-adapter-<its name>
    #[arg(long)]
    pub(crate) name: String,
    /// The namespace to watch [default: the pod's own]
    #[arg(long)]
    pub(crate) namespace: Option<String>,
    /// This replica's name in the Lease and in Events [default: a random one]
    #[arg(long)]
    pub(crate) identity: Option<String>,
    /// Serves /healthz, /readyz and /metrics
    #[arg(long, value_name = "IP:PORT")]
    pub(crate) metrics_listen: Option<SocketAddr>,

    /// The routers' admin listener; of several with commas between, the first that answers
    #[arg(long, value_name = "URL", help_heading = "Routers")]
    pub(crate) router_url: String,
    /// The Secret whose `token` may administer them
    #[arg(long, value_name = "SECRET", help_heading = "Routers")]
    pub(crate) token_secret: String,
    /// The Secret whose `ca.crt` signs their certificate [default: the system's roots]
    #[arg(long, value_name = "SECRET", help_heading = "Routers")]
    pub(crate) tls_secret: Option<String>,
    /// They have no public listener, so no dead drop is Ready
    #[arg(long, help_heading = "Routers")]
    pub(crate) no_public_listener: bool,

    /// The image with the installed plugins and the sidecar
    #[arg(long, help_heading = "Adapters")]
    pub(crate) image: String,
    #[arg(long, value_parser = ["Always", "IfNotPresent", "Never"], help_heading = "Adapters")]
    pub(crate) image_pull_policy: Option<String>,
    /// May be repeated
    #[arg(long, value_name = "SECRET", help_heading = "Adapters")]
    pub(crate) image_pull_secret: Vec<String>,
    /// The user and group that adapters run as [default: the image's or the platform's]
    #[arg(long, value_name = "UID", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Adapters")]
    pub(crate) adapter_user: Option<u32>,

    /// The routers' four keys
    #[arg(long, value_name = "SECRET", help_heading = "Secrets to create if absent")]
    pub(crate) create_keys: Option<String>,
    /// An admin token
    #[arg(long, value_name = "SECRET", help_heading = "Secrets to create if absent")]
    pub(crate) create_token: Option<String>,
    /// A certificate for the admin listener, and its authority
    #[arg(long, value_name = "SECRET", requires = "certificate_name", help_heading = "Secrets to create if absent")]
    pub(crate) create_certificate: Option<String>,
    /// A DNS name or address of that certificate; may be repeated
    #[arg(long, value_name = "NAME", requires = "create_certificate", help_heading = "Secrets to create if absent")]
    pub(crate) certificate_name: Vec<String>,
    /// A password; may be repeated
    #[arg(long, value_name = "SECRET", help_heading = "Secrets to create if absent")]
    pub(crate) create_password: Vec<String>,
}
