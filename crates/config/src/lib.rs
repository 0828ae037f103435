//! Reads manifests and relayfabric.yaml.
