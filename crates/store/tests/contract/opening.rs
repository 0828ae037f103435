//! Opening and migrating a store, and what a caller is told when it is out of reach.

use std::{os::unix::fs::PermissionsExt, task::Poll};

use switchyard_model::QueueState::{Delivered, Pending};
use switchyard_store::{Batch, Checkpoint, OpenError, Store, StoredResource, TokenRecord, Turn};

use crate::rig::*;

on_both_engines!(
    opening_again_changes_nothing,
    this_version_runs_on_a_newer_schema,
    a_migration_that_was_edited_is_refused,
    a_closed_store_says_that_it_is_out_of_reach,
);

async fn opening_again_changes_nothing(rig: Rig) {
    rig.put(&messages(1, "radio:a")).await;
    let migrations = rig.place.rows_in("_sqlx_migrations").await;
    let rig = rig.reopen().await.reopen().await;
    assert_eq!(rig.place.rows_in("_sqlx_migrations").await, migrations);
    assert_eq!(rig.place.rows_in("configuration").await, 1);
    assert_eq!(rig.states().await, [Pending]);
}

/// Writes to every table, and reads back.
async fn use_every_table(rig: &Rig, round: u8) {
    let (name, key) = (format!("name{round}"), u128::from(round));
    let cursor = Checkpoint { lane: name.as_str().into(), key: [round; 16], sealed: Some(vec![round]) };
    let sent = [keyed(key, 0)];
    rig.commit(&Batch { checkpoints: vec![&cursor], ..batch(&sent, 0) }).await.unwrap();
    assert_eq!(rig.checkpoints(&name).await.unwrap().len(), 1);

    let fence = rig.hold().await;
    let ids = rig.queue(fence).await;
    rig.claim(fence, &ids).await;
    let (key, message_id) = ([round; 16], sent[0].id);
    let references =
        [switchyard_store::NativeId { key, endpoint: key, message_id, part: 0, sealed: Vec::new(), expires_at: at(9) }];
    rig.turn(&Turn { settle: &[(ids[0], SENT)], references: &references, ..turn(fence) }).await.unwrap();
    assert_eq!(rig.totals().await, [(Delivered, u64::from(round))]);

    let route = StoredResource { kind: "Route".to_owned(), name: name.clone(), sealed: Vec::new() };
    assert!(rig.swap_resources(rig.resources().await.unwrap().0, &[route], &[], "test").await.unwrap());
    let token = TokenRecord { name: name.clone(), adapter: None, scope: None, created_at: at(0), expires_at: None };
    assert!(rig.add_token(&token, &[round]).await.unwrap());
    assert_eq!(rig.agree_on(&[(&name, "yes")]).await.unwrap()[&name], "yes");
    rig.announce(&name, 0, &[], &[], HOUR).await.unwrap();
}

async fn this_version_runs_on_a_newer_schema(rig: Rig) {
    use_every_table(&rig, 1).await;
    let tables = match rig.place {
        Place::Sqlite(_) => "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE '%sql%'",
        Place::Postgres { .. } => {
            "SELECT CAST(relname AS text) FROM pg_stat_user_tables WHERE relname NOT LIKE '%sql%'"
        }
    };
    for table in rig.place.sql(tables).await {
        rig.place.sql(&format!("ALTER TABLE {table} ADD COLUMN novelty text NOT NULL DEFAULT ''")).await;
    }
    let record = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                  SELECT 9999, 'newer', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    rig.place.sql(record).await;

    // First as during a rolling upgrade, with statements prepared for the old schema, and then as after a rollback.
    use_every_table(&rig, 2).await;
    use_every_table(&rig.reopen().await, 3).await;
}

async fn a_migration_that_was_edited_is_refused(rig: Rig) {
    let place = rig.close_store().await;
    place.sql("UPDATE _sqlx_migrations SET checksum = substr(checksum, 2)").await;
    assert!(matches!(place.open().await, Err(OpenError::Migrate(_))));
}

async fn a_closed_store_says_that_it_is_out_of_reach(rig: Rig) {
    rig.close().await;
    assert!(rig.commit(&batch(&[keyed(1, 0)], 0)).await.unwrap_err().is_transient());
    assert!(rig.token_with_hash(b"hash").await.unwrap_err().is_transient());
}

#[tokio::test]
async fn routers_that_start_together_migrate_once() {
    let place = Place::postgres().await;
    let Place::Postgres { url, .. } = &place else { panic!("expected Postgres") };
    let open = || Store::open_postgres(url);
    for store in <[_; 5]>::from(tokio::join!(open(), open(), open(), open(), open())) {
        store.unwrap().commit(&batch(&messages(1, "radio:a"), 0)).await.unwrap();
    }
    assert_eq!(place.rows_in("configuration").await, 1);
    assert_eq!(place.rows_in("deliveries").await, 5);
}

#[tokio::test]
async fn a_store_outlasts_an_outage_of_postgres() {
    let rig = Rig::on(Place::postgres().await).await;
    let Place::Postgres { name, .. } = &rig.place else { panic!("expected Postgres") };
    rig.put(&messages(1, "radio:a")).await;
    on_the_server(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).await;
    on_the_server(format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"))
        .await;

    let sent = [keyed(1, 0)];
    // The first fails on a broken connection, and the second on a refused one.
    for _ in 0..2 {
        assert!(rig.commit(&batch(&sent, 0)).await.unwrap_err().is_transient());
    }
    assert!(matches!(rig.place.open().await, Err(OpenError::Store(error)) if error.is_transient()));

    on_the_server(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await;
    rig.put(&sent).await;
    assert_eq!(rig.states().await, [Pending, Pending]);
}

#[tokio::test]
async fn operations_that_are_cancelled_leave_no_transaction_open() {
    let rig = Rig::on(Place::postgres().await).await;
    for polls in 0..60 {
        let route = [StoredResource { kind: "Route".to_owned(), name: polls.to_string(), sealed: Vec::new() }];
        let swap = async { rig.swap_resources(rig.generation().await?, &route, &[], "test").await };
        // Each round drops the operation at a later one of its waits.
        let mut left = polls % 15;
        let cancel = std::future::poll_fn(|_| {
            left -= 1;
            if left < 0 { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            biased;
            outcome = swap => drop(outcome.unwrap()),
            () = cancel => {}
        }
        rig.put(&messages(1, "radio:a")).await;
    }
    assert_eq!(rig.place.rows_in("messages").await, 60);
    let (generation, resources) = rig.resources().await.unwrap();
    assert_eq!(resources.len() as u64, generation);
}

#[tokio::test]
async fn commits_are_synced_whatever_the_databases_default() {
    let place = Place::postgres().await;
    let Place::Postgres { name, .. } = &place else { panic!("expected Postgres") };
    on_the_server(format!("ALTER DATABASE {name} SET synchronous_commit = off")).await;
    let rig = Rig::on(place).await;
    rig.place.sql("ALTER TABLE messages ADD COLUMN synced text DEFAULT current_setting('synchronous_commit')").await;
    rig.put(&messages(1, "radio:a")).await;
    assert_eq!(rig.place.sql("SELECT synced FROM messages").await, ["on"]);
}

#[tokio::test]
async fn a_bad_url_is_refused_without_being_quoted() {
    for url in ["", "mysql://user:secret@127.0.0.1/db", "postgres://user:secret@127.0.0.1:port/db"] {
        let error = Store::open_postgres(url).await.unwrap_err();
        assert!(matches!(error, OpenError::BadUrl) && !format!("{error} {error:?}").contains("secret"), "{url}");
    }
}

#[tokio::test]
async fn a_data_directory_serves_one_node_and_its_files_are_private() {
    let rig = Rig::on(Place::sqlite().await).await;
    rig.put(&messages(1, "radio:a")).await;
    assert!(matches!(rig.place.open().await, Err(OpenError::InUse(_))));

    let Place::Sqlite(dir) = &rig.place else { panic!("expected SQLite") };
    for file in dir.path().read_dir().unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[tokio::test]
async fn a_file_that_is_no_database_is_refused_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let (path, text) = (dir.path().join("switchyard.db"), "not a database\n".repeat(100));
    std::fs::write(&path, &text).unwrap();
    assert!(Store::open_sqlite(dir.path()).await.unwrap_err().to_string().contains("not a database"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}
