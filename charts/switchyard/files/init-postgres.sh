# Makes the trial database, once. It is built aside and then renamed, so an interrupted start leaves no half of one.
set -eu
if [ ! -d "$PGDATA" ]; then
  draft=$PGDATA.new
  rm -rf "$draft"
  initdb --pgdata="$draft" --username=switchyard --pwfile="$PASSWORD_FILE" --encoding=UTF8 --locale=C \
    --auth-local=trust --auth-host=scram-sha-256 --no-instructions
  echo 'host all all all scram-sha-256' >>"$draft/pg_hba.conf"
  echo 'CREATE DATABASE switchyard' | postgres --single -D "$draft" -c exit_on_error=on postgres
  sync "$draft/pg_hba.conf"
  mv "$draft" "$PGDATA"
fi
# The kubelet may have opened the folder to fsGroup, which Postgres refuses.
chmod 700 "$PGDATA"
