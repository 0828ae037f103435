use std::{fs, os::unix::fs::symlink, path::PathBuf};

use switchyard_config::load;
use switchyard_model::LocalConfig;
use tempfile::tempdir;

use crate::support::{ADAPTER, ROUTE, assert_starts, brief, clean, error, only};

#[test]
fn a_folder_gives_its_own_configuration_files_and_each_once() {
    let folder = tempdir().unwrap();
    let at = |name| folder.path().join(name);
    // As Kubernetes mounts a ConfigMap.
    fs::create_dir(at("..data")).unwrap();
    fs::write(at("..data/a.yaml"), ROUTE.replace("api:out", "radio:out")).unwrap();
    symlink("..data/a.yaml", at("a.yaml")).unwrap();
    fs::write(at("b.YML"), ADAPTER).unwrap();
    fs::write(at("c.json"), r#"{"hop_limit": 3}"#).unwrap();
    for ignored in [".a.yaml", "a.yaml~", "README.md"] {
        fs::write(at(ignored), "{").unwrap();
    }

    let config = load(&[folder.path().to_owned(), at("a.yaml")]).unwrap().config;

    assert_eq!(config.resources.iter().map(|resource| resource.name()).collect::<Vec<_>>(), ["chat", "radio"]);
    assert_eq!(config.settings.hop_limit, 3);
}

#[test]
fn a_file_that_cannot_be_read_is_the_only_error() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("route.yaml"), ROUTE.replace("api:out", "radio:out")).unwrap();
    symlink("gone", folder.path().join("radio.yaml")).unwrap();

    let fault = only(load(&[folder.path().to_owned()]).unwrap_err().0);

    assert!(fault.file.ends_with("radio.yaml"));
    assert_starts(&fault.message, "cannot read it: ");
}

#[test]
fn an_empty_file_is_refused_because_it_may_be_half_saved() {
    assert_starts(&error(""), "0: : the file is empty");
    assert_eq!(clean("[]"), LocalConfig::default());

    let folder = tempdir().unwrap();
    let paths = ["route.yaml", "radio.yaml"].map(|name| folder.path().join(name));
    fs::write(&paths[0], "").unwrap();
    fs::write(&paths[1], ADAPTER).unwrap();
    assert_eq!(only(load(&paths).unwrap_err().0).file, paths[0].to_string_lossy());

    fs::write(&paths[0], "# Nothing for now.\n---\n").unwrap();
    assert_eq!(load(&paths).unwrap().warnings, []);
}

#[test]
fn an_empty_folder_draws_a_warning() {
    let folder = tempdir().unwrap();
    let loaded = load(&[folder.path().to_owned()]).unwrap();
    assert_starts(&brief(&only(loaded.warnings)), "0: : the folder holds no configuration");
}

#[test]
fn an_endless_file_ends() {
    let fault = only(load(&[PathBuf::from("/dev/zero")]).unwrap_err().0);
    assert_eq!(fault.message, "the file is over the limit of 4 MiB");
}
