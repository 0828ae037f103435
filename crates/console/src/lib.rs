//! The web console. Its files are served as they are written: there is no build step, and no library.

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($media_type:expr => [$($name:literal),* $(,)?]),* $(,)?) => {
        &[$($(($name, $media_type, include_str!(concat!("../web/", $name)))),*),*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    HTML => ["index.html", "docs.html", "mail.html"],
    "text/css; charset=utf-8" => ["style.css"],
    "image/svg+xml" => ["icon.svg"],
    SCRIPT => [
        "api.js", "docs.js", "dom.js", "events.js", "main.js", "page.js", "parts.js", "sign-in.js",
        "pages/adapters.js", "pages/audit.js", "pages/dead-drop.js", "pages/links.js", "pages/overview.js",
        "pages/peers.js", "pages/policy-test.js", "pages/public.js", "pages/queue.js", "pages/route-editor.js",
        "pages/routes.js", "pages/topology.js", "pages/trace.js", "mail/consent.js", "mail/home.js", "mail/keys.js",
        "mail/mailbox.js", "mail/main.js", "mail/outbox.js",
    ],
};

/// A file's media type and content.
pub fn file(name: &str) -> Option<(&'static str, &'static str)> {
    FILES.iter().find(|(known, ..)| *known == name).map(|&(_, media_type, content)| (media_type, content))
}

/// Whether the page for personal mail needs that file.
pub fn is_for_participants(name: &str) -> bool {
    name.starts_with("mail/")
        || ["mail.html", "style.css", "icon.svg", "api.js", "dom.js", "page.js", "parts.js"].contains(&name)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    use super::*;

    #[test]
    fn every_file_in_the_folder_is_built_in() {
        let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
        let paths = ["", "mail", "pages"].iter().flat_map(|folder| fs::read_dir(web.join(folder)).unwrap());
        let files = paths.map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
        let on_disk: BTreeSet<_> = files.map(|path| path.strip_prefix(&web).unwrap().display().to_string()).collect();
        assert_eq!(on_disk, FILES.iter().map(|(name, ..)| name.to_string()).collect());
    }
}
