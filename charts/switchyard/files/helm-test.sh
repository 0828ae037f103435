# Sends a message over the Route named $ROUTE, once the operator has handed it to the routers, and reads it back.
set -eu
[ ! -s "$CA_FILE" ] || export SWITCHYARD_CA_FILE="$CA_FILE"

# patiently FAILURE COMMAND...
patiently() {
  failure=$1
  shift
  tries=0
  until output=$("$@" 2>&1); do
    tries=$((tries + 1))
    if [ "$tries" -ge "$PATIENCE_SECONDS" ]; then
      printf '%s\n' "$failure" "$output" >&2
      exit 1
    fi
    sleep 1
  done
}

text="helm test $RUN_ID"
patiently "the routers are not ready" switchyardctl status
patiently "the operator did not hand the Route $ROUTE to the routers" switchyardctl get route "$ROUTE"
patiently "the message was not accepted" switchyardctl send "$ROUTE-in" "$text"
echo "sent: $text"

# An interrupted run may have left its message ahead of this one.
received=
until [ "${received#*"$text"}" != "$received" ]; do
  if ! received=$(timeout "$PATIENCE_SECONDS" switchyardctl tail "$ROUTE-out" -n 1 -o json); then
    echo "the message did not arrive" >&2
    exit 1
  fi
done
echo "received: $text"
switchyardctl queue purge --state delivered --route "$ROUTE"
